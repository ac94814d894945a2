//! The repeating unit of a program.

use super::{Ns, Pid, StepId, Table};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Steps {
    /// The region that repeats, without its counter; `None` where the launch sequence gave the period.
    pub region: Option<String>,
    /// False where that region only opens each step, as `forward` does before `backward`.
    pub region_encloses: bool,
    /// By process, then by time.
    pub list: Table<StepId, Step>,
}

/// Host times: a step holds the work that was launched between `start` and `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub pid: Pid,
    pub start: Ns,
    pub end: Ns,
    pub steady: bool,
    /// How long its busiest device was busy with its work.
    pub gpu_ns: Ns,
    pub launches: u32,
    pub syncs: u32,
}

impl Step {
    pub fn wall_ns(&self) -> Ns {
        self.end - self.start
    }
}

impl Steps {
    pub fn at(&self, pid: Pid, time: Ns) -> Option<StepId> {
        let after = self.list.rows().partition_point(|step| (step.pid, step.start) <= (pid, time));
        self.list.id(after as i64).filter(|id| self.list[*id].pid == pid && time < self.list[*id].end)
    }

    /// Like `at`, and quicker where the answer is `guess`, as it mostly is for the next event in time.
    pub fn near(&self, guess: Option<StepId>, pid: Pid, time: Ns) -> Option<StepId> {
        let holds = |step: &Step| step.pid == pid && (step.start..step.end).contains(&time);
        guess.filter(|id| holds(&self.list[*id])).or_else(|| self.at(pid, time))
    }

    pub fn steady(&self) -> impl Iterator<Item = &Step> {
        self.list.rows().iter().filter(|step| step.steady)
    }

    pub fn by_process(&self) -> impl Iterator<Item = &[Step]> {
        self.list.rows().chunk_by(|a, b| a.pid == b.pid)
    }
}
