//! Prints each figure beside its target.

use std::process::ExitCode;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// Shown for comparison.
    None,
}

#[derive(Default)]
pub struct Table {
    missed: usize,
}

impl Table {
    pub fn figure(&mut self, what: &str, value: f64, target: Target, detail: &str) {
        let (bound, met) = match target {
            Target::AtMost(most) => (format!("<= {most}"), value <= most),
            Target::AtLeast(least) => (format!(">= {least}"), value >= least),
            Target::None => (String::new(), true),
        };
        self.missed += usize::from(!met);
        let verdict = match (target, met) {
            (Target::None, _) => "",
            (_, true) => "met",
            (_, false) => "MISSED",
        };
        println!("{what:<62} {value:>8.2}  {bound:<7} {verdict:<6} {detail}");
    }

    pub fn ratio(&mut self, what: &str, [above, below]: [Duration; 2], target: Target) {
        self.figure(
            what,
            above.div_duration_f64(below),
            target,
            &format!("{above:.2?} / {below:.2?}"),
        );
    }

    pub fn finish(self) -> ExitCode {
        println!("Targets missed: {}", self.missed);
        if self.missed == 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }
}
