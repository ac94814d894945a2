//! What a detector is given, and what it proposes.

use super::parts::Parts;
use super::sequence::Sequence;
use crate::model::*;
use std::cell::OnceCell;

pub struct Evidence<'a> {
    pub layer: &'a Layer,
    pub parts: &'a Parts,
    sequences: OnceCell<Vec<Sequence<'a>>>,
}

impl<'a> Evidence<'a> {
    pub fn new(layer: &'a Layer, parts: &'a Parts) -> Self {
        Self { layer, parts, sequences: OnceCell::new() }
    }

    /// One for each process.
    pub fn sequences(&self) -> &[Sequence<'a>] {
        self.sequences.get_or_init(|| Sequence::all(self.layer, self.parts))
    }

    /// `None` for a process that launched nothing.
    pub fn sequence(&self, pid: Pid) -> Option<&Sequence<'a>> {
        self.sequences().iter().find(|sequence| sequence.pid == pid)
    }

    /// Visits all work that is evidence, with the segment that it was launched in.
    pub fn visit(&self, segments: &Segments, mut visit: impl FnMut(&Work, Option<SegmentId>)) {
        let mut segment = None;
        for work in self.layer.events.work.iter().filter(|work| self.parts.is_evidence(work)) {
            segment = segments.near(segment, self.layer.lanes[work.lane].pid, work.call);
            visit(work, segment);
        }
    }
}

/// One way to count a program's steps.
pub struct Candidate {
    /// Steps alone. Their first kind is the one that the detector looked for.
    pub segments: Segments,
    /// How far its evidence can be believed, from 0 to 1.
    pub trust: f64,
    /// What makes a step, in words.
    pub rule: String,
}

impl Candidate {
    /// Without steps so far.
    pub fn new(trust: f64, rule: String) -> Self {
        Self { segments: Segments::default(), trust, rule }
    }

    /// With the steps that `cuts` gives in each process, if any has some.
    pub fn from_cuts(
        evidence: &Evidence,
        trust: f64,
        rule: &str,
        mut cuts: impl FnMut(&Sequence) -> Option<Vec<usize>>,
    ) -> Option<Self> {
        let mut segments = Segments::default();
        let kind = segments.kinds.push(Kind::unmarked(Kind::STEP));
        let mut steps = Vec::new();
        for sequence in evidence.sequences() {
            steps.extend(sequence.steps(&cuts(sequence).unwrap_or_default(), kind));
        }
        segments.list = steps.into();
        let is_found = segments.list.len() > 0;
        is_found.then(|| Self { segments, trust, rule: rule.to_owned() })
    }

    pub fn is_marked(&self) -> bool {
        self.segments.kinds.rows().first().is_some_and(|kind| kind.region.is_some())
    }

    /// Puts its steps in order. Of two that overlap, the earlier ends where the later begins.
    pub fn set_steps(&mut self, mut steps: Vec<Segment>) {
        steps.sort_by_key(|step| (step.pid, step.start));
        for at in 1..steps.len() {
            if steps[at - 1].pid == steps[at].pid {
                steps[at - 1].end = steps[at - 1].end.min(steps[at].start);
            }
        }
        self.segments.list = steps.into();
    }

    /// Whether `other` has as many steps as this, give or take one, in the time that this covers.
    pub fn counts_like(&self, other: &Self) -> bool {
        self.segments.by_process().all(|own| {
            let covered = own[0].start..own[own.len() - 1].end;
            let is_covered = |step: &&Segment| {
                step.pid == own[0].pid && covered.contains(&(step.start + step.wall_ns() / 2))
            };
            other.segments.list.rows().iter().filter(is_covered).count().abs_diff(own.len()) <= 1
        })
    }

    /// The steps of each kind that there are any of, in the process that has most.
    pub fn counts(&self) -> Vec<(&str, usize)> {
        let mut most = self.segments.kinds.map(|_| 0);
        for (segment, number) in self.segments.list.rows().iter().zip(self.segments.numbers().rows()) {
            if let (Some(kind), Some(number)) = (segment.kind, number) {
                most[kind] = most[kind].max(*number as usize);
            }
        }
        let kinds = self.segments.kinds.iter().filter(|(id, _)| most[*id] > 0);
        let mut counts: Vec<_> = kinds.map(|(id, kind)| (kind.name.as_str(), most[id])).collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts
    }
}
