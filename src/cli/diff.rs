//! `diff`.

use super::Status;
use super::options::{Filters, Output};
use crate::collect::{self, Plan};
use crate::diff::{self, Both, Config, Percent, Recording, Side, Verdict};
use crate::render::{self, Format, ShownDiff};
use crate::session::Destination;
use crate::store::{Catalogue, LATEST, PREVIOUS};
use anyhow::Result;
use clap::{Args, ValueEnum};
use std::io::Write;
use std::path::PathBuf;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum DiffFormat {
    #[default]
    Table,
    Json,
    Csv,
    Markdown,
    Junit,
}

#[derive(Args)]
#[command(after_help = "Exit status: 0 unchanged or improved, 1 regressed, 2 an error, 3 cannot be compared.

Examples:
  dbg gpu diff                           the previous recording against the latest
  dbg gpu diff main --format markdown    a saved session or summary against the latest
  dbg gpu diff old.sqlite new.sqlite
  dbg gpu diff --collect './app-old' './app-new'")]
pub struct Diff {
    /// A session's name, or a session, summary or trace file; - is standard input. With --collect, a command
    #[arg(default_value = PREVIOUS)]
    base: PathBuf,
    /// Likewise
    #[arg(default_value = LATEST)]
    new: PathBuf,
    /// BASE and NEW are commands: record both in alternation, as `previous` and `latest`
    #[arg(long, requires = "base", requires = "new")]
    collect: bool,
    /// With --collect: runs of each command [default: 3]
    #[arg(long, value_name = "N", requires = "collect", value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: Option<u32>,
    /// With --collect: also record PyTorch operators
    #[arg(long, requires = "collect")]
    ops: bool,
    /// By how much of its own time a kernel, or all work, must move to count [default: 2]
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Percent>,
    /// Thresholds, ignores and budgets [default: gate.toml beside the sessions]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Compare even what cannot be compared
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    filters: Filters,
    /// How to write the result
    #[arg(long, value_enum, default_value_t, help_heading = "Output")]
    format: DiffFormat,
    /// Short for --format json
    #[arg(long, conflicts_with = "format", help_heading = "Output")]
    json: bool,
    /// Causes to show in a table; 0 is all [default: a screenful]
    #[arg(long, value_name = "N", help_heading = "Output")]
    limit: Option<usize>,
}

fn in_parallel<T: Send, U: Send>(sides: Both<T>, each: impl Fn(T) -> Result<U> + Sync) -> Result<Both<U>> {
    let (new, base) = crate::threads::beside(|| each(sides.new), || each(sides.base));
    Ok(Both { base: base?, new: new? })
}

impl Diff {
    fn record(&self, catalogue: &Catalogue) -> Result<Both<Recording>> {
        let plan = Plan {
            repeat: self.repeat.unwrap_or(diff::FEWEST_RUNS as u32),
            ops: self.ops,
            keep_stdout_clean: true,
            ..Plan::default()
        };
        let [base, new] = collect::alternately(
            &self.base.to_string_lossy(),
            &self.new.to_string_lossy(),
            &plan,
            catalogue,
        )?;
        let mut base = base.publish(catalogue, &Destination::default())?;
        let new = new.publish(catalogue, &Destination::default())?;
        // The second has taken its place as the latest.
        base.name = PREVIOUS.to_owned();
        Ok(Both { base, new }.map(Recording::Session))
    }

    fn sides(&self, catalogue: &Catalogue) -> Result<Both<Side>> {
        let mut recordings = if self.collect {
            self.record(catalogue)?
        } else {
            in_parallel(Both { base: &self.base, new: &self.new }, |path| Recording::open(catalogue, path))?
        };
        let mut selection = self.filters.selection();
        for recording in recordings.as_ref() {
            recording.share_steps(&mut selection);
        }
        diff::with_common_steps(&selection, |selection| {
            let Both { base, new } = &mut recordings;
            in_parallel(Both { base, new }, |recording| recording.side(selection))
        })
    }

    pub fn run(self) -> Result<Status> {
        let catalogue = Catalogue::locate()?;
        let mut config = Config::load(self.config.as_deref(), &catalogue)?;
        config.threshold = self.threshold.or(config.threshold);
        config.force = self.force;
        let diff = diff::compare(self.sides(&catalogue)?.as_ref(), &config)?;
        let format = match if self.json { DiffFormat::Json } else { self.format } {
            DiffFormat::Table => Some(Format::Table),
            DiffFormat::Json => Some(Format::Json),
            DiffFormat::Csv => Some(Format::Csv),
            DiffFormat::Markdown => Some(Format::Markdown),
            DiffFormat::Junit => None,
        };
        match format.map(|format| Output::new(format, self.limit)) {
            Some(output) => {
                output.print(&ShownDiff { diff: &diff, limit: output.rows() }, diff.warnings.clone())?
            }
            None => {
                super::unless_pipe_closed(
                    std::io::stdout().write_all(render::junit(&diff)?.as_bytes()).map_err(Into::into),
                )?;
                diff.warnings.iter().for_each(|warning| render::tell("warning", &warning.message));
            }
        }
        Ok(match diff.verdict {
            Verdict::Regressed => Status::Failed,
            Verdict::Inconclusive => Status::Incomparable,
            Verdict::Improved | Verdict::Unchanged => Status::Fine,
        })
    }
}
