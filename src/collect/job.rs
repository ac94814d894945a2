//! Starts the target with its own standard streams, and waits for it.

use super::plan::Plan;
use super::signals::Relay;
use super::target::Target;
use super::workspace::Workspace;
use crate::error::problem;
use crate::model::{Diagnostic, Layer, Warning};
use crate::threads::joined;
use anyhow::Result;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};

/// How the target ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exit {
    /// As a shell gives it: 128 + n after signal n.
    pub status: u8,
    signal: Option<i32>,
    /// Whether we were asked to stop while it ran.
    pub was_interrupted: bool,
}

impl Exit {
    pub fn is_fine(&self) -> bool {
        self.status == 0 && !self.was_interrupted
    }

    /// For a target that we have ended: how it went is no failure of its own.
    pub fn excused(self) -> Self {
        Self { was_interrupted: self.was_interrupted, ..Self::default() }
    }

    /// "exited with status 3"
    pub fn phrase(&self) -> String {
        match self.signal {
            Some(signal) => format!("was ended by signal {signal}"),
            None if self.status == 0 && self.was_interrupted => "was interrupted".to_owned(),
            None => format!("exited with status {}", self.status),
        }
    }

    pub fn warning(&self) -> Option<Warning> {
        (!self.is_fine()).then(|| {
            Warning::new(
                Diagnostic::TargetFailed,
                format!("The target {}. What it did until then is kept.", self.phrase()),
            )
        })
    }
}

/// What came of a job. It may have failed and still have recorded something, or the other way round.
pub struct Run {
    pub exit: Exit,
    pub layers: Result<Vec<Layer>>,
}

/// One run of the target.
pub struct Job<'a> {
    pub target: &'a Target,
    pub workspace: &'a Workspace,
    /// For this run's output.
    pub folder: &'a Path,
    pub plan: &'a Plan,
}

impl Job<'_> {
    /// The target's command, after the words of a tool that wraps it.
    pub fn command(&self, wrapper: Vec<OsString>) -> Command {
        let words = [wrapper, self.target.words.clone()].concat();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        if self.plan.keep_stdout_clean {
            command.stdout(std::io::stderr());
        }
        command
    }

    pub fn run(&self, command: Command) -> Result<Exit> {
        Ok(self.run_beside(command, |_, _| ())?.0)
    }

    /// `watch` runs on a thread. It gets the target's id, and a channel that closes when the target has ended.
    pub fn run_beside<T: Send>(
        &self,
        mut command: Command,
        watch: impl FnOnce(u32, Receiver<()>) -> T + Send,
    ) -> Result<(Exit, T)> {
        let relay = Relay::install();
        let mut child = command.spawn().map_err(|error| {
            let message = format!("cannot run {}: {error}", command.get_program().display());
            problem(
                Diagnostic::CannotRun,
                message,
                "Check that it is an executable file, and that its interpreter exists.",
            )
        })?;
        let pid = child.id();
        relay.aim_at(pid);
        let (sender, running) = mpsc::channel();
        let (ended, watched) = std::thread::scope(|scope| {
            let watcher = scope.spawn(move || watch(pid, running));
            let ended = child.wait();
            drop(sender);
            (ended, joined(watcher))
        });
        let ended = ended?;
        let status = ended.code().or(ended.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
        Ok((Exit { status, signal: ended.signal(), was_interrupted: relay.was_interrupted() }, watched))
    }
}
