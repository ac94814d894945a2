//! Adds up what counts: within each kind of step, and then over the kinds, each as often as it comes.

use super::both::{Both, Which};
use super::clocks;
use super::config::Config;
use super::families::{families, shared};
use super::gpu::{self, Gpu};
use super::host::{self, Host};
use super::kinds::Pair;
use super::report::{Cause, Change, Check, KindVerdict, Verdict};
use super::sheet::{Sheet, Terms};
use crate::model::{Diagnostic, Warning};
use crate::units::time;

/// A step time has moved far if one side's is this many times the other's. Between two runs of one program, a
/// host-bound step's often differs by a fifth.
const FAR: f64 = 1.25;

/// A kind of step that both sides have.
pub struct Judged<'a> {
    pub pair: &'a Pair<'a>,
    pub sheet: &'a Sheet<'a>,
    pub gpu: Gpu,
    pub host: Option<Host>,
    /// Of the other kinds, where this is the main one.
    pub frequencies: Vec<Cause>,
    pub kernels: clocks::Kernels,
    /// The share of its kernel time that is in kernels which the other side knows, on the side where that is more.
    pub shared: f64,
}

impl<'a> Judged<'a> {
    pub fn of(pair: &'a Pair<'a>, sheet: &'a Sheet<'a>, judges_host: bool, config: &Config) -> Self {
        let config = &config.for_kind(pair.name);
        let families = families(sheet);
        Self {
            pair,
            sheet,
            gpu: gpu::judge(sheet, &families, config),
            host: if judges_host { host::judge(sheet, &families, config) } else { None },
            frequencies: Vec::new(),
            kernels: clocks::Kernels::of(pair.name, sheet, &families),
            shared: shared(&families),
        }
    }

    /// What a step of it has lost. The step time decides where repeats bear it out, and where the kernels and the host
    /// pull against each other: faster kernels win nothing while the GPU waits for the host.
    pub fn net_ns(&self) -> f64 {
        let frequencies_ns: f64 = self.frequencies.iter().map(|cause| cause.change.delta_ns as f64).sum();
        match &self.host {
            Some(host) if host.is_step_judged || host.net_ns * self.gpu.net_ns < 0.0 => {
                host.moved_ns + frequencies_ns
            }
            Some(host) => self.gpu.net_ns + host.net_ns + frequencies_ns,
            None => self.gpu.net_ns + frequencies_ns,
        }
    }

    /// The change of its step time, if that is far, and neither what counts nor work under rules explains it.
    pub fn unjudged_step(&self) -> Option<Change> {
        let step = self.host.as_ref()?.step;
        let explained_ns = self.net_ns() + self.gpu.ruled_ns;
        let rest = Both {
            base: step.before_ns as f64 + explained_ns.max(0.0),
            new: step.after_ns as f64 - explained_ns.min(0.0),
        };
        let has_moved_far = |ns: Both<f64>| ns.most() >= FAR * ns.least();
        (has_moved_far(step.both()) && has_moved_far(rest)).then_some(step)
    }

    /// A gain is none while the step may have grown much longer.
    pub fn is_in_doubt(&self) -> bool {
        self.unjudged_step().is_some_and(|step| step.delta_ns > 0)
    }

    pub fn verdict(&self) -> Verdict {
        match Verdict::of(self.net_ns()) {
            Verdict::Improved if self.is_in_doubt() => Verdict::Unchanged,
            Verdict::Unchanged if self.sheet.sizes_are_apart() => Verdict::Inconclusive,
            verdict => verdict,
        }
    }

    /// What counts, worst first; then what does not. Without a change there is only what counts to tell.
    fn causes(&self, verdict: Verdict, memory: Option<&Cause>) -> Vec<Cause> {
        let host = self.host.iter().flat_map(|host| &host.causes);
        let all = self.gpu.causes.iter().chain(memory).chain(&self.frequencies).chain(host);
        let (mut counting, others): (Vec<Cause>, Vec<Cause>) = all.cloned().partition(|cause| cause.counts);
        counting.sort_by_key(|cause| std::cmp::Reverse(cause.change.delta_ns));
        match verdict {
            Verdict::Regressed | Verdict::Improved => [counting, others].concat(),
            Verdict::Unchanged => counting,
            Verdict::Inconclusive => Vec::new(),
        }
    }
}

