//! A gap is a time in which a device ran nothing, before a piece of its work. Gaps are found on
//! all work, and filtered afterwards: hiding a kernel does not make the device idle.

use super::host_index::HostIndex;
use super::mask::Mask;
use super::queue::was_queued;
use super::recorded::{Before, Resumptions, idle_before_first, idle_in_step_from};
use super::whereabouts::Whereabouts;
use crate::model::*;

/// No framework needs this long to issue one launch, so the host was doing something else.
pub const LONG_NS: Ns = 100_000;
/// Even where the host is slow throughout, a gap this long has a cause of its own.
pub const STALL_NS: Ns = 1_000_000;
/// Below this size a copy's time is its latency, which pinning does not change.
pub const LARGE_BYTES: u64 = 256 << 10;
/// Host and device clocks agree to about this.
pub const CLOCK_SKEW_NS: Ns = 2_000;

worded_enum! {
    Cause {
        /// The work was already queued, and waited for another stream or device or for the hardware's launch.
        /// Or the host itself waited for another device.
        Dependency = "dependency",
        /// The host had waited for the GPU, so nothing was queued.
        Sync = "sync",
        /// The host issued the launch only now.
        HostLate = "host late",
        /// The host launched nothing for a long time.
        IdleHost = "idle host",
        Allocation = "allocation",
        /// The driver was moving pageable memory to or from its pinned buffer.
        Staging = "staging",
        /// Before the first kernel, or while code was being compiled or loaded.
        StartUp = "start-up",
        /// The trace lacks the launch call.
        Unknown = "unknown",
    }
}

#[derive(Clone, Copy)]
pub struct Gap<'a> {
    pub start: Ns,
    pub end: Ns,
    pub device: DeviceId,
    /// `None` from the start of a step to the device's first work.
    pub before: Option<&'a Work>,
    pub after: &'a Work,
    /// Its position in the layer's work.
    pub after_at: usize,
    pub cause: Cause,
    /// A sync that returned during the gap, before the next launch.
    pub sync: Option<&'a HostCall>,
    /// The longest call that allocated or freed during it.
    pub allocation: Option<&'a HostCall>,
    /// Of the innermost region that covers most of the gap on the host.
    pub context: ContextId,
}

impl<'a> Gap<'a> {
    pub fn duration(&self) -> Ns {
        self.end - self.start
    }

    pub fn middle(&self) -> Ns {
        self.start + self.duration() / 2
    }

    /// How much of the gap lies in an interval.
    pub fn overlap(&self, start: Ns, end: Ns) -> Ns {
        (end.min(self.end) - start.max(self.start)).max(0)
    }

    /// Whether one call launched the work on both sides, as it does a graph's kernels.
    pub fn is_inside_graph(&self) -> bool {
        self.before.is_some_and(|before| before.shares_call(self.after))
    }

    /// Whether the work after it was queued, and had nothing in its process to wait for. With a card to itself, no
    /// recorded program waited 50 us in this way. A card that two processes shared took 140 us to change over, and gave
    /// each turns of 2 to 3 ms.
    pub fn is_held(&self, layer: &Layer) -> bool {
        /// Work on another GPU that ends in the gap began at most this many pieces before.
        const MOST_BACK: usize = 1024;
        if self.cause != Cause::Dependency || self.duration() < LONG_NS {
            return false;
        }
        let pid = layer.lanes[self.after.lane].pid;
        // Its own device runs nothing, so this is another's.
        let may_be_awaited = |work: &Work| work.end() > self.start && layer.lanes[work.lane].pid == pid;
        !layer.events.work[..self.after_at].iter().rev().take(MOST_BACK).any(may_be_awaited)
    }

    /// The large pageable copies on either side whose calls cover a part of the gap, with that part.
    pub fn staging(&self, layer: &Layer) -> impl Iterator<Item = (&'a Work, Ns)> {
        let is_staged = |work: &&Work| {
            matches!(
                layer.activity(work.variant),
                Activity::Copy { pageable: Some(true), bytes: Some(LARGE_BYTES..), .. }
            )
        };
        let copies = self.before.into_iter().chain([self.after]).filter(is_staged);
        copies.map(|copy| (copy, self.overlap(copy.call, copy.call_end()))).filter(|(_, ns)| *ns > 0)
    }
}

/// The host's time in calls during a gap.
#[derive(Default)]
struct InCalls<'a> {
    allocating_ns: Ns,
    loading_ns: Ns,
    /// In syncs of the thread that launches next.
    waiting_ns: Ns,
    sync: Option<&'a HostCall>,
    allocation: Option<&'a HostCall>,
}

impl<'a> InCalls<'a> {
    fn during(gap: &Gap, thread: ThreadId, host: &mut HostIndex<'a>) -> Self {
        let mut found = Self::default();
        for call in host.calls(thread, gap.start - CLOCK_SKEW_NS, gap.end) {
            let ns = gap.overlap(call.start, call.end);
            match call.kind {
                HostCallKind::Alloc | HostCallKind::Free => {
                    found.allocating_ns += ns;
                    if found.allocation.is_none_or(|longest| gap.overlap(longest.start, longest.end) < ns) {
                        found.allocation = Some(call);
                    }
                }
                HostCallKind::Load => found.loading_ns += ns,
                _ if call.end <= gap.after.call && call.start < gap.after.call => {
                    found.sync = Some(call);
                    found.waiting_ns += if call.thread == thread { ns } else { 0 };
                }
                _ => {}
            }
        }
        found
    }
}

