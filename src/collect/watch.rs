//! Keeps an eye on a run: stops a recording that has grown to its limit, and ends the program for `--stop`.

use super::format::{self, order};
use super::processes::Process;
use super::spool::Spool;
use super::{signals, workspace};
use crate::model::{Diagnostic, Warning};
use crate::progress::announce;
use anyhow::Result;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// As often as the recorders look for orders.
pub const PERIOD: Duration = Duration::from_millis(100);
/// A recorder waits for running kernels for 2 s at most. One that takes this long is suspended.
const PATIENCE_WITH_RECORDERS: Duration = Duration::from_secs(10);
/// What Slurm and Kubernetes give a job between SIGTERM and SIGKILL.
const PATIENCE_WITH_PROGRAMS: Duration = Duration::from_secs(30);
/// About 16 million launches.
pub const USUAL_LIMIT_BYTES: u64 = 1 << 30;

/// The most that the spools in a folder may take together.
#[derive(Clone, Copy)]
pub struct SizeLimit {
    bytes: u64,
    is_from_disk: bool,
}

impl SizeLimit {
    /// Half of what is free stays free, for the program's own files and for the session.
    pub fn new(wanted_bytes: Option<u64>, folder: &Path) -> Self {
        let wanted_bytes = wanted_bytes.unwrap_or(USUAL_LIMIT_BYTES);
        let bytes = workspace::free_bytes(folder).map_or(wanted_bytes, |free| wanted_bytes.min(free / 2));
        Self { bytes, is_from_disk: bytes < wanted_bytes }
    }

    pub fn is_reached(self, folder: &Path) -> Result<bool> {
        let mut bytes = 0;
        for path in workspace::files_with_extension(folder, format::SPOOL_SUFFIX)? {
            bytes += path.metadata()?.len();
        }
        Ok(bytes > self.bytes)
    }

    pub fn warning(self) -> Warning {
        let remedy = if self.is_from_disk {
            ", half of the free space in TMPDIR. Point that at a larger disk"
        } else {
            ". Raise that with --max-mib"
        };
        let size = crate::units::bytes(self.bytes);
        let message =
            format!("The recording stopped at its limit of {size}{remedy}, or record less with --duration.");
        Warning::new(Diagnostic::SizeLimit, message)
    }
}

/// Returns whether it came true in time.
fn wait_until(patience: Duration, mut is_true: impl FnMut() -> Result<bool>) -> Result<bool> {
    let started = Instant::now();
    while !is_true()? {
        if started.elapsed() > patience {
            return Ok(false);
        }
        std::thread::sleep(PERIOD / 5);
    }
    Ok(true)
}

/// Waits for the recorders that write in `folder`, which have been told to stop. Those that do not become a warning
/// when their spools are read.
pub fn await_spools(folder: &Path) -> Result<()> {
    let is_finished = || Ok(Spool::all_in(folder)?.iter().all(Spool::is_finished));
    wait_until(PATIENCE_WITH_RECORDERS, is_finished).map(drop)
}

/// The command is asked first, since a launcher ends its workers in its own way. A shell just leaves them.
fn end(command: Process) -> Result<()> {
    let family = command.family();
    for group in [&[command][..], &family] {
        let alive = || group.iter().copied().filter(|process| process.is_alive());
        alive().for_each(|process| signals::send(process.pid, libc::SIGTERM));
        if !wait_until(PATIENCE_WITH_PROGRAMS, || Ok(alive().next().is_none()))? {
            announce("the program has not ended after SIGTERM, so it is killed");
            alive().flat_map(Process::family).for_each(|process| signals::send(process.pid, libc::SIGKILL));
        }
    }
    Ok(())
}

pub struct Watch<'a> {
    pub folder: &'a Path,
    pub limit: SizeLimit,
    /// When to end the program.
    pub stop_after: Option<Duration>,
}

#[derive(Default)]
pub struct Outcome {
    pub is_full: bool,
    pub has_ended_program: bool,
}

impl Watch<'_> {
    /// Runs until `running` is closed.
    pub fn run(&self, pid: u32, running: Receiver<()>) -> Result<Outcome> {
        let started = Instant::now();
        let mut outcome = Outcome::default();
        let Some(command) = Process::of(pid) else { return Ok(outcome) };
        while running.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
            outcome.is_full = self.limit.is_reached(self.folder)?;
            if !outcome.is_full && self.stop_after.is_none_or(|time| started.elapsed() < time) {
                continue;
            }
            // A disk that has no room for this has stopped the recorders already.
            drop(std::fs::File::create(self.folder.join(order::STOP)));
            if self.stop_after.is_some() {
                await_spools(self.folder)?;
                outcome.has_ended_program = command.is_alive();
                end(command)?;
            } else {
                announce(&format!(
                    "{} The program runs on; Ctrl-C ends it and answers.",
                    self.limit.warning().message
                ));
            }
            break;
        }
        Ok(outcome)
    }
}
