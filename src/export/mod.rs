//! `export`: a session in the formats of other programs.

mod dialect;
mod file;
mod folded;
pub mod parquet;
mod perfetto;
mod ranks;
pub mod shelves;
pub mod stacks;
mod tracks;

pub use file::Target;

use crate::query::Inquiry;
use crate::units::counted;
use anyhow::Result;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// A Chrome trace with launch arrows, for ui.perfetto.dev
    Perfetto,
    /// Folded stacks in nanoseconds, for flame-graph tools
    Folded,
    /// The SQL views as a dataset that many ranks and jobs add to, for DuckDB and Spark
    Parquet,
}

/// Writes the selected work, and returns what was written, in words.
pub fn to_perfetto(inquiry: &Inquiry, target: &Target) -> Result<String> {
    let ranks = ranks::Ranks::of(inquiry)?;
    let events = target.try_write(|out| perfetto::write(out, &ranks))?;
    Ok(format!("{} of the {} layer, for ui.perfetto.dev", counted(events, "GPU event"), ranks.source))
}

/// The same for folded stacks.
pub fn to_folded(inquiry: &Inquiry, target: &Target) -> Result<String> {
    let data = stacks::richest(inquiry)?;
    let lines = target.write(|out| folded::write(out, &stacks::tree(&data)))?;
    Ok(format!(
        "{} of the {} layer, in nanoseconds of GPU time",
        counted(lines, "stack"),
        data.layer.info.source
    ))
}
