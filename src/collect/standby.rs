//! A job whose recorders sleep until `capture` wants a take.
//!
//! The two sides meet in the job's folder, which only its owner can enter. There is no socket and no signal.
//! `collect` locks the subject's file while the job runs, and `capture` locks `TURN_FILE` while it needs the folder.

use super::cards::Watched;
use super::format::{self, order, profiler_api};
use super::job::{Exit, Job};
use super::layers::Recording;
use super::native;
use super::processes::Process;
use super::signals::Relay;
use super::subject::{SUBJECT_FILE, Subject};
use super::watch::{self, SizeLimit};
use crate::error::problem;
use crate::model::{Diagnostic, Warning};
use crate::progress::announce;
use crate::scratch::Scratch;
use crate::session::{self, Draft};
use anyhow::{Context, Result};
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const FLAG: &str = "--standby";
const TURN_FILE: &str = "turn";
const HOW_TO_START: &str =
    "Start the job with `dbg gpu collect --standby -- COMMAND`, on this machine and as this user.";

pub fn stand_by(job: &Job) -> Result<Exit> {
    let native::Launch { mut command, mut subject, .. } = native::prepare(job)?;
    command.env(format::STANDBY_VARIABLE, "1").env(format::PROFILER_API_VARIABLE, profiler_api::IGNORE);
    subject.info.target_hash = Some(job.target.hash()?);
    subject.provenance = session::commit().into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    let turn = File::create(job.folder.join(TURN_FILE))?;
    let running = File::open(subject.write(job.folder)?)?;
    running.lock().context("cannot lock a file in TMPDIR")?;
    announce(&format!("on standby; record it with `dbg gpu capture {} --duration 5`", std::process::id()));
    let exit = job.run(command)?;
    drop(running);
    // A capture that is under way still reads the folder.
    turn.lock()?;
    Ok(exit)
}

/// A job on standby, as `capture` sees it.
pub struct Standby {
    /// Of its `collect`.
    pid: u32,
    folder: PathBuf,
}

fn is_ours(process: Process) -> bool {
    let owner = |path| fs::metadata(path).map(|entry| entry.uid()).ok();
    owner(process.file("")) == owner("/proc/self".into())
}

impl Standby {
    /// Its open files lead to the folder, whatever its TMPDIR is.
    fn kept_by(process: Process) -> Option<Self> {
        if !process.has_argument(FLAG) {
            return None;
        }
        let descriptors = fs::read_dir(process.file("fd")).ok()?.flatten();
        let mut files = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
        let folder = files.find(|file| file.ends_with(SUBJECT_FILE))?.parent()?.to_owned();
        Some(Self { pid: process.pid, folder })
    }

    fn around(pid: u32) -> Result<Self> {
        let refusal = |message| problem(Diagnostic::NotOnStandby, message, HOW_TO_START);
        let process = Process::of(pid).ok_or_else(|| refusal(format!("there is no process {pid}")))?;
        if !is_ours(process) {
            let message = format!("process {pid} belongs to another user");
            return Err(problem(Diagnostic::PermissionDenied, message, "Only a job's owner can capture it."));
        }
        let lineage = std::iter::successors(Some(process), |process| process.parent());
        let job = lineage.take_while(|process| is_ours(*process)).find_map(Self::kept_by);
        job.ok_or_else(|| refusal(format!("process {pid} is not on standby")))
    }

    fn only() -> Result<Self> {
        let ours = Process::all().into_iter().filter(|process| is_ours(*process));
        let mut jobs: Vec<Self> = ours.filter_map(Self::kept_by).collect();
        if jobs.len() > 1 {
            let describe =
                |job: &Self| Some(format!("{} ({})", job.pid, Subject::read(&job.folder).ok()?.command()));
            let hint = format!(
                "Give the PID of one: {}.",
                Vec::from_iter(jobs.iter().filter_map(describe)).join(", ")
            );
            return Err(problem(
                Diagnostic::AmbiguousName,
                format!("{} jobs are on standby", jobs.len()),
                hint,
            ));
        }
        jobs.pop().ok_or_else(|| problem(Diagnostic::NotOnStandby, "no job is on standby", HOW_TO_START))
    }

    /// The job that a process is part of, or else this user's only one.
    pub fn find(pid: Option<u32>) -> Result<Self> {
        pid.map_or_else(Self::only, Self::around)
    }

    fn has_ended(&self) -> bool {
        File::open(self.folder.join(SUBJECT_FILE)).map_or(true, |file| file.try_lock_shared().is_ok())
    }

    fn take_turn(&self) -> Result<File> {
        let turn = File::open(self.folder.join(TURN_FILE));
        // The lock comes before the look, or the job could end and remove its folder between the two.
        let locked = turn.as_ref().ok().map(File::try_lock);
        if self.has_ended() {
            let message = format!("job {} has ended", self.pid);
            return Err(problem(Diagnostic::NotOnStandby, message, HOW_TO_START));
        }
        match locked {
            Some(Err(TryLockError::WouldBlock)) => Err(problem(
                Diagnostic::AlreadyRecording,
                format!("job {} is being captured already", self.pid),
                "Wait until that capture has answered.",
            )),
            Some(Err(TryLockError::Error(error))) => Err(error.into()),
            Some(Ok(())) | None => Ok(turn?),
        }
    }

    /// Waits while a take is recorded. Returns why it ends early, unless it is by Ctrl-C.
    fn sit_out(&self, take: &Scratch, duration: Duration, limit: SizeLimit) -> Result<Option<Warning>> {
        let relay = Relay::install();
        let started = Instant::now();
        while started.elapsed() < duration && !relay.was_interrupted() {
            std::thread::sleep(duration.saturating_sub(started.elapsed()).min(watch::PERIOD));
            if self.has_ended() {
                let time = crate::units::time(started.elapsed().as_nanos() as i64);
                return Ok(Some(Warning::new(
                    Diagnostic::JobEnded,
                    format!("The job ended {time} into the capture."),
                )));
            }
            if limit.is_reached(take.path())? {
                return Ok(Some(limit.warning()));
            }
        }
        Ok(None)
    }

    pub fn capture(&self, duration: Duration, most_bytes: Option<u64>, draft: &mut Draft) -> Result<()> {
        let _turn = self.take_turn()?;
        let mut subject = Subject::read(&self.folder)?;
        let link = self.folder.join(order::TAKE);
        // A capture that was killed has left it.
        drop(fs::remove_file(&link));
        let take = Scratch::within(&self.folder)?;
        let (early_end, watched) = Watched::beside_job(take.path(), self.pid, || {
            let started = Instant::now();
            std::os::unix::fs::symlink(take.path(), &link)?;
            let early_end = self.sit_out(&take, duration, SizeLimit::new(most_bytes, take.path()))?;
            fs::remove_file(&link)?;
            subject.info.collection_secs = Some(started.elapsed().as_secs_f64());
            anyhow::Ok(early_end)
        });
        let early_end = early_end?;
        watch::await_spools(take.path())?;
        let ending = if self.has_ended() { " (which ended meanwhile)" } else { "" };
        let recording = Recording {
            subject: &subject,
            folder: &self.folder,
            take: Some(take.path()),
            what: format!("the capture of {}{ending}", subject.command()),
            hint: "Capture for longer, or when the job is at work on the GPU.",
            warnings: early_end.into_iter().collect(),
        };
        recording.add_to(watched, draft)
    }
}
