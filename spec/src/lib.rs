//! The goal state and autonomy contracts as rules and executable models.

pub mod autonomy;
pub mod rules;
pub mod state;