/// What is known of the work after a gap.
struct Circumstances {
    is_starting_up: bool,
    is_first_launch: bool,
}

fn explain<'a>(layer: &Layer, gap: &mut Gap<'a>, host: &mut HostIndex<'a>, circumstances: Circumstances) {
    let after = gap.after;
    let is_queued = gap.before.is_some_and(|before| was_queued(layer, after, before));
    let calls = match after.thread {
        Some(thread) if !is_queued => InCalls::during(gap, thread, host),
        _ => InCalls::default(),
    };
    let is_long = gap.duration() >= LONG_NS;
    let is_most = |ns: Ns| 2 * ns > gap.duration();
    let in_own_call_ns = gap.overlap(after.call, after.call_end());
    let loading_ns = calls.loading_ns + if circumstances.is_first_launch { in_own_call_ns } else { 0 };
    let cause = match () {
        _ if circumstances.is_starting_up => Cause::StartUp,
        _ if after.thread.is_none() && is_long => Cause::IdleHost,
        _ if after.thread.is_none() => Cause::Unknown,
        _ if is_most(loading_ns) => Cause::StartUp,
        _ if is_most(calls.allocating_ns) => Cause::Allocation,
        _ if is_most(gap.staging(layer).map(|(_, ns)| ns).sum()) => Cause::Staging,
        _ if is_queued => Cause::Dependency,
        _ if is_long && is_most(gap.overlap(after.call_end(), gap.end)) => Cause::Dependency,
        // This device is idle, so the host waits for another.
        _ if is_long && is_most(calls.waiting_ns) && layer.devices.len() > 1 => Cause::Dependency,
        _ if is_long && !is_most(in_own_call_ns) => Cause::IdleHost,
        _ if calls.sync.is_some() => Cause::Sync,
        _ => Cause::HostLate,
    };
    gap.cause = cause;
    gap.sync = calls.sync;
    gap.allocation = calls.allocation;
}

/// What a device has run so far.
#[derive(Clone, Copy, Default)]
struct Past<'a> {
    /// The work that ends last.
    latest: Option<&'a Work>,
    has_computed: bool,
}

/// Where the selected part of the gap before `after` begins.
fn selected_from(
    layer: &Layer,
    mask: &Mask,
    before: Option<&Work>,
    after: &Work,
    opens_stream: bool,
) -> Option<Ns> {
    if !mask.selects_steps() {
        return Some(before?.end());
    }
    let step = &layer.derived.segments.list[after.segment?];
    if !mask.admits(Some(step.standing())) {
        return None;
    }
    let Some(work) = before else { return idle_before_first(layer, after) };
    let before = Before { work, is_selected: mask.admits_segment(layer, work.segment) };
    Some(idle_in_step_from(step, before, after, opens_stream))
}

fn is_one_off(layer: &Layer, gap: &Gap) -> bool {
    let segments = &layer.derived.segments;
    let around = || segments.at(layer.lanes[gap.after.lane].pid, gap.middle());
    gap.duration() >= LONG_NS && around().is_some_and(|id| segments.list[id].state == State::OneOff)
}

/// Visits the gaps that `mask` selects, in order of their end. A gap belongs to the step of the work
/// after it, and passes `focus` and `ignore` if the work on either side does.
pub fn for_each<'a>(layer: &'a Layer, mask: &Mask, visit: &mut dyn FnMut(Gap<'a>)) {
    let mut host = HostIndex::new(layer);
    let whereabouts = mask.selects_code.then(|| Whereabouts::new(layer));
    let resumptions = Resumptions::of(layer);
    let mut pasts = layer.devices.map(|_| Past::default());
    let mut launched = layer.kernels.map(|_| false);
    let mut opened = layer.lanes.map(|_| false);
    for (after_at, after) in layer.events.work.iter().enumerate() {
        let device = layer.device_of(after);
        let activity = layer.activity(after.variant);
        let is_first_launch =
            activity.kernel().is_some_and(|kernel| !std::mem::replace(&mut launched[kernel], true));
        let opens_stream = !std::mem::replace(&mut opened[after.lane], true);
        let Past { latest: before, has_computed } = pasts[device];
        if before.is_none_or(|before| before.end() <= after.end()) {
            pasts[device].latest = Some(after);
        }
        pasts[device].has_computed |= !activity.moves_data();

        let passes =
            mask.variants[after.variant] || before.is_some_and(|before| mask.variants[before.variant]);
        if !mask.devices[device] || !passes || before.is_some_and(|before| before.end() >= after.start) {
            continue;
        }
        let Some(start) = selected_from(layer, mask, before, after, opens_stream) else { continue };
        let start = resumptions.idle_from(start, after);
        if start >= after.start {
            continue;
        }
        let context = host.region(after.thread, start, after.start);
        let place = match (&whereabouts, after.thread) {
            (None, _) => context,
            (Some(known), Some(thread)) if after.start - start >= LONG_NS => {
                known.at(thread, start.midpoint(after.start)).unwrap_or(context)
            }
            (Some(_), _) => after.context,
        };
        if mask.contexts[place] {
            let mut gap = Gap {
                start,
                end: after.start,
                device,
                before,
                after,
                after_at,
                cause: Cause::Unknown,
                sync: None,
                allocation: None,
                context,
            };
            let is_starting_up = !mask.steady && (!has_computed || is_one_off(layer, &gap));
            explain(layer, &mut gap, &mut host, Circumstances { is_starting_up, is_first_launch });
            visit(gap);
        }
    }
}