/// Gives the main kind what it costs that the others come more or less often.
pub fn judge_frequencies(
    kinds: &mut [Judged],
    pairs: &[Pair],
    terms: &Terms,
    config: &Config,
    warnings: &mut Vec<Warning>,
) {
    let Some(main) = kinds.iter_mut().find(|kind| kind.pair.is_main()) else { return };
    let main_ns = main.gpu.total.both().least();
    for pair in pairs.iter().filter(|pair| !pair.is_main()) {
        let sheets = Which::BOTH.map(|side| pair.sheet_of(side, terms));
        let steps = sheets.into_iter().flatten().map(|own| own.gpu_time(&own.select(|_| true)).levels().new);
        let Some(own_ns) = steps.reduce(f64::min) else { continue };
        if let Some(cause) = pair.frequency(main.pair, own_ns, main_ns, config) {
            main.frequencies.push(cause);
        } else if !pair.is_on_both_sides() {
            let message = format!(
                "Only one side has steady {} steps, of {} each. That is not judged: the other run may be too short to have any.",
                pair.name.unwrap_or_default(),
                time(own_ns as i64)
            );
            warnings.push(Warning::new(Diagnostic::RareWork, message));
        }
    }
}

pub struct Outcome<'a> {
    pub verdict: Verdict,
    /// The verdict on time alone.
    pub time: Verdict,
    /// The kind that did most for that, or else the main one.
    pub lead: &'a Judged<'a>,
    pub memory: Option<Cause>,
}

impl<'a> Outcome<'a> {
    /// More memory and a failed check are regressions whatever else improved. `kinds` is not empty.
    pub fn of(kinds: &'a [Judged<'a>], memory: Option<Cause>, checks: &[Check]) -> Self {
        // The two runs' mixes weigh alike, however long each is.
        let all_steps =
            Which::BOTH.map(|side| kinds.iter().map(|kind| kind.pair.sides[side].count()).sum::<f64>());
        let weight =
            |kind: &Judged| Which::BOTH.map(|side| kind.pair.sides[side].count() / all_steps[side]).mean();
        let weighted_ns = |kind: &Judged| weight(kind) * kind.net_ns();
        let net_ns: f64 = kinds.iter().map(weighted_ns).sum();
        let heaviest =
            kinds.iter().rev().max_by(|a, b| (net_ns * weighted_ns(a)).total_cmp(&(net_ns * weighted_ns(b))));
        let lead = heaviest.filter(|kind| kind.net_ns() != 0.0).unwrap_or(&kinds[0]);

        let time = Verdict::of(net_ns);
        let on_memory = memory.as_ref().map(|cause| {
            if cause.after_bytes > cause.before_bytes { Verdict::Regressed } else { Verdict::Improved }
        });
        let either = |verdict| time == verdict || on_memory == Some(verdict);
        let verdict = if either(Verdict::Regressed) || checks.iter().any(|check| !check.passed) {
            Verdict::Regressed
        } else if either(Verdict::Improved) && !lead.is_in_doubt() && !kinds[0].is_in_doubt() {
            Verdict::Improved
        } else {
            Verdict::Unchanged
        };
        Self { verdict, time, lead, memory }
    }

    pub fn causes(&self) -> Vec<Cause> {
        self.lead.causes(self.verdict, self.memory.as_ref())
    }
}

pub fn by_kind(pairs: &[Pair], kinds: &[Judged], overall: Verdict) -> Vec<KindVerdict> {
    let row = |pair: &Pair| {
        let judged = kinds.iter().find(|kind| kind.pair.name == pair.name);
        let verdict = match judged {
            Some(kind) if overall != Verdict::Inconclusive => kind.verdict(),
            _ => Verdict::Inconclusive,
        };
        Some(KindVerdict {
            name: pair.name?.to_owned(),
            verdict,
            before_count: pair.sides.base.profiles.iter().map(|kind| kind.count).max().unwrap_or(0),
            after_count: pair.sides.new.profiles.iter().map(|kind| kind.count).max().unwrap_or(0),
            gpu: judged.map(|kind| kind.gpu.total),
            step: judged.and_then(|kind| Some(kind.host.as_ref()?.step)),
            at_equal_size: judged.is_some_and(|kind| kind.sheet.is_equalised()),
            causes: judged.map(|kind| kind.causes(verdict, None)).unwrap_or_default(),
        })
    };
    pairs.iter().filter_map(row).collect()
}
