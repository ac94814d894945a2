//! A process's time, cut into steps and the stretches around them.

use super::{KindId, Ns, Pid, SegmentId, Table, worded_enum};
use serde::{Deserialize, Serialize};

/// A kind of step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kind {
    /// `train`, `eval`, `prefill`, `decode`, or a region's name.
    pub name: String,
    /// The region that marks such a step, without its counter.
    pub region: Option<String>,
    /// False where that region is only a part of each step, as `forward` is.
    pub region_encloses: bool,
}

impl Kind {
    pub const TRAIN: &str = "train";
    pub const EVAL: &str = "eval";
    pub const PREFILL: &str = "prefill";
    pub const DECODE: &str = "decode";
    /// Of a serving engine's steps that do both.
    pub const MIXED: &str = "mixed";
    /// Of steps that nothing more is known of.
    pub const STEP: &str = "step";

    /// A kind that no region marks.
    pub fn unmarked(name: &str) -> Self {
        Self { name: name.to_owned(), region: None, region_encloses: false }
    }
}

worded_enum! {
    State {
        WarmUp = "warm-up",
        Steady = "steady",
        /// Compiling, autotuning or loading.
        OneOff = "one-off",
        /// The recording lacks it, or a part of it.
        NotRecorded = "not recorded",
    }
}

/// What sums are kept apart by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Standing {
    /// `None` for a segment that is no step.
    pub kind: Option<KindId>,
    pub state: State,
}

impl Standing {
    /// Of the time between two windows of a recording.
    pub const UNRECORDED: Self = Self { kind: None, state: State::NotRecorded };
}

/// Host times: a segment holds the work that was launched between `start` and `end`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment {
    pub pid: Pid,
    pub start: Ns,
    pub end: Ns,
    /// `None` for a segment that is no step.
    pub kind: Option<KindId>,
    pub state: State,
    /// How long its busiest device was busy with its work.
    pub gpu_ns: Ns,
    pub launches: u32,
    pub syncs: u32,
}

impl Segment {
    /// A steady step, not yet measured.
    pub fn step(pid: Pid, start: Ns, end: Ns, kind: KindId) -> Self {
        Self { pid, start, end, kind: Some(kind), state: State::Steady, gpu_ns: 0, launches: 0, syncs: 0 }
    }

    pub fn wall_ns(&self) -> Ns {
        self.end - self.start
    }

    pub fn standing(&self) -> Standing {
        Standing { kind: self.kind, state: self.state }
    }

    pub fn is_steady(&self) -> bool {
        self.state == State::Steady
    }
}

#[derive(Clone, Debug, Default)]
pub struct Segments {
    /// The one with the most GPU time comes first. It is the main kind.
    pub kinds: Table<KindId, Kind>,
    /// By process, then by time. They do not overlap, and may leave time between them.
    /// A session reads them together with the events.
    pub list: Table<SegmentId, Segment>,
}

impl Segments {
    pub fn main_kind(&self) -> Option<KindId> {
        self.kinds.id(1)
    }

    pub fn kind_named(&self, name: &str) -> Option<KindId> {
        self.kinds.iter().find(|(_, kind)| kind.name.eq_ignore_ascii_case(name)).map(|(id, _)| id)
    }

    /// The id of the kind of this name, which is added if there is none.
    pub fn add_kind(&mut self, kind: Kind) -> KindId {
        self.kind_named(&kind.name).unwrap_or_else(|| self.kinds.push(kind))
    }

    pub fn at(&self, pid: Pid, time: Ns) -> Option<SegmentId> {
        let after = self.list.rows().partition_point(|segment| (segment.pid, segment.start) <= (pid, time));
        self.list.id(after as i64).filter(|id| self.list[*id].pid == pid && time < self.list[*id].end)
    }

    /// Like `at`, and quicker where the answer is `guess`, as it mostly is for the next event in time.
    pub fn near(&self, guess: Option<SegmentId>, pid: Pid, time: Ns) -> Option<SegmentId> {
        let holds = |segment: &Segment| segment.pid == pid && (segment.start..segment.end).contains(&time);
        guess.filter(|id| holds(&self.list[*id])).or_else(|| self.at(pid, time))
    }

    pub fn standing(&self, segment: Option<SegmentId>) -> Option<Standing> {
        segment.map(|id| self.list[id].standing())
    }

    /// The segments that are steps.
    pub fn steps(&self) -> impl Iterator<Item = (SegmentId, &Segment)> + Clone {
        self.list.iter().filter(|(_, segment)| segment.kind.is_some())
    }

    pub fn by_process(&self) -> impl Iterator<Item = &[Segment]> {
        self.list.rows().chunk_by(|a, b| a.pid == b.pid)
    }

    /// Each step's number among those of its kind in its process, from 1.
    pub fn numbers(&self) -> Table<SegmentId, Option<u32>> {
        let mut numbers = Table::default();
        for process in self.by_process() {
            let mut counts = self.kinds.map(|_| 0);
            for segment in process {
                numbers.push(segment.kind.map(|kind| {
                    counts[kind] += 1;
                    counts[kind]
                }));
            }
        }
        numbers
    }
}
