//! Many commands with faults, power losses and racing readers.
#![no_main]

use goal_fuzz::state;

libfuzzer_sys::fuzz_target!(|data: &[u8]| state::sequences(data));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, limit: usize, seed: u32| {
    state::Mutator::new(seed, libfuzzer_sys::fuzzer_mutate).in_place(
        data,
        size,
        limit,
        state::Mutator::script,
    )
});
