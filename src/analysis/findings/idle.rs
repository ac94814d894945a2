//! Findings about idle time: `frequent_sync`, `alloc_churn`, `launch_bound` and `idle_gap`.
//! Each gap goes to the most specific of them that applies to its region.

use super::place::{Place, Regions};
use super::{Case, Code, Finding};
use crate::analysis::gaps::{Cause, Gap, LARGE_BYTES, LONG_NS, STALL_NS};
use crate::model::*;
use crate::units;

/// A step commonly waits once for its input and once for its result.
const FREQUENT_PER_STEP: f64 = 4.0;
/// Fewer of anything than this, in the whole run, is no pattern.
const MANY: u64 = 10;
/// With no more launches than this between two syncs, the queue never fills again.
const LAUNCHES_PER_ROUND_TRIP: u32 = 4;
/// Queued kernels follow each other within this; a longer wait is for something else.
const HANDOVER_NS: Ns = 10_000;
/// Launch overhead limits a region when its short gaps are this share of its time.
const LAUNCH_BOUND_PCT: f64 = 20.0;
/// Among this many launches for each of them, pauses that recur within a step are the framework's own work.
const LAUNCHES_PER_PAUSE: u64 = 4;
/// A gap that hardly recurs in steady steps is the machine's noise, unless it is this share of all time.
const ONE_OFF_PCT: f64 = 25.0;

#[derive(Clone, Copy)]
struct Sum<'a> {
    count: u64,
    ns: Ns,
    place: Place<'a>,
}

impl Sum<'_> {
    fn add(&mut self, gap: &Gap, context: ContextId) {
        (self.count, self.ns) = (self.count + 1, self.ns + gap.duration());
        self.place.offer(gap.duration(), context, Some((gap.start, gap.end)));
    }

    fn absorb(&mut self, other: &Self) {
        (self.count, self.ns) = (self.count + other.count, self.ns + other.ns);
        if let Some((start, end)) = other.place.at_ns {
            self.place.offer(end - start, other.place.context, other.place.at_ns);
        }
    }
}

/// The gaps of one region, by what could claim them.
#[derive(Clone, Copy)]
struct Gaps<'a> {
    /// Short gaps after a sync, and long ones.
    after_sync: [Sum<'a>; 2],
    /// The part of `short` that lies between two syncs in close succession.
    between_syncs_ns: Ns,
    allocating: Sum<'a>,
    short: Sum<'a>,
    long: Sum<'a>,
    stalls: Sum<'a>,
    /// The part of `stalls` that ends with a large copy to the GPU.
    before_upload_ns: Ns,
}

pub struct Idle<'a> {
    layer: &'a Layer,
    /// Per region, the gaps that belong to `pageable_copy`.
    pub(super) staging_ns: Vec<Ns>,
    regions: Regions<'a>,
    gaps: Vec<Gaps<'a>>,
    /// Per device, since its last sync: the region of that sync, the short gaps there, and their time.
    since_sync: Table<DeviceId, Option<(usize, u32, Ns)>>,
}

