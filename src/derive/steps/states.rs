//! Measures the segments, and tells warm-up and one-off steps from steady ones. Each step is held
//! against those of its own kind and process.

use super::between;
use crate::model::*;
use crate::stats::median;
use rustc_hash::{FxHashMap, FxHashSet};

/// Host time varies by half between healthy steps; compiling and allocating cost much more.
const WALL_FACTOR: f64 = 1.5;
/// GPU time of healthy steps stays within a few percent, or within their own spread.
const GPU_SHARE: f64 = 0.03;
const SPREADS: f64 = 4.0;
/// An early step this many times as long as the usual one is still warm-up, even if one before it looked settled.
const LATE_WARM_UP_FACTOR: f64 = 10.0;
/// A step that brings new code compiles if the host takes this many times the usual step over it. On an
/// H100, torch.compile took 1,300 times a step, and cuDNN's plan for one more length 4 times a decode.
const COMPILING_FACTOR: f64 = 8.0;
/// It autotunes if it has this many times the launches and the GPU time.
const AUTOTUNING_FACTOR: f64 = 3.0;

/// Among fewer steps, the later half is too small to say what is usual.
const FEW_STEPS: usize = 8;

/// A step, with what tells its state.
#[derive(Clone, Copy)]
struct Step {
    id: SegmentId,
    segment: Segment,
    /// The host's time in syncs, which says more of the steps before than of this one.
    blocked_ns: Ns,
    loads_code: bool,
    /// Whether it runs a kernel for the first time.
    has_new_kernel: bool,
    /// Its time in stretches that are marked as a compiler's.
    compiling_ns: Ns,
}

impl Step {
    fn host_ns(&self) -> f64 {
        (self.segment.wall_ns() - self.blocked_ns) as f64
    }

    fn gpu_ns(&self) -> f64 {
        self.segment.gpu_ns as f64
    }

    fn launches(&self) -> f64 {
        self.segment.launches.into()
    }
}

/// How long a device has been busy with a segment's work.
#[derive(Default)]
struct Busy {
    until: Option<Ns>,
    total_ns: Ns,
}

/// The work must have its segments.
fn measure(layer: &Layer) -> Table<SegmentId, Step> {
    let segments = &layer.derived.segments;
    let blank = |(id, segment): (SegmentId, &Segment)| Step {
        id,
        segment: *segment,
        blocked_ns: 0,
        loads_code: false,
        has_new_kernel: false,
        compiling_ns: 0,
    };
    let mut steps: Table<SegmentId, Step> = segments.list.iter().map(blank).collect();
    let mut busy: FxHashMap<(SegmentId, DeviceId), Busy> = FxHashMap::default();
    let mut last_process = layer.kernels.map(|_| None);
    let mut known = FxHashSet::default();
    for work in &layer.events.work {
        let lane = &layer.lanes[work.lane];
        let kernel = layer.activity(work.variant).kernel();
        let is_new = kernel.is_some_and(|kernel| {
            last_process[kernel].replace(lane.pid) != Some(lane.pid) && known.insert((kernel, lane.pid))
        });
        let Some(id) = work.segment else { continue };
        let busy = busy.entry((id, lane.device)).or_default();
        busy.total_ns += (work.end() - work.start.max(busy.until.unwrap_or(work.start))).max(0);
        busy.until = busy.until.max(Some(work.end()));
        let step = &mut steps[id];
        step.segment.gpu_ns = step.segment.gpu_ns.max(busy.total_ns);
        step.segment.launches += u32::from(kernel.is_some());
        step.has_new_kernel |= is_new;
    }
    for call in &layer.events.calls {
        let Some(id) = layer.segment_at(call.thread, call.start) else { continue };
        steps[id].loads_code |= call.kind == HostCallKind::Load;
        if call.kind.is_sync() {
            steps[id].segment.syncs += 1;
            steps[id].blocked_ns = steps[id].blocked_ns.saturating_add(call.end - call.start);
        }
    }
    for stretch in between::compiling(layer) {
        for step in &mut steps.rows_mut()[between::overlapping(segments.list.rows(), &stretch)] {
            let shared_ns = step.segment.end.min(stretch.end) - step.segment.start.max(stretch.start);
            step.compiling_ns = step.compiling_ns.saturating_add(shared_ns);
        }
    }
    steps
}

/// The medians of the later half of some steps or, of a few, of all but the first.
struct Usual {
    /// The longer of its time on the host and on the GPU.
    pace_ns: f64,
    gpu_ns: f64,
    gpu_spread_ns: f64,
    launches: f64,
    has_fixed_launches: bool,
}

impl Usual {
    fn of(steps: &[Step]) -> Self {
        let early = if steps.len() < FEW_STEPS { usize::from(steps.len() > 1) } else { steps.len() / 2 };
        let later = &steps[early..];
        let usual = |value: &dyn Fn(&Step) -> f64| median(later.iter().map(value)).unwrap_or(0.0);
        let gpu_ns = usual(&Step::gpu_ns);
        let launches = usual(&Step::launches);
        Self {
            pace_ns: usual(&|step| step.segment.wall_ns() as f64).max(gpu_ns),
            gpu_ns,
            gpu_spread_ns: usual(&|step| (step.gpu_ns() - gpu_ns).abs()),
            launches,
            has_fixed_launches: 2 * later.iter().filter(|step| step.launches() == launches).count()
                > later.len(),
        }
    }

