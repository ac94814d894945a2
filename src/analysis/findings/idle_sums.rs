//! Sorts the gaps by the finding that could claim them: first by what the host did, and else by their region.

use super::finding::Case;
use super::patterns::{Pattern, Patterns};
use super::place::{Place, Regions};
use super::sync_reasons::{Reason, Reasons};
use crate::analysis::gaps::{Cause, Gap, LARGE_BYTES, LONG_NS, STALL_NS};
use crate::analysis::idle_places::{Doing, Idle as Part, IdlePlaces};
use crate::analysis::replay::Edit;
use crate::model::*;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// With no more launches than this between two syncs, the queue never fills again.
const LAUNCHES_PER_ROUND_TRIP: u32 = 4;
/// Queued kernels follow each other within this; a longer wait is for something else.
const HANDOVER_NS: Ns = 10_000;
/// cuDNN takes 40 ms or more over a plan for attention. A shorter stall needs shapes that are new.
const PLANNING_NS: Ns = 10_000_000;
/// A library may clear its workspace and prepare its input before the kernel that it planned.
const LAUNCHES_PER_PLAN: usize = 4;

#[derive(Clone)]
pub struct Sum<'a> {
    pub count: u64,
    pub ns: Ns,
    pub place: Place<'a>,
    /// Takes its long gaps away, with what the host did in them.
    pub edit: Edit,
}

impl<'a> Sum<'a> {
    fn none(region: Option<&'a str>) -> Self {
        Self { count: 0, ns: 0, place: Place::new(region), edit: Edit::default() }
    }

    fn add(&mut self, layer: &Layer, gap: &Gap, parts: &[Part]) {
        self.count += 1;
        self.ns += gap.duration();
        self.place.mark(gap.duration(), Some((gap.start, gap.end)));
        parts.iter().for_each(|part| self.place.weigh(part.context, part.ns));
        if gap.cause == Cause::Dependency && gap.duration() >= LONG_NS {
            self.edit.make_prompt(gap.after_at, gap.duration());
        } else if gap.duration() >= LONG_NS {
            // The host began before the GPU ran dry, unless it waited for the result that it now reads.
            let is_read = matches!(
                layer.activity(gap.after.variant),
                Activity::Copy { kind: CopyKind::DeviceToHost, .. }
            );
            let start = match gap.before {
                Some(before) if !is_read => before.call_end().min(gap.start),
                _ => gap.start,
            };
            self.edit.cut(layer.lanes[gap.after.lane].pid, start, gap.after.call_end());
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        self.ns += other.ns;
        self.place.absorb(&other.place);
        self.edit.extend(&other.edit);
    }

    /// Whether it comes in a fifth of the steps, and more than once.
    pub fn recurs(&self, case: &Case) -> bool {
        self.count as f64 >= (case.judged.units / 5.0).max(case.judged.units.min(2.0))
    }
}

/// The gaps of one region.
#[derive(Clone)]
pub struct Gaps<'a> {
    /// Those after a sync.
    pub by_reason: BTreeMap<Reason, Sum<'a>>,
    /// The long ones among those.
    pub long_after_sync: Sum<'a>,
    /// The part of `short` that lies between two syncs in close succession.
    pub between_syncs_ns: Ns,
    pub allocating: Sum<'a>,
    pub short: Sum<'a>,
    pub long: Sum<'a>,
    pub stalls: Sum<'a>,
    /// The part of `stalls` that ends with a large copy to the GPU.
    pub before_upload_ns: Ns,
    /// The part of `stalls` in which the host was asleep.
    pub blocked_ns: Ns,
    /// These belong to `pageable_copy`.
    staging_ns: Ns,
}

impl<'a> Gaps<'a> {
    fn none(region: Option<&'a str>) -> Self {
        Self {
            by_reason: BTreeMap::new(),
            long_after_sync: Sum::none(region),
            between_syncs_ns: 0,
            allocating: Sum::none(region),
            short: Sum::none(region),
            long: Sum::none(region),
            stalls: Sum::none(region),
            before_upload_ns: 0,
            blocked_ns: 0,
            staging_ns: 0,
        }
    }

    pub fn after_syncs_ns(&self) -> Ns {
        self.by_reason.values().map(|sum| sum.ns).sum()
    }
}

/// A device's short gaps since its last sync, while they stay in that sync's region.
#[derive(Clone, Copy)]
struct SinceSync {
    region: usize,
    count: u32,
    ns: Ns,
}

