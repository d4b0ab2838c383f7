//! What one `read` costs.

use anyhow::Result;

use crate::Bench;
use crate::measure::{Helper, medians, time};
use crate::samples::{Workspace, ensure_agreement};
use crate::table::{Table, Target};

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let workspace = Workspace::started(bench)?;
    ensure_agreement(bench, &workspace, "read")?;
    let empty = Helper::new([bench.tools.join("empty-program").into()]);
    let read = |helper: &Helper| time(&mut helper.call(workspace.path(), &["read"]));

    let times = medians(1001, [&mut || read(&bench.reference), &mut || read(&empty)])?;
    table.ratio(
        "read: goal-state / an empty Rust program",
        times,
        Target::AtMost(1.0),
    );
    let times = medians(
        51,
        [&mut || read(&bench.peer), &mut || read(&bench.reference)],
    )?;
    table.ratio("read: peer / goal-state", times, Target::AtLeast(25.0));
    Ok(())
}
