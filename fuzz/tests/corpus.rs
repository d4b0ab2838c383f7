//! Replays the committed corpus, so that whatever a fuzzer once reached stays tested.

use std::path::Path;
use std::{fs, panic};

#[test]
fn every_input_of_every_target_passes() {
    for target in goal_fuzz::TARGETS {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("corpus")
            .join(target.name);
        let paths: Vec<_> = fs::read_dir(directory)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        assert!(!paths.is_empty(), "{} has no corpus", target.name);
        for path in paths {
            let input = fs::read(&path).unwrap();
            assert!(
                panic::catch_unwind(|| (target.check)(&input)).is_ok(),
                "{} fails",
                path.display()
            );
        }
    }
}