pub struct Idle<'a> {
    layer: &'a Layer,
    places: IdlePlaces<'a>,
    pub(super) patterns: &'a Patterns,
    pub(super) regions: Regions<'a>,
    /// By region.
    pub(super) gaps: Vec<Gaps<'a>>,
    pub(super) collecting: Sum<'a>,
    pub(super) planning: Sum<'a>,
    /// What the last of those plans was for.
    pub(super) planned: Option<&'a Kernel>,
    pub(super) at_breaks: Sum<'a>,
    /// The contexts that write or read checkpoints, if any do, and the gaps in those.
    pub(super) checkpoints: Option<Table<ContextId, bool>>,
    pub(super) saving: Sum<'a>,
    /// Before work that was queued and waited for nothing that the trace shows.
    pub(super) held: Sum<'a>,
    /// Between the launches of loops over tensors.
    pub(super) in_loops_ns: Ns,
    reasons: Reasons,
    is_break: Table<LabelId, bool>,
    /// For each operator with its shapes, the position of its first work.
    first_work: Table<LabelId, Option<usize>>,
    since_sync: Table<DeviceId, Option<SinceSync>>,
    parts: Vec<Part<'a>>,
}

/// Which contexts write or read a checkpoint. `None` if none does.
fn checkpoint_contexts(layer: &Layer) -> Option<Table<ContextId, bool>> {
    const WRITERS: [&str; 3] = ["torch/serialization.py", "safetensors/", "torch/distributed/checkpoint/"];
    let writes = |label: &Label| {
        label.kind == RangeKind::Frame && WRITERS.iter().any(|file| label.name.contains(file))
    };
    let labels = layer.labels.map(writes);
    labels.rows().contains(&true).then(|| layer.derived.contexts.within(&labels))
}

fn is_most(gap: &Gap, parts: &[Part], accepts: impl Fn(&Part) -> bool) -> bool {
    2 * parts.iter().filter(|part| accepts(part)).map(|part| part.ns).sum::<Ns>() > gap.duration()
}

impl<'a> Idle<'a> {
    pub fn new(layer: &'a Layer, patterns: &'a Patterns) -> Self {
        let regions = Regions::new(layer);
        let same_lines = layer.same_lines();
        let breaks = layer.events.pauses.iter().filter(|pause| pause.kind == PauseKind::GraphBreak);
        let breaks: FxHashSet<LabelId> = breaks
            .filter_map(|pause| Some(same_lines[layer.derived.contexts[pause.context].source()?]))
            .collect();
        let mut first_work = layer.labels.map(|_| None);
        for (at, work) in layer.events.work.iter().enumerate() {
            if let Some(operator) = layer.derived.contexts[work.context].operator {
                first_work[operator].get_or_insert(at);
            }
        }
        Self {
            layer,
            places: IdlePlaces::new(layer),
            patterns,
            gaps: regions.names.iter().map(|name| Gaps::none(*name)).collect(),
            regions,
            collecting: Sum::none(None),
            planning: Sum::none(None),
            planned: None,
            at_breaks: Sum::none(None),
            checkpoints: checkpoint_contexts(layer),
            saving: Sum::none(None),
            held: Sum::none(None),
            in_loops_ns: 0,
            reasons: Reasons::new(layer),
            is_break: same_lines.map(|line| breaks.contains(line)),
            first_work,
            since_sync: layer.devices.map(|_| None),
            parts: Vec::new(),
        }
    }

    /// By region.
    pub(super) fn staging_ns(&self) -> Vec<Ns> {
        self.gaps.iter().map(|gaps| gaps.staging_ns).collect()
    }

    pub fn add(&mut self, gap: &Gap) {
        let mut parts = std::mem::take(&mut self.parts);
        parts.clear();
        self.places.share_out(gap, &mut |part| parts.push(part));
        if !self.add_by_cause(gap, &parts) {
            self.add_by_region(gap, &parts);
        }
        self.parts = parts;
    }

    /// Returns whether the gap has one of the causes that do not depend on its region.
    fn add_by_cause(&mut self, gap: &Gap, parts: &[Part]) -> bool {
        let layer = self.layer;
        let is_doing = |doing| is_most(gap, parts, |part| part.doing == doing);
        let line_of = |part: &Part| layer.derived.contexts[part.context].source();
        let is_saving = |inside: &Table<ContextId, bool>| is_most(gap, parts, |part| inside[part.context]);
        if is_doing(Doing::Profiler) || is_doing(Doing::Compiling) {
            // The first is not the program's, and the second is a one-off or a recompilation.
        } else if gap.is_held(layer) {
            self.held.add(layer, gap, parts);
        } else if is_doing(Doing::GarbageCollection) {
            self.collecting.add(layer, gap, parts);
        } else if self.checkpoints.as_ref().is_some_and(is_saving) {
            self.saving.add(layer, gap, parts);
        } else if let Some(kernel) = self.planned_in(gap, parts) {
            self.planning.add(layer, gap, parts);
            self.planned = Some(kernel);
        } else if is_most(gap, parts, |part| line_of(part).is_some_and(|line| self.is_break[line])) {
            self.at_breaks.add(layer, gap, parts);
        } else if gap.duration() < STALL_NS && self.patterns.of[gap.after_at] == Some(Pattern::TensorLoop) {
            self.in_loops_ns += gap.duration();
        } else {
            return false;
        }
        true
    }

