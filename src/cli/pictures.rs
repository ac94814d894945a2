//! `report`, `history` and `export`.

use super::Status;
use super::options::{Filters, Output, key_and_value};
use crate::diff::{self, Both, Config, Diff, Percent, Recording, Side};
use crate::error::problem;
use crate::export::{self, Target, parquet};
use crate::history::{self, Layout, Outcome, Request};
use crate::model::{Diagnostic, Warning};
use crate::query::Inquiry;
use crate::render::{self, Done, html};
use crate::session;
use crate::store::Catalogue;
use crate::units::{bytes, counted};
use anyhow::Result;
use clap::{Args, Subcommand};
use std::path::PathBuf;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum PictureCommand {
    /// Write a session as one HTML file, with a timeline and a flame graph
    #[command(after_help = "Examples:
  dbg gpu report -o report.html
  dbg gpu report -s after --base before -o diff.html")]
    Report {
        /// Also compare with this session, summary or trace, as `diff` does
        #[arg(long, value_name = "SESSION")]
        base: Option<String>,
        #[command(flatten)]
        options: FileOptions,
    },
    /// GPU time over commits and machines, or as a leaderboard
    #[command(after_help = "Examples:
  dbg gpu history
  dbg gpu history artifacts/ --kernel flash_fwd --tag model=gpt
  dbg gpu history artifacts/ --by machine --pivot variant --baseline variant=fp32
  dbg gpu history artifacts/ -o history.html")]
    History(HistoryOptions),
    /// Write a session for Perfetto, for flame-graph tools, or as Parquet
    #[command(after_help = "Examples:
  dbg gpu export --to perfetto -o trace.json.gz
  dbg gpu export --to folded --steady -o - | flamegraph.pl --countname ns > gpu.svg
  dbg gpu export --to parquet -o fleet --job llama-0412")]
    Export(ExportOptions),
}

#[derive(Args)]
#[command(mut_arg("file", |file| file.help(
    "The file to write, compressed if it ends in .gz. `-` is standard output. For Parquet, the folder to add to"
)))]
pub struct ExportOptions {
    /// The format to write
    #[arg(long, value_enum, value_name = "FORMAT")]
    to: export::Kind,
    /// For Parquet: the job that these ranks belong to [default: the tag `job`, or a name made from the recording]
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// For Parquet: replace another recording of the same job and rank
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: FileOptions,
}

// The flags of commands that write a session to a file.
#[derive(Args)]
pub struct FileOptions {
    /// The file to write, compressed if it ends in .gz. `-` is standard output
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    file: PathBuf,
    /// A session's name, a session file or a trace file [default: the current session]
    #[arg(short, long)]
    session: Option<String>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct HistoryOptions {
    /// Folders to search for sessions and summaries, or such files [default: the saved ones]
    #[arg(value_name = "DIR")]
    places: Vec<PathBuf>,
    /// Follow this kernel's time instead of all GPU work
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// The least move that counts as a change [default: that of `diff`, 2]
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Percent>,
    /// The keys that part one trend from another [default: machine, GPU, command and all tags]
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    series: Vec<String>,
    /// Write a dashboard to this HTML file. `-` is standard output
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    file: Option<PathBuf>,
    /// A row for each combination of these: tags, machine, host, gpu, driver, cuda, commit, target
    #[arg(long, value_name = "KEYS", value_delimiter = ',', help_heading = "Leaderboard")]
    by: Vec<String>,
    /// Put this tag's values side by side
    #[arg(long, value_name = "TAG", help_heading = "Leaderboard")]
    pivot: Option<String>,
    /// Add each cell's speed-up over the one with this value
    #[arg(long, value_name = "TAG=VALUE", value_parser = key_and_value, help_heading = "Leaderboard")]
    baseline: Option<(String, String)>,
    /// Only machines with TEXT in their name (may be repeated)
    #[arg(long = "machine", value_name = "TEXT", help_heading = "Filters")]
    machines: Vec<String>,
    /// Only runs with this tag (may be repeated; values of one key are alternatives)
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = key_and_value, help_heading = "Filters")]
    tags: Vec<(String, String)>,
    /// Only runs that were ok, or that failed
    #[arg(long, value_name = "ok|failed", help_heading = "Filters")]
    status: Option<Outcome>,
    #[command(flatten)]
    output: Output,
}

