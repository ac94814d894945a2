//! Gives sampled counters to work. A sample is of the whole card, so it counts for some work only if nothing else
//! ran in it. Its counts are then spread over the time that this work ran, and not over the card's idle time.

use super::alike::Groups;
use super::judged::Judged;
use super::mask::Mask;
use super::split::Union;
use crate::model::*;
use serde::{Deserialize, Serialize};

/// Work this close to a sample may have a part in it, since the two clocks are matched no better.
const MARGIN_NS: Ns = 5_000;
/// Less is one sample or two, of a kernel's first or last moments.
const LEAST_MEASURED_NS: Ns = 40_000;
/// Work needs this share of its sampled time to itself. Otherwise its few long launches would speak for all.
const LEAST_OWN_SHARE: f64 = 0.2;

/// A kernel's figures are those of its samples, scaled up by the part of them that it fills. So are their errors.
const MOST_SCALING: Ns = 4;

/// A sample, and the work in it.
pub struct Slice<'a> {
    pub period: &'a Period,
    /// Positions in the layer's work, in order. There is at least one.
    pub near: &'a [usize],
    work: &'a [Work],
}

impl Slice<'_> {
    pub fn work(&self) -> impl Iterator<Item = &Work> + Clone {
        self.near.iter().map(|at| &self.work[*at])
    }

    fn inside_ns(&self, work: &Work) -> Ns {
        (work.end().min(self.period.end) - work.start.max(self.period.start)).max(0)
    }

    fn busy_ns(&self) -> Ns {
        let mut union = Union::default();
        for work in self.work() {
            union.add(work.start.max(self.period.start), work.end().min(self.period.end));
        }
        union.total_ns
    }
}

/// Visits the samples that have work in or near them.
pub fn for_each(layer: &Layer, mut visit: impl FnMut(&Slice)) {
    let work = &layer.events.work;
    let mut near = layer.devices.map(|_| Vec::new());
    let mut next = layer.devices.map(|_| 0);
    for CounterSample { device, period } in &layer.events.counter_samples {
        let near = &mut near[*device];
        let next = &mut next[*device];
        let reaches = |at: &usize| work[*at].end() > period.start - MARGIN_NS;
        near.retain(reaches);
        while let Some(own) = work.get(*next).filter(|own| own.start < period.end + MARGIN_NS) {
            if layer.device_of(own) == *device && reaches(next) {
                near.push(*next);
            }
            *next += 1;
        }
        if !near.is_empty() {
            visit(&Slice { period, near, work });
        }
    }
}

/// The samples that some work has to itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measure {
    /// How long the work ran in them.
    pub ns: Ns,
    units: [UnitSum; Loads::COUNT],
}

/// Cards differ in the units that they tell of, so each has its own time.
#[derive(Clone, Copy, Debug, Default)]
struct UnitSum {
    pct_ns: f64,
    ns: f64,
}

impl Measure {
    pub fn add(&mut self, slice: &Slice) {
        let busy_ns = slice.busy_ns();
        self.ns += busy_ns;
        for (sum, pct) in self.units.iter_mut().zip(slice.period.loads.to_array()) {
            if let Some(pct) = pct {
                sum.pct_ns += pct * slice.period.duration() as f64;
                sum.ns += busy_ns as f64;
            }
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.ns += other.ns;
        for (sum, more) in self.units.iter_mut().zip(other.units) {
            sum.pct_ns += more.pct_ns;
            sum.ns += more.ns;
        }
    }

    /// Gives its means the weight of so much time.
    fn weighted(mut self, ns: Ns) -> Self {
        let factor = ns as f64 / self.ns.max(1) as f64;
        for sum in &mut self.units {
            sum.pct_ns *= factor;
            sum.ns *= factor;
        }
        self
    }

    /// The mean loads while the work ran, if enough was measured. It ran for `sampled_ns` while samples were taken.
    pub fn loads(&self, sampled_ns: Ns) -> Option<Loads> {
        let mean = |sum: UnitSum| (sum.ns > 0.0).then(|| (sum.pct_ns / sum.ns).min(100.0));
        let is_enough = self.ns >= LEAST_MEASURED_NS && self.ns as f64 >= LEAST_OWN_SHARE * sampled_ns as f64;
        is_enough.then(|| Loads::from_array(self.units.map(mean)))
    }
}

/// What the samples have of a part of the work, such as a kernel or a module.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub own: Measure,
    /// How long it ran while samples were taken.
    pub sampled_ns: Ns,
}

impl Share {
    pub fn note(&mut self, slice: &Slice, work: &Work) {
        self.sampled_ns += slice.inside_ns(work);
    }

    pub fn absorb(&mut self, other: &Self) {
        self.own.absorb(&other.own);
        self.sampled_ns += other.sampled_ns;
    }

    pub fn loads(&self) -> Option<Loads> {
        self.own.loads(self.sampled_ns)
    }

