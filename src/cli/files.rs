//! `report` and `export`, which write a session to a file.

use super::Status;
use super::options::{Filters, Output};
use crate::diff::{self, Both, Config, Diff, Recording, Side};
use crate::error::problem;
use crate::export::{self, Target, parquet};
use crate::model::Diagnostic;
use crate::query::Inquiry;
use crate::render::{Done, html};
use crate::session;
use crate::store::Catalogue;
use crate::units::bytes;
use anyhow::Result;
use clap::{Args, Subcommand};
use std::path::PathBuf;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum FileCommand {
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
        self.output.confirm(&target, &what, inquiry.take_warnings())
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

impl FileCommand {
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
            Self::Export(options) => options.run(&catalogue)?,
        }
        Ok(Status::Fine)
    }
}