/// Says what was written, unless standard output holds the thing itself.
fn confirm(output: &Output, target: &Target, what: &str, warnings: Vec<Warning>) -> Result<()> {
    if target.is_standard_output() {
        warnings.iter().for_each(|warning| render::tell("warning", &warning.message));
        return Ok(());
    }
    let message = format!("Wrote {}: {what}.", target.name());
    output.print(&Done { message, path: Some(target.name()) }, warnings)
}

fn comparison(catalogue: &Catalogue, base: &str, inquiry: &Inquiry) -> Result<Diff> {
    let Inquiry { session, selection, .. } = inquiry;
    let base = Recording::open(catalogue, base.as_ref())?;
    let mut selection = selection.clone();
    base.share_steps(&mut selection);
    let sides = diff::with_common_steps(&selection, |selection| {
        Ok(Both { base: base.side(selection)?, new: Side::of_session(session, selection)? })
    })?;
    diff::compare(sides.as_ref(), &Config::load(None, catalogue)?)
}

impl FileOptions {
    /// `write` returns what it wrote, in words. `base` is a further input.
    fn run(
        self,
        catalogue: &Catalogue,
        base: Option<&str>,
        write: impl FnOnce(&Inquiry, &Target) -> Result<String>,
    ) -> Result<()> {
        let input = self.session.map_or_else(|| catalogue.current(), Ok)?;
        let target = Target::new(&self.file, [input.as_str()].into_iter().chain(base))?;
        let session = session::resolve(catalogue, Some(&input))?;
        let inquiry = Inquiry::new(&session, self.filters.selection(), None);
        let what = write(&inquiry, &target)?;
        confirm(&self.output, &target, &what, inquiry.take_warnings())
    }
}

impl ExportOptions {
    fn run(self, catalogue: &Catalogue) -> Result<()> {
        let Self { to, job, force, options } = self;
        match to {
            export::Kind::Parquet => {
                let session = session::resolve(catalogue, options.session.as_deref())?;
                let inquiry = Inquiry::new(&session, options.filters.selection(), None);
                let what = parquet::export(&inquiry, parquet::Request { folder: &options.file, job, force })?;
                let folder = options.file.display().to_string();
                let done = Done { message: format!("Added to {folder}: {what}."), path: Some(folder) };
                options.output.print(&done, inquiry.take_warnings())
            }
            _ if job.is_some() || force => {
                Err(problem(Diagnostic::Usage, "--job and --force are for --to parquet", "Leave them out."))
            }
            export::Kind::Perfetto => options.run(catalogue, None, export::to_perfetto),
            export::Kind::Folded => options.run(catalogue, None, export::to_folded),
        }
    }
}

impl HistoryOptions {
    fn run(self, catalogue: &Catalogue) -> Result<()> {
        let Self {
            places,
            kernel,
            threshold,
            series,
            file,
            by,
            pivot,
            baseline,
            machines,
            tags,
            status,
            output,
        } = self;
        let target = file.map(|file| Target::new(&file, &places)).transpose()?;
        let layout = Layout { by, pivot, baseline };
        let limit = if target.is_none() { output.rows() } else { None };
        let threshold_pct = match threshold {
            Some(Percent(given)) => given,
            None => Config::load(None, catalogue)?.threshold(),
        };
        let request =
            Request { places, kernel, machines, tags, status, series, threshold_pct, layout, limit };
        let mut warnings = Vec::new();
        let history = history::history(catalogue, &request, &mut warnings)?;
        let Some(target) = target else { return output.print(&history, warnings) };
        let page = html::dashboard(&history, &warnings)?;
        target.write(|out| out.write_all(page.as_bytes()))?;
        confirm(
            &output,
            &target,
            &format!("a dashboard of {}", counted(history.runs.len() as u64, "run")),
            warnings,
        )
    }
}

impl PictureCommand {
    pub fn run(self) -> Result<Status> {
        let catalogue = Catalogue::locate()?;
        match self {
            Self::Report { base, options } => {
                options.run(&catalogue, base.as_deref(), |inquiry, target| {
                    let diff =
                        base.as_deref().map(|base| comparison(&catalogue, base, inquiry)).transpose()?;
                    let page = html::report(inquiry, diff.as_ref())?;
                    target.write(|out| out.write_all(page.as_bytes()))?;
                    Ok(format!("{}, which any browser opens offline", bytes(page.len() as u64)))
                })?
            }
            Self::History(options) => options.run(&catalogue)?,
            Self::Export(options) => options.run(&catalogue)?,
        }
        Ok(Status::Fine)
    }
}
