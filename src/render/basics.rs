//! `layers`, `list`, and commands that only confirm what they did.

use super::{Page, Records, Report, Table, records};
use crate::query::layers::{LayerRow, Layers};
use crate::query::sessions::Sessions;
use crate::units::counted;
use serde::Serialize;

#[derive(Serialize)]
pub struct Done {
    pub message: String,
    /// The file that was written, if any.
    pub path: Option<String>,
}

impl Report for Done {
    fn present(&self, page: &mut Page) {
        page.text(&self.message);
    }
}

/// A timestamp, to the minute.
pub fn minute(timestamp: &Option<String>) -> Option<String> {
    Some(timestamp.as_ref()?.get(..16)?.replace('T', " "))
}

fn holdings(row: &LayerRow) -> String {
    let coverage = &row.coverage;
    let parts = [
        (coverage.timed, "timeline"),
        (coverage.regions, "regions"),
        (coverage.operators, "ops"),
        (coverage.frames, "stacks"),
        (coverage.memory_events, "memory"),
        (coverage.tensor_pools, "tensors"),
        (coverage.profiled, "counters"),
        (coverage.counter_samples, "samples"),
    ];
    let held: Vec<&str> = parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, name)| name).collect();
    if held.is_empty() { "totals".to_owned() } else { held.join(" ") }
}

impl Report for Layers {
    fn present(&self, page: &mut Page) {
        let several =
            |value: fn(&LayerRow) -> u64| self.layers.iter().any(|row| value(row) != value(&self.layers[0]));
        let has_runs = several(|row| row.run.into());
        let has_sources = several(|row| row.source as u64);
        page.table(
            Table::of(&self.layers)
                .word("source", |row| row.source.to_string())
                .count("run", |row| has_runs.then_some(row.run.into()))
                .count("rank", |row| row.rank.map(u64::from))
                .count("launches", |row| row.coverage.launches)
                .count("kernels", |row| row.coverage.kernels)
                .count("unmatched", |row| has_sources.then_some(row.unmatched_kernels as u64))
                .percent("covers", |row| has_sources.then_some(row.covers_pct))
                .name("holds", holdings)
                .name("from", |row| row.file.clone().or(row.command.clone())),
        );
        if has_sources {
            page.note("unmatched: its kernels that the first source lacks. covers: that source's kernel time in kernels that it has.");
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.layers)
    }
}

impl Report for Sessions {
    fn present(&self, page: &mut Page) {
        if self.sessions.is_empty() {
            page.text(format!(
                "No sessions in {} yet. Run `dbg gpu collect -- COMMAND` or `dbg gpu import FILE`.",
                self.folder
            ));
        }
        page.table(
            Table::of(&self.sessions)
                .word("", |row| row.current.then(|| "*".to_owned()))
                .word("name", |row| row.name.clone())
                .word("date (UTC)", |row| minute(&row.date))
                .count("kernels", |row| row.kernels)
                .count("launches", |row| row.launches)
                .name("layers", |row| {
                    let sources: Vec<&str> = row.layers.iter().map(|source| source.word()).collect();
                    let runs = if row.runs > 1 { format!(" x{}", row.runs) } else { String::new() };
                    sources.join("+") + &runs
                })
                .name("device", |row| row.device.clone())
                .name("target", |row| row.target.clone()),
        );
        if !self.summaries.is_empty() {
            page.note(format!(
                "{}: {}",
                counted(self.summaries.len() as u64, "summary baseline"),
                self.summaries.join(", ")
            ));
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.sessions)
    }
}
