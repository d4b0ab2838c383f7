//! `history` and `previous` over many archives.

use anyhow::{Result, ensure};

use crate::Bench;
use crate::measure::{Helper, medians, time, watch};
use crate::samples::{Workspace, ensure_agreement};
use crate::sizes::LINEAR;
use crate::table::{Table, Target};

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let (some, many) = (
        Workspace::with_archives(bench, 10_000)?,
        Workspace::with_archives(bench, 100_000)?,
    );
    for command in ["history", "previous"] {
        ensure_agreement(bench, &some, command)?;
        let run = |helper: &Helper, workspace: &Workspace| {
            time(&mut helper.call(workspace.path(), &[command]))
        };
        let [peer, on_some, on_many] = medians(
            5,
            [
                &mut || run(&bench.peer, &some),
                &mut || run(&bench.reference, &some),
                &mut || run(&bench.reference, &many),
            ],
        )?;
        table.ratio(
            &format!("{command}, 10,000 archives: peer / goal-state"),
            [peer, on_some],
            Target::AtLeast(15.0),
        );
        table.ratio(
            &format!("{command}: 100,000 archives / 10 x 10,000"),
            [on_many, on_some * 10],
            LINEAR,
        );
    }

    let peak = |workspace: &Workspace| {
        let watched = watch(&mut bench.reference.call(workspace.path(), &["previous"]))?;
        ensure!(watched.status.success(), "`previous` failed");
        Ok(watched.megabytes)
    };
    let (on_many, on_some) = (peak(&many)?, peak(&some)?);
    let detail = format!("{on_many:.2} MB / {on_some:.2} MB");
    table.figure(
        "previous, peak memory: 100,000 archives / 10,000",
        on_many / on_some,
        Target::AtMost(1.1),
        &detail,
    );
    Ok(())
}