    /// Of the work at the positions that `holds` accepts, taken together.
    pub fn of(layer: &Layer, holds: impl Fn(usize) -> bool) -> Self {
        let mut share = Self::default();
        for_each(layer, |slice| {
            let held = || slice.near.iter().filter(|at| holds(**at));
            held().for_each(|at| share.note(slice, &layer.events.work[*at]));
            if held().count() == slice.near.len() {
                share.own.add(slice);
            }
        });
        share
    }
}

#[derive(Default)]
struct KernelSums {
    share: Share,
    /// Its time in samples that lie wholly inside a launch, and in those where other work runs beside it.
    inside_ns: Ns,
    overlapped_ns: Ns,
    device: Option<DeviceId>,
}

impl KernelSums {
    /// Windows catch some of a kernel's inputs more often than others. So each counts by the time that it takes.
    fn absorb(&mut self, group: &Self, total_ns: Ns) {
        self.share.absorb(&Share { own: group.share.own.weighted(total_ns), ..group.share });
        self.inside_ns += group.inside_ns;
        self.overlapped_ns += group.overlapped_ns;
        self.device = self.device.or(group.device);
    }

    fn counters(&self, layer: &Layer) -> Counters {
        let loads = self.share.loads();
        let sampling = match loads {
            Some(_) if 2 * self.inside_ns >= self.share.own.ns => Sampling::Inside,
            Some(_) => Sampling::Pooled,
            None if self.share.sampled_ns == 0 => Sampling::Missed,
            None if 2 * self.overlapped_ns >= self.share.sampled_ns => Sampling::Overlapped,
            None => Sampling::TooShort,
        };
        let peak_gb_s = self.device.and_then(|device| layer.devices[device].rated().memory_gb_s);
        Counters::sampled(sampling, loads.unwrap_or_default(), peak_gb_s)
    }
}

fn sums_by_group(layer: &Layer, groups: &Groups) -> Vec<KernelSums> {
    let mut all = Vec::from_iter(groups.list.iter().map(|_| KernelSums::default()));
    for_each(layer, |slice| {
        for work in slice.work() {
            let Some(group) = groups.place_of(work) else { continue };
            let sums = &mut all[group];
            sums.share.note(slice, work);
            sums.device = Some(layer.device_of(work));
            let runs_beside = |other: &Work| {
                other.start < work.end() && work.start < other.end() && other.lane != work.lane
            };
            if slice.work().any(runs_beside) {
                sums.overlapped_ns += slice.inside_ns(work);
            }
        }
        let kernel_of = |work| groups.place_of(work).map(|group| groups.list[group].kernel);
        if let Some(chief) = slice.work().max_by_key(|work| slice.inside_ns(work))
            && let Some(group) = groups.place_of(chief)
            && slice.work().all(|work| kernel_of(work) == kernel_of(chief))
            && slice.busy_ns() >= slice.period.duration() / MOST_SCALING
        {
            all[group].share.own.add(slice);
            if slice.work().any(|work| work.duration >= slice.period.duration()) {
                all[group].inside_ns += slice.busy_ns();
            }
        }
    });
    all
}

/// The sampled counters of each of the groups.
pub fn by_group(layer: &Layer, groups: &Groups) -> Vec<Counters> {
    sums_by_group(layer, groups).iter().map(|sums| sums.counters(layer)).collect()
}

/// The sampled counters of each kernel's selected launches. The layer must have its events.
pub fn by_kernel(layer: &Layer, mask: &Mask) -> Table<KernelId, Counters> {
    let groups = Groups::of(layer, mask, |_| true);
    let mut all = layer.kernels.map(|_| KernelSums::default());
    let mut total_ns = layer.kernels.map(|_| 0);
    groups.list.iter().for_each(|group| total_ns[group.kernel] += group.total_ns);
    let sums = sums_by_group(layer, &groups);
    for (group, sums) in groups.list.iter().zip(&sums) {
        all[group.kernel].absorb(sums, group.total_ns);
    }
    // Its lesser inputs cannot speak for a kernel whose main one was missed.
    for (group, sums) in groups.list.iter().zip(&sums) {
        if sums.share.sampled_ns == 0 && 2 * group.total_ns > total_ns[group.kernel] {
            all[group.kernel] = KernelSums::default();
        }
    }
    all.map(|sums| sums.counters(layer))
}

/// How busy the card's units are over what is judged: a mean step with its idle time, or else the run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Overall {
    #[serde(flatten)]
    pub loads: Loads,
    /// How much of the judged work was sampled.
    pub sampled_ns: Ns,
}

impl Overall {
    /// `None` unless the samples hold as much as half a step, or half of a run without steps.
    pub fn of(layer: &Layer, mask: &Mask, judged: &Judged) -> Option<Self> {
        let share = Share::of(layer, |at| mask.holds(layer, &layer.events.work[at]));
        let busy_share = judged.busy_ns as f64 / judged.total_ns() as f64;
        let loads = share.loads()?.map(|pct| pct * busy_share);
        (2 * share.own.ns >= judged.busy_ns).then_some(Self { loads, sampled_ns: share.own.ns })
    }
}
