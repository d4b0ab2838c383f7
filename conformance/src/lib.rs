//! Judges any goal state helper or autonomy service against its contract.
