//! A state file and request lines into the autonomy service.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| goal_fuzz::autonomy::check(data));