    /// The kernel that a library planned or tuned in a stall, for shapes that it had not seen.
    fn planned_in(&self, gap: &Gap, parts: &[Part]) -> Option<&'a Kernel> {
        let layer = self.layer;
        if gap.duration() < STALL_NS || gap.cause == Cause::Dependency {
            return None;
        }
        let next = layer.events.work[gap.after_at..].iter().take(LAUNCHES_PER_PLAN);
        let mut kernels = next.filter_map(|work| Some((work, layer.kernel_of(work.variant)?)));
        let (work, kernel) = kernels.find(|(_, kernel)| {
            kernel.class == Class::Conv || (kernel.class == Class::Attention && kernel.name.contains("cudnn"))
        })?;
        let is_planning = match layer.derived.contexts[work.context].operator {
            Some(operator) => {
                let label = &layer.labels[operator];
                let is_new = label.shapes.is_none()
                    || self.first_work[operator]
                        .is_some_and(|first| gap.after_at < first + LAUNCHES_PER_PLAN);
                (is_new || gap.duration() >= PLANNING_NS)
                    && is_most(gap, parts, |part| layer.operator_at(part.context) == Some(&label.name))
            }
            // A convolution may be a model's first layer, and so follow any pause between steps.
            None => kernel.class == Class::Attention && gap.duration() >= PLANNING_NS,
        };
        is_planning.then_some(kernel)
    }

    fn add_by_region(&mut self, gap: &Gap, parts: &[Part]) {
        let layer = self.layer;
        let region = self.regions.of[gap.context];
        let ns = gap.duration();
        match (gap.cause, gap.sync) {
            (Cause::Allocation, _) => self.gaps[region].allocating.add(layer, gap, parts),
            (Cause::Staging, _) => {
                let region = parts.first().map_or(region, |copy| self.regions.of[copy.context]);
                self.gaps[region].staging_ns += ns;
            }
            (Cause::Dependency, _) if ns > HANDOVER_NS || gap.is_inside_graph() => {}
            _ if ns >= STALL_NS => self.add_stall(gap, parts, region),
            (_, Some(sync)) if ns < LONG_NS || self.regions.of[sync.context] == region => {
                self.add_after(gap, parts, sync)
            }
            _ if ns >= LONG_NS => self.gaps[region].long.add(layer, gap, parts),
            _ => self.add_short(gap, parts, region),
        }
    }

    fn add_stall(&mut self, gap: &Gap, parts: &[Part], region: usize) {
        let gaps = &mut self.gaps[region];
        gaps.stalls.add(self.layer, gap, parts);
        gaps.blocked_ns +=
            parts.iter().filter(|part| part.doing == Doing::Blocked).map(|part| part.ns).sum::<Ns>();
        if let Activity::Copy { kind: CopyKind::HostToDevice, bytes: Some(LARGE_BYTES..), .. } =
            self.layer.activity(gap.after.variant)
        {
            gaps.before_upload_ns += gap.duration();
        }
    }

    fn add_after(&mut self, gap: &Gap, parts: &[Part], sync: &HostCall) {
        let region = self.regions.of[sync.context];
        let gaps = &mut self.gaps[region];
        if gap.duration() >= LONG_NS {
            gaps.long_after_sync.add(self.layer, gap, parts);
        }
        let reason = self.reasons.of(sync, gap.before.map(|before| self.layer.activity(before.variant)));
        let sum = gaps.by_reason.entry(reason).or_insert_with(|| Sum::none(self.regions.names[region]));
        sum.add(self.layer, gap, parts);
        if let Some(since) = self.since_sync[gap.device].replace(SinceSync { region, count: 0, ns: 0 })
            && since.region == region
            && since.count <= LAUNCHES_PER_ROUND_TRIP
        {
            gaps.between_syncs_ns += since.ns;
        }
    }

    fn add_short(&mut self, gap: &Gap, parts: &[Part], region: usize) {
        self.gaps[region].short.add(self.layer, gap, parts);
        match &mut self.since_sync[gap.device] {
            Some(since) if since.region == region => {
                since.count += 1;
                since.ns += gap.duration();
            }
            elsewhere => *elsewhere = None,
        }
    }
}
