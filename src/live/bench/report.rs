//! Each variant's median, spread and rates, and the best of each problem size.

use super::outcome::{Failure, Measurement, Timed, variant_names};
use super::supervisor::Failures;
use crate::live::clocks::Clocks;
use crate::live::cuda::{Entry, Resources};
use crate::live::spec::{Case, Check, Math, Plan, TimerKind};
use crate::live::stopping::Estimate;
use crate::model::{Ceilings, CopyKind, Diagnostic, MemoryKind, Ns, Warning};
use crate::{stats, units};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// The accuracy that times are meant to have.
const NOTABLE_PCT: f64 = 2.0;

#[derive(Serialize)]
pub struct Bench {
    /// Without a timed variant there is no session, and what follows it here may be unknown.
    pub session: Option<String>,
    pub gpu: Option<String>,
    pub timer: Option<TimerKind>,
    /// `cold` or `hot`.
    pub cache: &'static str,
    /// What the shares are of: `probed` or `rated`.
    pub ceilings: Option<&'static str>,
    pub clocks: Option<Clocks>,
    pub traffic: Option<Traffic>,
    /// Variants of one problem size are together.
    pub variants: Vec<Row>,
    /// Timed variants that a limit cut off.
    pub more: usize,
}

impl Bench {
    /// Keeps the `limit` variants that are closest to the best of their size, and all that have no time.
    pub fn keep_fastest(&mut self, limit: Option<usize>) {
        let timed = self
            .variants
            .iter()
            .enumerate()
            .filter_map(|(at, row)| Some((at, row.timing.as_ref()?.behind_pct)));
        let mut timed: Vec<(usize, f64)> = timed.collect();
        timed.sort_by(|a, b| a.1.total_cmp(&b.1));
        let cut: BTreeSet<usize> =
            timed.iter().skip(limit.unwrap_or(usize::MAX)).map(|(at, _)| *at).collect();
        let rows = std::mem::take(&mut self.variants).into_iter().enumerate();
        self.variants = rows.filter(|(at, _)| !cut.contains(at)).map(|(_, row)| row).collect();
        self.more = cut.len();
    }
}

/// What the bench itself moved and allocated.
#[derive(Default, Serialize)]
pub struct Traffic {
    pub h2d_bytes: u64,
    pub d2h_bytes: u64,
    pub allocations: u64,
    pub peak_device_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ok,
    /// It ran, and failed a check.
    Wrong,
    /// It did not compile, launch or end.
    Failed,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub status: State,
    pub variables: BTreeMap<String, String>,
    /// Counted from 1. Only variants of one problem size are compared.
    pub problem_size: usize,
    pub best: bool,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    #[serde(flatten)]
    pub timing: Option<Timing>,
    pub failure: Option<Failure>,
}

#[derive(Serialize)]
pub struct Timing {
    pub median_ns: Ns,
    /// The 95% confidence interval of the median.
    pub median_low_ns: Ns,
    pub median_high_ns: Ns,
    pub min_ns: Ns,
    pub p25_ns: Ns,
    pub p75_ns: Ns,
    pub max_ns: Ns,
    /// From `p25_ns` to `p75_ns`, as a share of the median.
    pub spread_pct: f64,
    pub samples: usize,
    pub stable: bool,
    /// For a kernel of many short blocks: the median by events with tracing off, their overhead included.
    pub untraced_ns: Option<Ns>,
    /// How much slower it is than the best of its problem size.
    pub behind_pct: f64,
    /// Whether its confidence interval meets the best one's.
    pub ties_best: bool,
    #[serde(flatten)]
    pub resources: Resources,
    pub bytes: u64,
    pub gb_s: Option<f64>,
    pub memory_pct: Option<f64>,
    pub flops: Option<f64>,
    pub tflop_s: Option<f64>,
    pub math: Math,
    pub compute_pct: Option<f64>,
    pub checks: Vec<Check>,
}

fn timing(case: &Case, timed: &Timed, measured: Ceilings, rated: Ceilings) -> Option<Timing> {
    let times: Vec<Ns> = timed.samples.iter().map(|sample| sample.duration).collect();
    let estimate = Estimate::of(&times)?;
    let sorted = stats::sorted(times.iter().map(|ns| *ns as f64));
    let at = |share| stats::quantile(&sorted, share).map(|ns| ns.round() as Ns);
    let median = estimate.median.max(1.0);
    let share = |rate: Option<f64>, ceiling: fn(&Ceilings) -> Option<f64>| {
        Some(100.0 * rate? / ceiling(&measured).or(ceiling(&rated))?)
    };
    let gb_s = Some(case.bytes() as f64 / median).filter(|rate| *rate > 0.0);
    let tflop_s = case.flops.map(|flops| flops / median / 1e3);
    // Pinned memory is read over the host's link, so the device memory's ceiling says nothing about it.
    let is_on_device = !case.buffers().any(|buffer| buffer.pinned);
    Some(Timing {
        median_ns: at(0.5)?,
        median_low_ns: estimate.low.round() as Ns,
        median_high_ns: estimate.high.round() as Ns,
        min_ns: at(0.0)?,
        p25_ns: at(0.25)?,
        p75_ns: at(0.75)?,
        max_ns: at(1.0)?,
        spread_pct: 100.0 * (at(0.75)? - at(0.25)?) as f64 / median,
        samples: times.len(),
        stable: times.len() > 1 && estimate.is_stable(),
        untraced_ns: timed.untraced_ns,
        behind_pct: 0.0,
        ties_best: false,
        resources: timed.resources,
        bytes: case.bytes(),
        gb_s,
        memory_pct: if is_on_device { share(gb_s, |ceilings| ceilings.memory_gb_s) } else { None },
        flops: case.flops,
        tflop_s,
        math: case.math,
        compute_pct: match case.math {
            Math::Fp32 => share(tflop_s, |ceilings| ceilings.fp32_tflop_s),
            Math::Fp64 => share(tflop_s, |ceilings| ceilings.fp64_tflop_s),
            Math::Tensor => share(tflop_s, |ceilings| ceilings.tensor_tflop_s),
        },
        checks: timed.checks.clone(),
    })
}

