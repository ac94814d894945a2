//! Flags that several commands share.

use crate::analysis::mask::Filter;
use crate::derive::StepChoice;
use crate::export::Target;
use crate::model::{Source, Warning};
use crate::query::{Inquiry, Selection, summary::summary};
use crate::render::{self, Done, Format, Remarks, Report};
use crate::session::Destination;
use crate::store::Session;
use anyhow::Result;
use clap::Args;
use std::ffi::OsStr;
use std::time::Duration;

/// The rows of a table that fit a screen beside its headline.
const SCREENFUL: usize = 20;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// How to write the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Rows to show; 0 is all [default: a screenful, or all in JSON and CSV]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

impl Output {
    pub fn new(format: Format, limit: Option<usize>) -> Self {
        Self { format, json: false, limit }
    }

    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }

    /// How many rows to show, if not all.
    pub fn rows(&self) -> Option<usize> {
        let default = matches!(self.format(), Format::Table | Format::Markdown).then_some(SCREENFUL);
        self.limit.or(default).filter(|limit| *limit > 0)
    }

    fn print_with(&self, report: &impl Report, remarks: &Remarks) -> Result<()> {
        super::unless_pipe_closed(render::print(report, self.format(), remarks))
    }

    pub fn print(&self, report: &impl Report, warnings: Vec<Warning>) -> Result<()> {
        self.print_with(report, &Remarks { warnings, ..Remarks::default() })
    }

    /// Says what was written, unless standard output holds the thing itself.
    pub fn confirm(&self, target: &Target, what: &str, warnings: Vec<Warning>) -> Result<()> {
        if target.is_standard_output() {
            warnings.iter().for_each(|warning| render::tell("warning", &warning.message));
            return Ok(());
        }
        let message = format!("Wrote {}: {what}.", target.name());
        self.print(&Done { message, path: Some(target.name()) }, warnings)
    }

    /// Prints the summary of a session that was just made.
    pub fn summarise(&self, session: &Session) -> Result<()> {
        self.answer(session, Selection::default(), summary)
    }

    /// Asks a session a question, and prints the answer with its source and warnings.
    pub fn answer<R: Report>(
        &self,
        session: &Session,
        selection: Selection,
        ask: impl FnOnce(&Inquiry) -> Result<R>,
    ) -> Result<()> {
        let inquiry = Inquiry::new(session, selection, self.rows());
        let report = ask(&inquiry)?;
        let source = inquiry.answered_by();
        let names_source = session.layers.iter().any(|stored| Some(stored.info.source) != source);
        self.print_with(&report, &Remarks { source, names_source, warnings: inquiry.take_warnings() })
    }
}

/// The format for an error. It is looked up in the words by hand, so that a usage error can be JSON too.
pub fn format_of_errors(words: &[impl AsRef<OsStr>]) -> Format {
    let words: Vec<&OsStr> = words.iter().map(AsRef::as_ref).take_while(|word| *word != "--").collect();
    let wants_json = words.iter().any(|word| *word == "--json" || *word == "--format=json")
        || words.windows(2).any(|pair| pair == ["--format", "json"]);
    if wants_json { Format::Json } else { Format::Table }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only kernels with TEXT in their name (literal, any case; may be repeated)
    #[arg(long, value_name = "TEXT")]
    pub focus: Vec<String>,
    /// Leave out kernels with TEXT in their name (may be repeated)
    #[arg(long, value_name = "TEXT")]
    pub ignore: Vec<String>,
    /// Only work launched inside a region with TEXT in its name, or else an operator, a module or a line
    #[arg(long, value_name = "TEXT")]
    pub region: Option<String>,
    /// Only steady steps, without start-up and warm-up
    #[arg(long)]
    pub steady: bool,
    /// Only steps of this kind: train, eval, prefill, decode, or a region's name
    #[arg(long, value_name = "NAME")]
    pub kind: Option<String>,
    /// The region that is one step, or that comes once in each [default: see steps --explain]
    #[arg(long, value_name = "REGION")]
    pub step: Option<String>,
    /// How many steps are warm-up [default: until they settle]
    #[arg(long, value_name = "N")]
    pub skip: Option<usize>,
    /// Only this GPU
    #[arg(long, value_name = "N")]
    pub device: Option<u32>,
    /// Only this rank
    #[arg(long, value_name = "N")]
    pub rank: Option<u32>,
    /// Which of the repeated runs, from 1 [default: the last]
    #[arg(long, value_name = "N")]
    pub run: Option<u32>,
    /// Which tool's layer answers: native, nsys, torch, jax, rocprof, proton, ncu, bench or snapshot [default: the first that can]
    #[arg(long)]
    pub source: Option<Source>,
}

impl Filters {
    pub fn selection(&self) -> Selection {
        let Self { focus, ignore, region, steady, kind, step, skip, device, rank, run, source } =
            self.clone();
        Selection {
            filter: Filter { focus, ignore, region, device, steady, kind },
            rank,
            run,
            source,
            steps: StepChoice { region: step, skip },
        }
    }
}

// The flags of every query.
#[derive(Args, Clone, Debug, Default)]
pub struct QueryOptions {
    /// A session's name, a session file or a trace file [default: the current session]
    #[arg(short, long)]
    pub session: Option<String>,
    #[command(flatten)]
    pub filters: Filters,
    #[command(flatten)]
    pub output: Output,
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or_else(|| "give a number of seconds".to_owned())
}

// The flag of commands that record.
#[derive(Args, Clone, Debug, Default)]
pub struct Size {
    /// Stop recording at this size; 1024 is about 16 million launches [default: 1024]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    max_mib: Option<u32>,
}

impl Size {
    pub fn most_bytes(&self) -> Option<u64> {
        self.max_mib.map(|mib| u64::from(mib) << 20)
    }
}

pub fn key_and_value(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or_else(|| "write it as KEY=VALUE".to_owned())
}

// The flags of commands that make a session.
#[derive(Args, Clone, Debug, Default)]
pub struct Saving {
    /// Also keep the session under this name
    #[arg(long, value_name = "NAME")]
    pub save: Option<String>,
    /// Replace a saved session of that name
    #[arg(long, requires = "save")]
    force: bool,
    /// Add layers to the latest session instead of starting a new one
    #[arg(long)]
    add: bool,
    /// Label the session, for `history` (may be repeated)
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = key_and_value)]
    tags: Vec<(String, String)>,
}

impl Saving {
    pub fn destination(&self) -> Destination {
        let Self { save, force, add, tags } = self.clone();
        Destination { save, force, add, tags }
    }
}
