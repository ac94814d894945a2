//! The time that the summary, the findings and the gate judge: a steady step, or else the run.

use super::gaps::{self, Cause, Gap};
use super::mask::Mask;
use super::split::Split;
use crate::model::*;
use crate::stats::median_ns;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepSummary {
    pub region: Option<String>,
    /// Per process.
    pub count: usize,
    pub steady: usize,
    /// The median GPU busy time of a steady step.
    pub gpu_ns: Ns,
    /// The median length of a steady step.
    pub wall_ns: Ns,
    /// The median time from the end of a steady step to the start of the next.
    #[serde(default)]
    pub between_ns: Ns,
}

impl StepSummary {
    pub fn of(steps: &Steps) -> Option<Self> {
        let neighbours = steps.by_process().flat_map(|own| own.windows(2)).filter(|pair| pair[0].steady);
        Some(Self {
            region: steps.region.clone(),
            count: steps.by_process().map(<[Step]>::len).max()?,
            steady: steps.by_process().map(|own| own.iter().filter(|step| step.steady).count()).max()?,
            gpu_ns: median_ns(steps.steady().map(|step| step.gpu_ns))?,
            wall_ns: median_ns(steps.steady().map(Step::wall_ns))?,
            between_ns: median_ns(neighbours.map(|pair| pair[1].start - pair[0].end)).unwrap_or(0),
        })
    }

    /// From the start of one step to that of the next, on the host.
    pub fn period_ns(&self) -> Ns {
        self.wall_ns.saturating_add(self.between_ns)
    }
}

/// The time that is judged: of an average steady step on an average device or, without steps, of
/// the run after its start-up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Judged {
    pub per_step: bool,
    /// What sums over the layer were divided by.
    pub units: f64,
    pub busy_ns: Ns,
    pub compute_ns: Ns,
    pub exposed_comm_ns: Ns,
    pub exposed_copy_ns: Ns,
    /// The time of all collectives, exposed or not.
    pub comm_ns: Ns,
    pub idle_ns: Ns,
    /// The part of the idle time that follows a sync.
    pub sync_idle_ns: Ns,
    /// The part of the idle time in which work was queued, and waited for another stream or device.
    pub queued_idle_ns: Ns,
    /// Idle time before the first kernel and while code was loaded, which is left out.
    pub start_up_ns: Ns,
}

impl Judged {
    /// `mask` selects what is judged, and `splits` are its own. `visit` sees each gap that counts as idle time.
    pub fn of<'a>(layer: &'a Layer, mask: &Mask, splits: &[Split], mut visit: impl FnMut(&Gap<'a>)) -> Self {
        let devices = splits.len().max(1) as f64;
        let units = layer.derived.steps.as_ref().filter(|_| mask.steady).map_or(devices, |steps| {
            steps.steady().count() as f64 * (devices / steps.by_process().count() as f64).max(1.0)
        });

        let (mut idle_ns, mut sync_idle_ns, mut queued_idle_ns, mut start_up_ns) = (0, 0, 0, 0);
        gaps::for_each(layer, mask, |gap| {
            if gap.cause == Cause::StartUp && !mask.steady {
                start_up_ns += gap.duration();
                return;
            }
            idle_ns += gap.duration();
            sync_idle_ns += if gap.sync.is_some() { gap.duration() } else { 0 };
            queued_idle_ns += if gap.cause == Cause::Dependency { gap.duration() } else { 0 };
            visit(&gap);
        });

        let blank = Self { per_step: mask.steady, units, ..Self::default() };
        let is_comm = |tally: &&Tally| layer.class_of(tally.variant) == Some(Class::Comm);
        let sum = |part: fn(&Split) -> Ns| blank.mean(splits.iter().map(part).sum());
        let mut judged = Self {
            busy_ns: sum(|split| split.busy_ns),
            compute_ns: sum(|split| split.compute_ns),
            exposed_comm_ns: sum(|split| split.exposed_comm_ns),
            exposed_copy_ns: sum(|split| split.exposed_copy_ns),
            comm_ns: blank.mean(mask.tallies(layer).filter(is_comm).map(|tally| tally.total_ns).sum()),
            idle_ns: blank.mean(idle_ns),
            sync_idle_ns: blank.mean(sync_idle_ns),
            queued_idle_ns: blank.mean(queued_idle_ns),
            start_up_ns: blank.mean(start_up_ns),
            ..blank
        };
        if layer.events.work.is_empty() {
            judged.busy_ns = mask.tallies(layer).map(|tally| tally.total_ns).sum();
            judged.compute_ns = judged.busy_ns;
        }
        judged
    }

    pub fn total_ns(&self) -> Ns {
        self.busy_ns + self.idle_ns
    }

    /// How long a step takes. A host that runs ahead finishes its own part sooner than the GPU does.
    pub fn pace_ns(&self, steps: &StepSummary) -> Ns {
        if steps.gpu_ns > steps.wall_ns { self.total_ns().max(steps.gpu_ns) } else { steps.wall_ns }
    }

    /// A sum over the layer, as a mean per unit.
    pub fn mean(&self, ns: Ns) -> Ns {
        (ns as f64 / self.units).round() as Ns
    }
}
