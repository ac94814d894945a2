//! What limits the program, in a sentence or two. The claim follows from the two figures that stand before it.

use super::tensors;
use crate::analysis::judged::{Judged, StepSummary};
use crate::model::{Kind, Ns};
use crate::query::summary::Summary;
use crate::units::{bytes, share, time};

/// A GPU that works for this much of the time is the limit.
const BUSY_PCT: f64 = 85.0;
/// A mean step this many times the median one decides the verdict, since findings are priced by the mean.
const UNEVEN: f64 = 1.25;

/// Steps vary by more than this.
const NOTABLE_COST_PCT: f64 = 1.0;

struct Stretch {
    subject: String,
    wall_ns: Ns,
    busy_ns: Ns,
}

/// "A step", "A training step", "An evaluation step".
fn one_step(steps: &StepSummary, is_one_of_several: bool) -> String {
    match steps.kind.as_deref() {
        Some(Kind::PREFILL) => "A prefill".to_owned(),
        Some(Kind::DECODE) => "A decode step".to_owned(),
        Some(Kind::EVAL) => "An evaluation step".to_owned(),
        Some(Kind::TRAIN) if is_one_of_several => "A training step".to_owned(),
        Some(kind) if is_one_of_several => format!("A step of {kind}"),
        _ => "A step".to_owned(),
    }
}

/// What the GPU's time is made of, or what it waits for.
fn limit(judged: &Judged, busy_ns: Ns, wall_ns: Ns) -> &'static str {
    let others_ns = judged.exposed_comm_ns.max(judged.exposed_copy_ns);
    let is_compute = judged.compute_ns >= others_ns;
    let is_comm = judged.exposed_comm_ns >= judged.exposed_copy_ns;
    if share(busy_ns, wall_ns) >= BUSY_PCT {
        return if is_compute {
            "so its kernels set the pace"
        } else if is_comm {
            "so communication sets the pace"
        } else {
            "so copies set the pace"
        };
    }
    if !is_compute && others_ns > judged.idle_ns {
        if is_comm { "mostly on communication" } else { "mostly on copies" }
    } else if 2 * judged.queued_idle_ns > judged.idle_ns {
        "and is otherwise mostly idle with work queued"
    } else {
        "and otherwise waits for the host"
    }
}

fn verdict(judged: &Judged, busy_ns: Ns, wall_ns: Ns) -> String {
    format!("The GPU works for {} of it, {}.", time(busy_ns), limit(judged, busy_ns, wall_ns))
}

impl Summary {
    fn stretch(&self) -> Stretch {
        let judged = &self.judged;
        let Some(steps) = &self.steps else {
            let (subject, wall_ns) = if judged.start_up_ns > judged.total_ns() / 20 {
                ("After start-up, the run takes", judged.total_ns())
            } else {
                ("The run takes", judged.total_ns() + judged.start_up_ns)
            };
            return Stretch { subject: subject.to_owned(), wall_ns, busy_ns: judged.busy_ns };
        };
        let step = one_step(steps, self.step_kinds.len() > 1);
        let (subject, wall_ns) = if steps.has_time_between() {
            (format!("{step} and the time until the next take"), steps.period_ns())
        } else {
            (format!("{step} takes"), judged.pace_ns(steps))
        };
        Stretch { subject, wall_ns, busy_ns: steps.gpu_ns }
    }

    /// How long a step takes, as the headline gives it.
    pub fn step_ns(&self) -> Option<Ns> {
        self.steps.is_some().then(|| self.stretch().wall_ns)
    }

    /// A part of the work says nothing of what sets the pace.
    fn partial_answer(&self) -> String {
        let judged = &self.judged;
        let busy = time(judged.busy_ns);
        match &self.steps {
            Some(_) => {
                let Stretch { subject, wall_ns, .. } = self.stretch();
                format!(
                    "{subject} {}. The selected work takes {busy} of the GPU's time in a mean one.",
                    time(wall_ns)
                )
            }
            None => format!("The selected work takes {busy} of the GPU's time."),
        }
    }

    fn without_recording(&self, recorded_ns: Ns) -> Option<String> {
        let bare_ns = self.bare_step_ns?;
        let is_notable = share(recorded_ns - bare_ns, recorded_ns) >= NOTABLE_COST_PCT;
        let bare = time(bare_ns);
        match (self.is_native, is_notable) {
            // What --ops adds is not known.
            (true, _) if self.host_inflated => None,
            (true, true) => Some(format!(" Without dbg it would take about {bare}.")),
            (true, false) => Some(" It would take as long without dbg.".to_owned()),
            (false, true) => Some(format!(" Without the profiler's own pauses it would take {bare}.")),
            (false, false) => None,
        }
    }

    /// Whether there are only tensors to speak of.
    pub fn is_about_memory(&self) -> bool {
        self.launches == 0 && self.tensor_peak_bytes.is_some() && !self.is_partial
    }

    pub fn tensor_peak(&self) -> Option<String> {
        let peak = bytes(self.tensor_peak_bytes?);
        let reserve = tensors::reserve(self.reserved_peak_bytes);
        let colon = if self.tensor_roles.is_empty() { "" } else { ": " };
        Some(format!("Tensors peak at {peak}{reserve}{colon}{}", tensors::roles(&self.tensor_roles)))
    }

    /// What ended the run matters more than what slowed it.
    pub fn answer(&self) -> String {
        match (&self.out_of_memory, self.tensor_peak()) {
            (Some(shortage), _) => tensors::out_of_memory(shortage),
            (None, Some(peak)) if self.is_about_memory() => format!("{peak}."),
            _ => self.pace(),
        }
    }

    pub fn pace(&self) -> String {
        if self.missing.contains(&"timeline") || self.devices.is_empty() {
            return match self.launches {
                0 => "No GPU work matches.".to_owned(),
                _ => format!(
                    "Kernels take {} in all. Without a timeline, idle time is unknown.",
                    time(self.kernel_ns)
                ),
            };
        }
        if self.is_partial {
            return self.partial_answer();
        }
        let judged = &self.judged;
        let stretch = self.stretch();
        let Stretch { subject, wall_ns, .. } = &stretch;
        let length = format!("{subject} {}.", time(*wall_ns));
        let bare = self.without_recording(*wall_ns).unwrap_or_default();
        if judged.per_step && judged.total_ns() as f64 > UNEVEN * *wall_ns as f64 {
            let mean = format!("Some steps take much longer, so the mean is {}.", time(judged.total_ns()));
            return format!("{length}{bare} {mean} {}", verdict(judged, judged.busy_ns, judged.total_ns()));
        }
        format!("{length} {}{bare}", verdict(judged, stretch.busy_ns, *wall_ns))
    }
}
