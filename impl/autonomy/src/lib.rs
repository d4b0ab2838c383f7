//! The reference service for the autonomy contract.