fn rank(rivals: &mut [Row]) {
    let medians = rivals.iter().enumerate().filter_map(|(at, row)| {
        row.timing.as_ref().map(|timing| (timing.median_ns, at, timing.median_high_ns))
    });
    let Some((best_ns, best, best_high_ns)) = medians.min() else { return };
    for (at, row) in rivals.iter_mut().enumerate() {
        row.best = at == best;
        if let Some(timing) = &mut row.timing {
            timing.behind_pct = units::share(timing.median_ns - best_ns, best_ns);
            timing.ties_best = at != best && timing.median_low_ns <= best_high_ns;
        }
    }
}

fn traffic(ledger: &[Entry]) -> Traffic {
    let mut traffic = Traffic::default();
    let mut held = 0;
    for entry in ledger {
        match *entry {
            Entry::Transfer { kind: CopyKind::HostToDevice, bytes, .. } => traffic.h2d_bytes += bytes,
            Entry::Transfer { kind: CopyKind::DeviceToHost, bytes, .. } => traffic.d2h_bytes += bytes,
            Entry::Transfer { .. } => {}
            Entry::Memory { is_alloc, kind, bytes, .. } => {
                traffic.allocations += u64::from(is_alloc);
                if kind == MemoryKind::Device {
                    held = if is_alloc { held + bytes } else { held - bytes };
                    traffic.peak_device_bytes = traffic.peak_device_bytes.max(held);
                }
            }
        }
    }
    traffic
}

pub fn report(plan: &Plan, measurement: Option<&Measurement>, failures: &Failures) -> Bench {
    let device = measurement.map(|measurement| &measurement.card.device);
    let names = variant_names(plan, measurement);
    let mut sizes = BTreeMap::new();
    let row = |(index, case): (usize, &Case)| {
        let timed = measurement.and_then(|all| all.timed.get(&index));
        let failure = failures.get(&index).cloned();
        let next_size = sizes.len() + 1;
        Row {
            name: names[index].clone(),
            status: match &failure {
                None => State::Ok,
                Some(Failure { wrong: Some(_), .. }) => State::Wrong,
                Some(_) => State::Failed,
            },
            variables: case.swept.clone(),
            problem_size: *sizes.entry(case.problem_size()).or_insert(next_size),
            best: false,
            grid: case.launch.grid,
            block: case.launch.block,
            dynamic_shared_bytes: case.launch.shared_bytes,
            timing: timed.zip(device).and_then(|(timed, device)| {
                timing(case, timed, device.measured.unwrap_or_default(), device.rated())
            }),
            failure,
        }
    };
    let mut variants: Vec<Row> = plan.cases.iter().enumerate().map(row).collect();
    variants.sort_by_key(|row| row.problem_size);
    variants.chunk_by_mut(|a, b| a.problem_size == b.problem_size).for_each(rank);
    Bench {
        session: None,
        gpu: device.and_then(|device| device.name.clone()),
        timer: measurement.map(|measurement| measurement.timer),
        cache: if plan.hot { "hot" } else { "cold" },
        ceilings: device.map(|device| if device.measured.is_some() { "probed" } else { "rated" }),
        clocks: measurement.and_then(|measurement| Clocks::of(measurement.log.as_ref()?)),
        traffic: measurement.map(|measurement| traffic(&measurement.ledger)),
        variants,
        more: 0,
    }
}

/// Events only add time, so a kernel that is faster by events was slowed by being traced.
fn tracing_cost(bench: &Bench) -> Option<Warning> {
    struct Slowed<'a> {
        name: &'a str,
        untraced: Ns,
        pct: f64,
    }
    let slowed = bench.variants.iter().filter_map(|row| {
        let timing = row.timing.as_ref()?;
        let untraced = timing.untraced_ns.filter(|ns| *ns < timing.p25_ns)?;
        Some(Slowed { name: &row.name, untraced, pct: units::share(timing.median_ns - untraced, untraced) })
    });
    let notable = slowed.filter(|own| own.pct > NOTABLE_PCT);
    let Slowed { name, untraced, pct } = notable.max_by(|a, b| a.pct.total_cmp(&b.pct))?;
    let message = format!(
        "Tracing, here as in nsys, slows kernels of many short blocks: {name} by at least {}, from {} without it. \
         --timer events compares such kernels fairly.",
        units::percent(pct),
        units::time(untraced)
    );
    Some(Warning::new(Diagnostic::TracingOverhead, message))
}

pub fn doubts(bench: &Bench) -> impl Iterator<Item = Warning> {
    instability(bench).into_iter().chain(tracing_cost(bench))
}

fn instability(bench: &Bench) -> Option<Warning> {
    let mut unstable =
        bench.variants.iter().filter(|row| row.timing.as_ref().is_some_and(|timing| !timing.stable));
    let first = &unstable.next()?.name;
    let others = Some(unstable.count()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    let message = format!(
        "The median of {first}{} did not settle to 0.5%. Raise --max-time or --samples, and check that nothing else uses the GPU.",
        others.unwrap_or_default()
    );
    Some(Warning::new(Diagnostic::Unstable, message))
}
