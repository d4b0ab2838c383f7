//! The reference helper for the goal state contract.