impl<'a> Idle<'a> {
    pub fn new(layer: &'a Layer) -> Self {
        let regions = Regions::new(layer);
        let blank = |name: &Option<&'a str>| {
            let sum = Sum { count: 0, ns: 0, place: Place::new(*name) };
            Gaps {
                after_sync: [sum; 2],
                between_syncs_ns: 0,
                allocating: sum,
                short: sum,
                long: sum,
                stalls: sum,
                before_upload_ns: 0,
            }
        };
        Self {
            layer,
            staging_ns: vec![0; regions.names.len()],
            gaps: regions.names.iter().map(blank).collect(),
            regions,
            since_sync: layer.devices.map(|_| None),
        }
    }

    pub fn add(&mut self, gap: &Gap) {
        let (region, ns) = (self.regions.of[gap.context], gap.duration());
        let since_sync = &mut self.since_sync[gap.device];
        match (gap.cause, gap.sync) {
            (Cause::Allocation, _) => self.gaps[region].allocating.add(gap, gap.context),
            (Cause::Staging, _) => {
                let copy = gap.staging(self.layer).max_by_key(|part| part.1);
                self.staging_ns[copy.map_or(region, |(copy, _)| self.regions.of[copy.context])] += ns;
            }
            (Cause::Dependency, _) if ns > HANDOVER_NS || gap.after.shares_call(gap.before) => {}
            _ if ns >= STALL_NS => {
                self.gaps[region].stalls.add(gap, gap.context);
                if let Activity::Copy { kind: CopyKind::HostToDevice, bytes: Some(LARGE_BYTES..), .. } =
                    self.layer.activity(gap.after.variant)
                {
                    self.gaps[region].before_upload_ns += ns;
                }
            }
            (_, Some(sync)) if ns < LONG_NS || self.regions.of[sync.context] == region => {
                let region = self.regions.of[sync.context];
                self.gaps[region].after_sync[usize::from(ns >= LONG_NS)].add(gap, sync.context);
                if let Some((_, _, ns)) =
                    since_sync.filter(|since| since.0 == region && since.1 <= LAUNCHES_PER_ROUND_TRIP)
                {
                    self.gaps[region].between_syncs_ns += ns;
                }
                *since_sync = Some((region, 0, 0));
            }
            _ if ns >= LONG_NS => self.gaps[region].long.add(gap, gap.context),
            _ => {
                self.gaps[region].short.add(gap, gap.context);
                *since_sync = since_sync
                    .filter(|since| since.0 == region)
                    .map(|since| (region, since.1 + 1, since.2 + ns));
            }
        }
    }

    pub(super) fn findings(self, case: &Case) -> Vec<Finding> {
        let mut activity = vec![Activities::default(); self.gaps.len()];
        let mut all_work = 0;
        for tally in case.mask.tallies(case.layer) {
            let own = &mut activity[self.regions.of[tally.context]];
            (own.work, own.busy_ns, all_work) =
                (own.work + tally.count, own.busy_ns + tally.total_ns, all_work + tally.count);
            if let Activity::Copy { kind: CopyKind::DeviceToHost, bytes: Some(..=16), .. } =
                case.layer.activity(tally.variant)
            {
                own.scalar_reads += tally.count;
            }
        }
        for call in case.mask.calls(case.layer) {
            let own = &mut activity[self.regions.of[call.context]];
            own.syncs += u64::from(call.kind.is_sync());
            own.frees += u64::from(call.kind == HostCallKind::Free);
        }
        let mut findings = Vec::new();
        for (mut gaps, own) in self.gaps.into_iter().zip(activity) {
            findings.extend(frequent_sync(case, &mut gaps, &own, all_work));
            findings.extend(alloc_churn(case, &mut gaps, &own));
            findings.extend(launch_bound(case, &mut gaps, &own));
            findings.extend(idle_gap(case, gaps, &own, all_work));
        }
        findings
    }
}

/// What a region did, apart from its gaps.
#[derive(Clone, Default)]
struct Activities {
    work: u64,
    busy_ns: Ns,
    syncs: u64,
    scalar_reads: u64,
    frees: u64,
}

fn frequent_sync(case: &Case, gaps: &mut Gaps, own: &Activities, all_work: u64) -> Option<Finding> {
    let [mut sum, long] = gaps.after_sync;
    let is_dense = match case.judged.per_step {
        true => {
            own.syncs as f64 >= FREQUENT_PER_STEP * case.judged.units
                || (own.syncs >= MANY && 3 * own.syncs >= all_work)
        }
        false => own.syncs >= MANY,
    };
    if !is_dense || sum.count + long.count == 0 {
        gaps.long.absorb(&long);
        return None;
    }
    sum.absorb(&long);
    gaps.short.ns -= gaps.between_syncs_ns;
    let (idle_ns, subject) = (sum.ns + gaps.between_syncs_ns, sum.place.subject());
    let (message, fix) = match 2 * own.scalar_reads >= own.syncs {
        true => (
            format!("{subject} reads back {}, one at a time", case.count(own.scalar_reads, "scalar")),
            "This is the shape of .item() in a loop. Keep the values on the GPU and read them once.",
        ),
        false => (
            format!("{subject} waits for the GPU in {}", case.count(own.syncs, "sync")),
            "Queue the work and wait once at the end. A stream keeps its launches in order without a sync.",
        ),
    };
    let each = units::time(idle_ns / own.syncs as Ns);
    let evidence = format!(
        "Each sync empties the queue, and the GPU then idles for {each}: {} in all.",
        case.time(idle_ns)
    );
    Some(case.finding(Code::FrequentSync, &sum.place, idle_ns, [message, evidence, fix.to_owned()]))
}

