//! The locales that a run has asked for. The C library takes one that is not installed for `C`, without a word.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

#[derive(Default)]
pub(super) struct Locales(Mutex<BTreeSet<String>>);

impl Locales {
    pub fn note(&self, env: &[(OsString, OsString)]) {
        let values = env.iter().filter(|(name, _)| name == "LC_ALL");
        let names = values.filter_map(|(_, value)| value.to_str());
        for name in names.filter(|name| name.contains('_')) {
            let mut asked = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            asked.insert(name.to_owned());
        }
    }

    pub fn missing(&self) -> Vec<String> {
        let is_installed = |name: &str| {
            let output = Command::new("locale").env("LC_ALL", name).output();
            // Linux complains, and macOS shows `C` in its place.
            output.is_ok_and(|output| {
                output.stderr.is_empty()
                    && String::from_utf8_lossy(&output.stdout)
                        .contains(&format!("LC_NUMERIC=\"{name}\""))
            })
        };
        let asked = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Vec::from_iter(asked.iter().filter(|name| !is_installed(name)).cloned())
    }
}
