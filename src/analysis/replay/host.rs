//! The host's side of the replay: stretches of its own work, each ending in a launch or a wait.

use super::launches::Launches;
use crate::analysis::gaps::CLOCK_SKEW_NS;
use crate::analysis::recorded::idle_before_first;
use crate::model::*;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// The driver's queue holds about a thousand launches. With this many pending, a slow launch waited for room.
const FULL_QUEUE: usize = 256;
/// A launch call that need not wait takes less.
pub const SLOW_CALL_NS: Ns = 20_000;

#[derive(Clone, Copy)]
pub enum Action {
    Launch {
        work: u32,
    },
    /// For the end of some work.
    Wait {
        work: u32,
        call: Waiter,
    },
}

/// The call that waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Waiter {
    /// By its position in the layer's calls.
    Sync(u32),
    /// The one that launched this work.
    Launch(u32),
}

#[derive(Clone, Copy)]
pub struct Node {
    /// The recorded stretch before the action.
    pub from: Ns,
    pub to: Ns,
    pub action: Action,
}

pub struct Wait {
    /// How many launches its process had made.
    pub launches_before: usize,
    /// The host's own stretch before it.
    from: Ns,
    pub to: Ns,
    pub returned: Ns,
    /// What it waited for.
    pub work: u32,
    call: Waiter,
}

pub struct Process {
    pub pid: Pid,
    /// From when its host is seen.
    pub start: Ns,
    /// Positions of work. Both lists are in order of time.
    pub launches: Vec<u32>,
    pub waits: Vec<Wait>,
}

impl Process {
    pub(super) fn nodes(&self, launches: &Launches) -> impl Iterator<Item = Node> {
        let mut waits = self.waits.iter().peekable();
        let mut launched = 0;
        let mut clock = self.start;
        std::iter::from_fn(move || {
            let from = clock;
            if let Some(&Wait { to, work, call, .. }) = waits.next_if(|wait| wait.launches_before == launched)
            {
                clock = to.max(launches.work[work as usize].end());
                return Some(Node { from, to, action: Action::Wait { work, call } });
            }
            let work = *self.launches.get(launched)?;
            launched += 1;
            clock = from.max(launches.time(work));
            Some(Node { from, to: clock, action: Action::Launch { work } })
        })
    }
}

/// A piece of work, ordered by its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ending {
    end: Ns,
    work: u32,
}

/// Follows one process through its calls.
struct Follower {
    process: Process,
    /// How far its launches and waits reach.
    clock: Ns,
    /// What is launched and not known to be done.
    pending: BinaryHeap<Reverse<Ending>>,
    /// What ended last of the rest.
    done: Option<Ending>,
}

impl Follower {
    fn new(pid: Pid, start: Ns) -> Self {
        let process = Process { pid, start, launches: Vec::new(), waits: Vec::new() };
        Self { process, clock: start, pending: BinaryHeap::new(), done: None }
    }

    /// If another thread goes on at `time`, during the last wait, that wait did not hold the process up.
    fn drop_waits_around(&mut self, time: Ns) {
        let Process { launches, waits, .. } = &mut self.process;
        while self.clock > time
            && let Some(wait) = waits.pop_if(|wait| wait.launches_before == launches.len())
        {
            self.clock = wait.from;
        }
    }

    fn pass(&mut self, time: Ns) {
        while let Some(&Reverse(next)) = self.pending.peek()
            && next.end <= time
        {
            self.pending.pop();
            self.done = self.done.max(Some(next));
        }
    }

    /// A call waits for what had ended when it returned.
    fn wait(&mut self, start: Ns, returned: Ns, call: Waiter) {
        self.pass(returned + CLOCK_SKEW_NS);
        let Some(Ending { end, work }) = self.done else { return };
        self.drop_waits_around(start);
        let launches_before = self.process.launches.len();
        let to = start.max(self.clock);
        self.process.waits.push(Wait { launches_before, from: self.clock, to, returned, work, call });
        self.clock = to.max(end);
    }

    fn launch(&mut self, layer: &Layer, at: u32, time: Ns, is_last_of_call: bool) {
        let work = &layer.events.work[at as usize];
        self.drop_waits_around(time);
        self.process.launches.push(at);
        self.clock = self.clock.max(time);
        self.pending.push(Reverse(Ending { end: work.end(), work: at }));
        self.pass(time);
        let is_pageable = matches!(layer.activity(work.variant), Activity::Copy { pageable: Some(true), .. });
        let may_wait = is_pageable || self.pending.len() >= FULL_QUEUE;
        if is_last_of_call && may_wait && Ns::from(work.call_ns) >= SLOW_CALL_NS {
            self.wait(time, work.call_end(), Waiter::Launch(at));
        }
    }
}

/// Syncs wait for the GPU, and so does freeing memory.
fn waits(call: &HostCall) -> bool {
    call.kind.is_sync() || call.kind == HostCallKind::Free
}

pub fn processes(layer: &Layer, launches: &Launches, order: &[u32]) -> Vec<Process> {
    let mut followers = BTreeMap::<Pid, Follower>::new();
    let mut calls = layer.events.calls.iter().zip(0..).filter(|(call, _)| waits(call)).peekable();
    for (position, &at) in order.iter().enumerate() {
        let time = launches.time(at);
        while let Some((call, call_at)) = calls.next_if(|(call, _)| call.start < time) {
            if let Some(follower) = followers.get_mut(&layer.threads[call.thread].pid) {
                follower.wait(call.start, call.end, Waiter::Sync(call_at));
            }
        }
        let work = &layer.events.work[at as usize];
        let pid = layer.lanes[work.lane].pid;
        let begun = || Follower::new(pid, idle_before_first(layer, work).unwrap_or(time));
        let is_last_of_call = order.get(position + 1).is_none_or(|next| launches.time(*next) > time);
        followers.entry(pid).or_insert_with(begun).launch(layer, at, time, is_last_of_call);
    }
    followers.into_values().map(|follower| follower.process).collect()
}
