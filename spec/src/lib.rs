//! The goal state and autonomy contracts as rules and executable models.

pub mod rules;
pub mod state;
