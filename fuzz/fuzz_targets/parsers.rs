//! Raw bytes into every parser.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| goal_fuzz::state::parsers(data));
