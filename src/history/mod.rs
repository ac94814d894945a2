//! `history`: many runs, from any number of machines, as trends over commits and as a leaderboard.
//! A failed run is counted and listed, but gives no figure to either: its recording is partial.

mod board;
mod changes;
mod gather;
mod kernels;
mod run;
mod trend;

pub use board::{Board, Cell, Layout};
pub use changes::State;
pub use run::{Outcome, Run};
pub use trend::{Change, Series};

use crate::error::problem;
use crate::model::{Diagnostic, Warning};
use crate::query::Listing;
use crate::store::Catalogue;
use anyhow::Result;
use kernels::{KernelName, Kernels};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use trend::Gauge;

#[derive(Default)]
pub struct Request {
    /// Folders and files; the catalogue if there are none.
    pub places: Vec<PathBuf>,
    pub kernel: Option<String>,
    /// A run passes with any one of these in its machine's name.
    pub machines: Vec<String>,
    /// A run passes with one of the values given for each key.
    pub tags: Vec<(String, String)>,
    pub status: Option<Outcome>,
    /// The keys that part one trend from another, where not the usual ones.
    pub series: Vec<String>,
    pub threshold_pct: f64,
    pub layout: Layout,
    pub limit: Option<usize>,
}

#[derive(Serialize)]
pub struct History {
    pub places: Vec<String>,
    /// How many runs there were before the filters.
    pub found: usize,
    /// The kernel whose time is shown, in place of all GPU work.
    pub kernel: Option<KernelName>,
    pub threshold_pct: f64,
    pub series: Listing<Series>,
    pub leaderboard: Option<Board>,
    /// Whatever `--status` says, so that failures are never hidden.
    pub machines: Vec<Machine>,
    /// Oldest first. Other parts refer to a run by its place here.
    pub runs: Vec<Run>,
    /// Those that the limit cut off.
    #[serde(skip)]
    later_series: Vec<Series>,
    #[serde(skip)]
    kernels: Kernels,
    #[serde(skip)]
    series_keys: Vec<String>,
    #[serde(skip)]
    pub limit: Option<usize>,
}

#[derive(Serialize)]
pub struct Machine {
    pub name: String,
    pub runs: u64,
    pub failed: u64,
    /// Like the rest, of its newest run.
    pub gpu: Option<String>,
    pub driver: Option<String>,
    pub cuda: Option<String>,
    pub last_run: Option<String>,
}

fn machines(runs: &[Run]) -> Vec<Machine> {
    let mut by_name: BTreeMap<&str, Vec<&Run>> = BTreeMap::new();
    runs.iter().for_each(|run| by_name.entry(&run.machine).or_default().push(run));
    let machine = |runs: Vec<&Run>| {
        let newest = runs.iter().max_by_key(|run| run.created_ms)?;
        Some(Machine {
            name: newest.machine.clone(),
            runs: runs.len() as u64,
            failed: runs.iter().filter(|run| run.status == Outcome::Failed).count() as u64,
            gpu: newest.gpu.clone(),
            driver: newest.driver.clone(),
            cuda: newest.cuda.clone(),
            last_run: newest.created.clone(),
        })
    };
    by_name.into_values().filter_map(machine).collect()
}

impl Request {
    fn selects(&self, run: &Run) -> bool {
        let is_named = |text: &String| crate::model::contains_text(&run.machine, text);
        let has_tag = |key: &String| {
            self.tags.iter().any(|(own, value)| own == key && run.tags.get(key) == Some(value))
        };
        (self.machines.is_empty() || self.machines.iter().any(is_named))
            && self.tags.iter().all(|(key, _)| has_tag(key))
    }

    /// A key that no run has is a slip, which would otherwise show as a column of dashes.
    fn check_keys(&self, runs: &[Run]) -> Result<()> {
        let tags = runs.iter().flat_map(|run| run.tags.keys().map(String::as_str));
        let known: BTreeSet<&str> = tags.chain(Run::KEYS).collect();
        match self.series.iter().chain(self.layout.keys()).find(|key| !known.contains(key.as_str())) {
            Some(key) if !runs.is_empty() => Err(problem(
                Diagnostic::UnknownKey,
                format!("no run has the tag {key}"),
                format!(
                    "The keys are: {}. `collect --tag KEY=VALUE` sets a tag.",
                    Vec::from_iter(known).join(", ")
                ),
            )),
            _ => Ok(()),
        }
    }
}

pub fn history(catalogue: &Catalogue, request: &Request, warnings: &mut Vec<Warning>) -> Result<History> {
    let mut kernels = Kernels::default();
    let mut runs = gather::runs(catalogue, &request.places, &mut kernels, warnings);
    request.check_keys(&runs)?;
    let found = runs.len();
    let metric = match &request.kernel {
        Some(text) if found > 0 => Some(kernels.find(text)?),
        _ => None,
    };
    runs.retain(|run| request.selects(run));
    let machines = machines(&runs);
    runs.retain(|run| request.status.is_none_or(|status| status == run.status));
    runs.iter_mut().for_each(|run| run.value_ns = run.value(metric));
    for run in runs.iter().filter(|run| run.is_incomplete && run.status == Outcome::Ok) {
        warnings.push(Warning::new(
            Diagnostic::IncompleteRun,
            format!("{} lost GPU events, so its times are too low.", run.path),
        ));
    }
    let places =
        if request.places.is_empty() { std::slice::from_ref(&catalogue.folder) } else { &request.places };
    let gauge = Gauge { metric, kernels: &kernels, threshold_pct: request.threshold_pct };
    let mut series = trend::trends(&runs, &request.series, &gauge);
    let later_series = series.split_off(series.len().min(request.limit.unwrap_or(usize::MAX)));
    Ok(History {
        places: places.iter().map(|place| place.display().to_string()).collect(),
        found,
        kernel: metric.map(|kernel| kernels.name(kernel).clone()),
        threshold_pct: request.threshold_pct,
        series: Listing { rows: series, more: later_series.len() },
        leaderboard: board::board(&runs, &request.layout, request.limit, warnings),
        machines,
        runs,
        later_series,
        kernels,
        series_keys: request.series.clone(),
        limit: request.limit,
    })
}

/// The series of one kernel, or of all GPU work.
#[derive(Serialize)]
pub struct Trends<'a> {
    kernel: Option<&'a KernelName>,
    series: Vec<Series>,
}

impl History {
    /// Whatever the limit, which must not hide a change.
    pub fn all_series(&self) -> impl Iterator<Item = &Series> {
        self.series.iter().chain(&self.later_series)
    }

    /// Those of all GPU work and of the `most` largest kernels, but for the one that was asked for.
    pub fn other_trends(&self, most: usize) -> Vec<Trends<'_>> {
        let times = self.runs.iter().flat_map(|run| &run.kernels).map(|(id, ns)| (*id, *ns));
        let largest = self.kernels.largest(times, most);
        let mut others = Vec::new();
        for metric in std::iter::once(None).chain(largest.into_iter().map(Some)) {
            let kernel = metric.map(|id| self.kernels.name(id));
            if kernel != self.kernel.as_ref() {
                let gauge = Gauge { metric, kernels: &self.kernels, threshold_pct: self.threshold_pct };
                others.push(Trends { kernel, series: trend::trends(&self.runs, &self.series_keys, &gauge) });
            }
        }
        others
    }
}
