//! `capture`, and the hidden commands behind `dbg_gpu.record()`. Both record a process that runs on.

use super::Status;
use super::options::{self, Output, Saving, Size};
use crate::collect::{Standby, in_place};
use crate::session::{Destination, Draft};
use crate::store::Catalogue;
use anyhow::Result;
use clap::{Args, Subcommand};
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

/// The recorders look for orders every 0.1 s, and could miss a shorter one.
const SHORTEST_CAPTURE: Duration = Duration::from_millis(200);

fn capture_seconds(text: &str) -> Result<Duration, String> {
    let duration = options::seconds(text)?;
    if duration < SHORTEST_CAPTURE { Err("give at least 0.2 seconds".to_owned()) } else { Ok(duration) }
}

#[derive(Args)]
pub struct Capture {
    /// Any process of the job [default: your only job on standby]
    pid: Option<u32>,
    /// How long to record; Ctrl-C ends it sooner
    #[arg(long, value_name = "SECONDS", value_parser = capture_seconds)]
    duration: Duration,
    #[command(flatten)]
    size: Size,
    #[command(flatten)]
    saving: Saving,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum CaptureCommand {
    /// Record a few seconds of a job on standby, which runs on
    #[command(after_help = "Example:
  dbg gpu collect --standby -- python train.py
  dbg gpu capture --duration 5                    in another terminal, as often as you like")]
    Capture(Box<Capture>),
    #[command(hide = true)]
    PrepareInPlace {
        python: PathBuf,
        command: String,
        /// In Unix time
        #[arg(value_parser = options::seconds)]
        started: Duration,
        #[command(flatten)]
        output: Output,
    },
    #[command(hide = true)]
    StoreInPlace {
        folder: PathBuf,
        take: PathBuf,
        #[arg(long)]
        no_source: bool,
        #[command(flatten)]
        output: Output,
    },
}

impl CaptureCommand {
    pub fn run(self) -> Result<Status> {
        let catalogue = Catalogue::locate()?;
        match self {
            Self::Capture(capture) => {
                let destination = capture.saving.destination();
                destination.check(&catalogue)?;
                let job = Standby::find(capture.pid)?;
                let mut draft = Draft::new(&catalogue, true)?;
                job.capture(capture.duration, capture.size.most_bytes(), &mut draft)?;
                capture.output.summarise(&draft.publish(&catalogue, &destination)?)?;
            }
            Self::PrepareInPlace { python, command, started, .. } => {
                in_place::prepare(&python, &command, UNIX_EPOCH + started, || catalogue.scratch())?;
            }
            Self::StoreInPlace { folder, take, no_source, output } => {
                let mut draft = Draft::new(&catalogue, false)?;
                in_place::store(&folder, &take, no_source, &mut draft)?;
                output.summarise(&draft.publish(&catalogue, &Destination::default())?)?;
            }
        }
        Ok(Status::Fine)
    }
}
