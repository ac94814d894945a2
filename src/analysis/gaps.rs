//! A gap is a time in which a device ran nothing, between two pieces of its work. Gaps are found on
//! all work, and filtered afterwards: hiding a kernel does not make the device idle.

pub use super::host_index::HostIndex;
use super::mask::Mask;
use crate::model::*;

/// From the end of a launch call to the start of its work on an idle GPU takes up to about this long.
pub const LAUNCH_LATENCY_NS: Ns = 15_000;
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
        /// Before the first kernel, or while code was being loaded.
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
    pub before: &'a Work,
    pub after: &'a Work,
    pub cause: Cause,
    /// A sync that returned during the gap, before the next launch.
    pub sync: Option<&'a HostCall>,
    /// Of the innermost region that covers most of the gap on the host.
    pub context: ContextId,
}

impl Gap<'_> {
    pub fn duration(&self) -> Ns {
        self.end - self.start
    }

    /// The large pageable copies on either side whose calls cover a part of the gap, with that part.
    pub fn staging(&self, layer: &Layer) -> impl Iterator<Item = (&Work, Ns)> {
        let staged = [self.before, self.after].into_iter().filter(|work| {
            matches!(
                layer.activity(work.variant),
                Activity::Copy { pageable: Some(true), bytes: Some(LARGE_BYTES..), .. }
            )
        });
        staged
            .map(|work| (work, work.call_end().min(self.end) - work.call.max(self.start)))
            .filter(|part| part.1 > 0)
    }
}

fn explain<'a>(
    layer: &Layer,
    gap: &mut Gap<'a>,
    host: &mut HostIndex<'a>,
    is_first_launch: bool,
    any_kernel_ran: bool,
) {
    let (after, start, end) = (gap.after, gap.start, gap.end);
    let overlap = |from: Ns, to: Ns| (to.min(end) - from.max(start)).max(0);
    let is_most = |ns: Ns| 2 * ns > end - start;
    let (mut allocating, mut loading, mut waiting) = (0, 0, 0);
    let is_queued = after.call_end() + LAUNCH_LATENCY_NS <= start || after.shares_call(gap.before);
    if let (Some(thread), false) = (after.thread, is_queued) {
        for call in host.calls(thread, start - CLOCK_SKEW_NS, end) {
            match call.kind {
                HostCallKind::Alloc | HostCallKind::Free => allocating += overlap(call.start, call.end),
                HostCallKind::Load => loading += overlap(call.start, call.end),
                _ if call.end <= after.call && call.start < after.call => {
                    gap.sync = Some(call);
                    waiting += if call.thread == thread { overlap(call.start, call.end) } else { 0 };
                }
                _ => {}
            }
        }
    }
    let in_own_call = overlap(after.call, after.call_end());
    gap.cause = match () {
        _ if !any_kernel_ran => Cause::StartUp,
        _ if after.thread.is_none() && end - start >= LONG_NS => Cause::IdleHost,
        _ if after.thread.is_none() => Cause::Unknown,
        _ if is_queued => Cause::Dependency,
        _ if is_most(loading) || (is_first_launch && is_most(loading + in_own_call)) => Cause::StartUp,
        _ if is_most(allocating) => Cause::Allocation,
        _ if is_most(gap.staging(layer).map(|part| part.1).sum()) => Cause::Staging,
        _ if is_most(overlap(after.call_end(), end)) && end - start >= LONG_NS => Cause::Dependency,
        // This device is idle, so the host waits for another.
        _ if is_most(waiting) && end - start >= LONG_NS && layer.devices.len() > 1 => Cause::Dependency,
        _ if end - start >= LONG_NS && !is_most(in_own_call) => Cause::IdleHost,
        _ if gap.sync.is_some() => Cause::Sync,
        _ => Cause::HostLate,
    };
}

/// Visits the gaps that `mask` selects, in order of their end. A gap belongs to the step of the work
/// after it, and passes `focus` and `ignore` if the work on either side does.
pub fn for_each<'a>(layer: &'a Layer, mask: &Mask, mut visit: impl FnMut(Gap<'a>)) {
    let mut host = HostIndex::new(layer);
    let mut latest: Table<DeviceId, (Option<&Work>, bool)> = layer.devices.map(|_| (None, false));
    let mut launched = layer.kernels.map(|_| false);
    for after in &layer.events.work {
        let device = layer.device_of(after);
        let activity = layer.activity(after.variant);
        let is_first_launch =
            activity.kernel().is_some_and(|kernel| !std::mem::replace(&mut launched[kernel], true));
        let (before, any_kernel_ran) = latest[device];
        let computes = matches!(activity, Activity::Kernel { .. } | Activity::Graph);
        latest[device] =
            (before.filter(|before| before.end() > after.end()).or(Some(after)), any_kernel_ran || computes);

        let Some(before) = before.filter(|before| before.end() < after.start) else { continue };
        let is_selected =
            mask.devices[device] && (mask.variants[before.variant] || mask.variants[after.variant]);
        if !is_selected || (mask.steady && !layer.is_steady(after.step)) {
            continue;
        }
        let mut start = before.end();
        if let (true, Some(steps), Some(step)) =
            (mask.steady && !layer.is_steady(before.step), &layer.derived.steps, after.step)
        {
            start = start.max(steps.list[step].start);
        }
        if start >= after.start {
            continue;
        }
        let context = host.region(after.thread, start, after.start);
        if mask.contexts[context] {
            let mut gap = Gap {
                start,
                end: after.start,
                device,
                before,
                after,
                cause: Cause::Unknown,
                sync: None,
                context,
            };
            explain(layer, &mut gap, &mut host, is_first_launch, any_kernel_ran);
            visit(gap);
        }
    }
}