fn alloc_churn(case: &Case, gaps: &mut Gaps, own: &Activities) -> Option<Finding> {
    let sum = gaps.allocating;
    let in_every_step = case.judged.per_step && own.frees >= 2 && own.frees as f64 >= case.judged.units / 2.0;
    if own.frees < MANY && !in_every_step {
        return None;
    }
    let message = format!("{} allocates and frees {}", sum.place.subject(), case.count(own.frees, "block"));
    let evidence = format!("The GPU idles for {} while the host is in those calls.", case.time(sum.ns));
    let fix = "Allocate once and reuse the buffer, or keep it in a pool (cudaMallocAsync with a release threshold).".to_owned();
    Some(case.finding(Code::AllocChurn, &sum.place, sum.ns, [message, evidence, fix]))
}

fn launch_bound(case: &Case, gaps: &mut Gaps, own: &Activities) -> Option<Finding> {
    let mut sum = gaps.short;
    let is_starved = sum.count >= 2 * MANY && units::share(sum.ns, sum.ns + own.busy_ns) >= LAUNCH_BOUND_PCT;
    let fewest_pauses = if case.judged.per_step { 1.5 * case.judged.units } else { MANY as f64 };
    let stutters =
        gaps.long.count as f64 >= fewest_pauses && own.work >= LAUNCHES_PER_PAUSE * gaps.long.count;
    if own.work < 2 * MANY || !(is_starved || stutters) {
        return None;
    }
    sum.absorb(&gaps.long);
    (gaps.long.count, gaps.long.ns) = (0, 0);
    let message = format!("{} is bound by launch overhead", sum.place.subject());
    let evidence = format!(
        "{} of {} on average, with {} of waiting for each.",
        case.count(own.work, "launch"),
        units::time(own.busy_ns / own.work as Ns),
        units::time(sum.ns / own.work as Ns)
    );
    let fix = "Replay it as a CUDA graph (torch.compile(mode=\"reduce-overhead\")), fuse kernels, or give each more work.";
    Some(case.finding(Code::LaunchBound, &sum.place, sum.ns, [message, evidence, fix.to_owned()]))
}

fn idle_gap(case: &Case, gaps: Gaps, own: &Activities, all_work: u64) -> Option<Finding> {
    let mut sum = gaps.stalls;
    if gaps.long.count > 0 {
        sum.absorb(&gaps.long);
    }
    let (start, end) = sum.place.at_ns?;
    let recurs = sum.count as f64 >= (case.judged.units / 5.0).max(case.judged.units.min(2.0));
    if case.judged.per_step
        && !recurs
        && units::share(case.judged.mean(sum.ns), case.judged.total_ns()) < ONE_OFF_PCT
    {
        return None;
    }
    let place = match sum.place.region {
        None if case.judged.per_step && 2 * own.work < all_work => " outside all regions".to_owned(),
        _ => sum.place.suffix(),
    };
    let is_input = case.judged.per_step && recurs && 2 * gaps.before_upload_ns > sum.ns;
    let message =
        format!("the GPU waits for {}{place}", if is_input { "its next input" } else { "the host" });
    let evidence = match sum.count {
        1 => format!("Nothing is launched for {}.", units::time(end - start)),
        count => format!(
            "{} with nothing launched; the longest lasts {}.",
            case.count(count, "pause"),
            units::time(end - start)
        ),
    };
    let fix = match own.work >= MANY * sum.count {
        _ if is_input => {
            "The pauses end with an upload. Prepare that data ahead of time or in parallel (in a DataLoader, more num_workers)."
        }
        true => "Something holds the host up between launches. `dbg gpu gaps` names the work on each side.",
        false => {
            "See what the host does there (loading data, I/O, Python), and do it ahead of time or on another thread."
        }
    };
    Some(case.finding(Code::IdleGap, &sum.place, sum.ns, [message, evidence, fix.to_owned()]))
}