    fn is_one_off(&self, step: &Step) -> bool {
        let compiles = step.host_ns() - step.gpu_ns() >= COMPILING_FACTOR * self.pace_ns;
        let autotunes = step.launches() >= AUTOTUNING_FACTOR * self.launches
            && step.gpu_ns() >= AUTOTUNING_FACTOR * self.gpu_ns;
        (step.loads_code || step.has_new_kernel) && (compiles || autotunes)
            || 2 * step.compiling_ns > step.segment.wall_ns()
    }

    /// A later step that brings nothing new may do less than usual, as it does for a shorter input.
    fn is_settled(&self, step: &Step, is_first: bool) -> bool {
        let excess_ns = step.gpu_ns() - self.gpu_ns;
        let room_ns = (GPU_SHARE * self.gpu_ns).max(SPREADS * self.gpu_spread_ns);
        let is_alike =
            excess_ns.abs() <= room_ns && (!self.has_fixed_launches || step.launches() == self.launches);
        let is_smaller = !is_first && !step.has_new_kernel && excess_ns <= room_ns;
        step.host_ns() <= WALL_FACTOR * self.pace_ns.max(step.gpu_ns()) && (is_alike || is_smaller)
    }

    /// How many of the steps are warm-up: those before the first that looks like the later ones.
    fn warm_up(&self, steps: &[Step]) -> usize {
        // Stalls that go on after the first quarter belong to the program.
        let is_stalled = |step: &Step| step.host_ns() > LATE_WARM_UP_FACTOR * self.pace_ns;
        let last_stall = steps.iter().rposition(is_stalled).filter(|at| *at < steps.len() / 4);
        let settled =
            (last_stall.unwrap_or(0)..steps.len()).find(|at| self.is_settled(&steps[*at], *at == 0));
        settled.unwrap_or(steps.len()).min(steps.len() / 2)
    }

    /// A recording that stops in mid-step leaves a last step with a part of the launches.
    fn is_cut(&self, steps: &[Step]) -> bool {
        let [.., before, last] = steps else { return false };
        let most = median(steps.iter().map(Step::launches)).unwrap_or(0.0);
        let were_fixed = self.has_fixed_launches && before.launches() == self.launches;
        last.launches() < before.launches() && (were_fixed || last.launches() < most / 2.0)
    }
}

/// `steps` are of one kind and process. `is_last` says that no other step follows them.
fn mark(steps: &mut [Step], skip: Option<usize>, is_last: bool) {
    let usual = Usual::of(steps);
    let whole = steps.len() - usize::from(is_last && usual.is_cut(steps));
    let warm_up = skip.unwrap_or_else(|| usual.warm_up(steps).min(whole - 1));
    // What most steps do is the program's steady state, however wasteful.
    let later = &steps[warm_up.min(whole)..whole];
    let are_one_offs_rare = 2 * later.iter().filter(|step| usual.is_one_off(step)).count() < later.len();
    for (at, step) in steps.iter_mut().enumerate() {
        step.segment.state = if at >= whole {
            State::NotRecorded
        } else if usual.is_one_off(step) && (are_one_offs_rare || at < warm_up) {
            State::OneOff
        } else if at < warm_up {
            State::WarmUp
        } else {
            State::Steady
        };
    }
}

/// Puts the kinds in order of their GPU time, and drops those that no step has.
fn rank_kinds(segments: &mut Segments) {
    let mut gpu_ns = segments.kinds.map(|_| None::<Ns>);
    for (_, step) in segments.steps() {
        if let Some(kind) = step.kind {
            *gpu_ns[kind].get_or_insert(0) += if step.state == State::OneOff { 0 } else { step.gpu_ns };
        }
    }
    let mut order: Vec<KindId> = gpu_ns.iter().filter(|(_, ns)| ns.is_some()).map(|(id, _)| id).collect();
    order.sort_by_key(|id| std::cmp::Reverse(gpu_ns[*id]));
    let mut new_ids = segments.kinds.map(|_| None);
    let mut kinds = Table::default();
    for id in order {
        new_ids[id] = Some(kinds.push(segments.kinds[id].clone()));
    }
    segments.kinds = kinds;
    for segment in segments.list.rows_mut() {
        segment.kind = segment.kind.and_then(|kind| new_ids[kind]);
    }
}

fn mark_all(segments: &mut Segments, measured: &Table<SegmentId, Step>, skip: Option<usize>) {
    let main_kind = segments.main_kind();
    for process in measured.rows().chunk_by(|a, b| a.segment.pid == b.segment.pid) {
        let mut steps = process.to_vec();
        for step in &mut steps {
            step.segment.kind = segments.list[step.id].kind;
        }
        steps.retain(|step| step.segment.kind.is_some() && step.segment.state != State::NotRecorded);
        let last_kind = steps.last().map(|step| step.segment.kind);
        steps.sort_by_key(|step| step.segment.kind);
        for alike in steps.chunk_by_mut(|a, b| a.segment.kind == b.segment.kind) {
            let kind = alike[0].segment.kind;
            mark(alike, if kind == main_kind { skip } else { None }, last_kind == Some(kind));
        }
        for step in steps {
            segments.list[step.id] = step.segment;
        }
    }
}

/// `skip` overrides how many steps of the main kind are warm-up.
pub fn settle(layer: &mut Layer, skip: Option<usize>) {
    let measured = measure(layer);
    let segments = &mut layer.derived.segments;
    segments.list = measured.map(|step| step.segment);
    mark_all(segments, &measured, None);
    rank_kinds(segments);
    if skip.is_some() {
        mark_all(segments, &measured, skip);
    }
}
