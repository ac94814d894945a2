//! `report`, `history` and `export`.

use super::Status;
use super::options::{Filters, Output};
use crate::export::{self, Target};
use crate::model::Warning;
use crate::query::Inquiry;
use crate::render::{self, Done};
use crate::session;
use crate::store::Catalogue;
use anyhow::Result;
use clap::Subcommand;
use std::path::PathBuf;

#[derive(Subcommand)]
pub enum PictureCommand {
    /// Write a session for Perfetto or for flame-graph tools
    #[command(after_help = "Examples:
  dbg gpu export --to perfetto -o trace.json.gz
  dbg gpu export --to folded --steady -o - | flamegraph.pl --countname ns > gpu.svg")]
    Export {
        /// The format to write
        #[arg(long, value_enum, value_name = "FORMAT")]
        to: export::Kind,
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
    },
}

/// Says what was written, unless standard output holds the thing itself.
fn confirm(output: &Output, target: &Target, what: &str, warnings: Vec<Warning>) -> Result<()> {
    if target.is_standard_output() {
        warnings.iter().for_each(|warning| render::tell("warning", &warning.message));
        return Ok(());
    }
    output.print(
        &Done { message: format!("Wrote {}: {what}.", target.name()), path: Some(target.name()) },
        warnings,
    )
}

impl PictureCommand {
    pub fn run(self) -> Result<Status> {
        let catalogue = Catalogue::locate()?;
        match self {
            Self::Export { to, file, session, filters, output } => {
                let target = Target::new(&file, session.as_deref().as_slice())?;
                let session = session::resolve(&catalogue, session.as_deref())?;
                let inquiry = Inquiry::new(&session, filters.selection(), None);
                let what = export::export(&inquiry, to, &target)?;
                let source = inquiry.answered_by().map(|source| format!(", from the {source} layer"));
                confirm(&output, &target, &(what + &source.unwrap_or_default()), inquiry.take_warnings())?;
            }
        }
        Ok(Status::Fine)
    }
}
