//! `import`, `save`, `load`, `list` and `rm`.

use super::Status;
use super::options::{Output, Saving};
use crate::derive::StepChoice;
use crate::diff::Side;
use crate::query::sessions::sessions;
use crate::render::Done;
use crate::session::{self, Draft};
use crate::store::{Catalogue, SESSION_SUFFIX, SUMMARY_SUFFIX};
use anyhow::Result;
use clap::Subcommand;
use std::path::PathBuf;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum SessionCommand {
    /// Read traces into a new session, and print its summary
    #[command(after_help = "Examples:
  dbg gpu import trace.json.gz
  dbg gpu import report.sqlite counters.ncu-rep --save baseline
  dbg gpu import --runs run1.sqlite run2.sqlite run3.sqlite")]
    Import {
        /// Traces, sessions or folders of them: the ranks or tools of one run. `-` is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The files are repeated runs of one program
        #[arg(long)]
        runs: bool,
        #[command(flatten)]
        saving: Saving,
        #[command(flatten)]
        output: Output,
    },
    /// Keep the current session under a name
    #[command(after_help = "Examples:\n  dbg gpu save before\n  dbg gpu save main --summary --force")]
    Save {
        name: String,
        /// Write only what `diff` needs, as a small NAME.gpu.json that can be committed
        #[arg(long)]
        summary: bool,
        /// With --summary: the region that is one step. `diff` applies it to the other side too
        #[arg(long, value_name = "REGION", requires = "summary")]
        step: Option<String>,
        /// With --summary: how many steps are warm-up, likewise
        #[arg(long, value_name = "N", requires = "summary")]
        skip: Option<usize>,
        /// Replace what has that name
        #[arg(long)]
        force: bool,
        /// The session to save [default: the current session]
        #[arg(short, long)]
        session: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Make a session the one that queries read
    #[command(after_help = "Examples:\n  dbg gpu load before\n  dbg gpu load latest")]
    Load {
        /// A session's name, a session file or a trace file
        session: String,
        #[command(flatten)]
        output: Output,
    },
    /// List the sessions
    #[command(after_help = "Example:\n  dbg gpu list")]
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Remove a session
    #[command(after_help = "Example:\n  dbg gpu rm before")]
    Rm {
        name: String,
        #[command(flatten)]
        output: Output,
    },
}

impl SessionCommand {
    pub fn run(self) -> Result<Status> {
        let catalogue = Catalogue::locate()?;
        match self {
            Self::Import { files, runs, saving, output } => {
                let destination = saving.destination();
                destination.check(&catalogue)?;
                let mut draft = Draft::new(&catalogue, runs)?;
                session::import_files(&mut draft, &files)?;
                output.summarise(&draft.publish(&catalogue, &destination)?)?;
            }
            Self::Save { name, summary, step, skip, force, session, output } => {
                let suffix = if summary { SUMMARY_SUFFIX } else { SESSION_SUFFIX };
                let path = catalogue.check_free(&name, suffix, force)?;
                let session = session::resolve(&catalogue, session.as_deref())?;
                // A file from elsewhere may be a bad copy, which must not replace a good session.
                if session.path.parent() != Some(&catalogue.folder) {
                    session.verify()?;
                }
                if summary {
                    let side = Side::summarise(&session, StepChoice { region: step, skip })?;
                    catalogue.write(&path, side.to_json()?.as_bytes())?;
                } else {
                    catalogue.save(&session, &name, force)?;
                }
                let path = path.display().to_string();
                let message = format!("Saved {} as {name}: {path}", session.name);
                output.print(&Done { message, path: Some(path) }, Vec::new())?;
            }
            Self::Load { session, output } => {
                session::load(&catalogue, &session)?;
                let message = format!("Queries now read {session}.");
                output.print(&Done { message, path: None }, Vec::new())?;
            }
            Self::List { output } => {
                let mut warnings = Vec::new();
                output.print(&sessions(&catalogue, &mut warnings)?, warnings)?;
            }
            Self::Rm { name, output } => {
                let removed = catalogue.remove(&name)?;
                let path =
                    removed.ok_or_else(|| session::unknown_session(&catalogue, &name))?.display().to_string();
                let message = format!("Removed {name}: {path}");
                output.print(&Done { message, path: Some(path) }, Vec::new())?;
            }
        }
        Ok(Status::Fine)
    }
}
