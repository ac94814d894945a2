//! A series is the runs that can be compared: the same machine, GPU, command, tags and steps. It has a point
//! for each commit, the median of the runs there. A run on a dirty tree or outside git is a point of its own.

use super::changes::{State, shifts};
use super::kernels::{Kernels, Metric};
use super::run::{Outcome, Run};
use crate::model::Ns;
use crate::stats::median_ns;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub struct Gauge<'a> {
    pub metric: Metric,
    pub kernels: &'a Kernels,
    pub threshold_pct: f64,
}

#[derive(Serialize)]
pub struct Series {
    pub name: String,
    /// Whether its times are per steady step, or of the whole run.
    pub per_step: bool,
    pub points: Vec<Point>,
    pub changes: Vec<Change>,
}

#[derive(Serialize)]
pub struct Point {
    /// The short commit, with `+` and the session's name if the tree was dirty; without one, that name.
    pub label: String,
    /// 0 where the kernel did not run.
    pub value_ns: Ns,
    pub runs: Vec<usize>,
}

#[derive(Serialize)]
pub struct Change {
    /// The first point that has the new value.
    pub point: usize,
    pub label: String,
    pub commit: Option<String>,
    pub subject: Option<String>,
    pub before_ns: Ns,
    pub after_ns: Ns,
    /// `None` where there was nothing before.
    pub change_pct: Option<f64>,
    pub state: State,
    /// The kernel that moved most that way since the point before.
    pub cause: Option<Cause>,
}

#[derive(Serialize)]
pub struct Cause {
    pub short_name: String,
    pub delta_ns: Ns,
}

/// The words that name a run's series. The GPU is among them if its machine has had several.
fn series_words(run: &Run, keys: &[String], names_gpu: bool) -> Vec<String> {
    let word = |key: &str| match run.key(key) {
        Some(value) if Run::KEYS.contains(&key) => value.to_owned(),
        value => format!("{key}={}", value.unwrap_or("-")),
    };
    if !keys.is_empty() {
        return keys.iter().map(|key| word(key)).collect();
    }
    let gpu = if names_gpu { run.gpu.as_ref().map(|gpu| format!("({gpu})")) } else { None };
    let tags = run.tags.keys().filter(|key| *key != "machine").map(|key| word(key));
    [Some(run.machine.clone()), gpu, run.command.clone()].into_iter().flatten().chain(tags).collect()
}

fn value(runs: &[Run], members: &[usize], metric: Metric) -> Ns {
    median_ns(members.iter().map(|at| runs[*at].value(metric).unwrap_or(0))).unwrap_or(0)
}

fn points(runs: &[Run], members: Vec<usize>, metric: Metric) -> Vec<Point> {
    let mut points = Vec::<Point>::new();
    let mut by_commit = HashMap::new();
    for at in members {
        let run = &runs[at];
        let next = points.len();
        let clean = if run.dirty { None } else { run.commit.as_deref() };
        let place = clean.map_or(next, |commit| *by_commit.entry(commit).or_insert(next));
        if place == next {
            let label = match run.short_commit() {
                Some(commit) if run.dirty => format!("{commit}+{}", run.name),
                commit => commit.unwrap_or(&run.name).to_owned(),
            };
            points.push(Point { label, value_ns: 0, runs: Vec::new() });
        }
        points[place].runs.push(at);
    }
    points.iter_mut().for_each(|point| point.value_ns = value(runs, &point.runs, metric));
    points
}

fn cause(runs: &[Run], before: &Point, after: &Point, rose: bool, kernels: &Kernels) -> Option<Cause> {
    let ids: BTreeSet<_> =
        before.runs.iter().chain(&after.runs).flat_map(|at| runs[*at].kernels.keys()).collect();
    let delta = |id| value(runs, &after.runs, Some(id)).saturating_sub(value(runs, &before.runs, Some(id)));
    let moved = ids.into_iter().map(|id| (*id, delta(*id))).filter(|(_, ns)| *ns != 0 && (*ns > 0) == rose);
    let (id, delta_ns) = moved.max_by_key(|(_, ns)| ns.unsigned_abs())?;
    Some(Cause { short_name: kernels.name(id).short_name.clone(), delta_ns })
}

fn changes(runs: &[Run], points: &[Point], gauge: &Gauge) -> Vec<Change> {
    let values: Vec<Ns> = points.iter().map(|point| point.value_ns).collect();
    let change = |shift: super::changes::Shift| {
        let point = &points[shift.at];
        let before_ns = shift.level_ns;
        let run = &runs[point.runs[0]];
        let rose = point.value_ns > before_ns;
        Change {
            point: shift.at,
            label: point.label.clone(),
            commit: run.commit.clone(),
            subject: if run.dirty { None } else { run.subject.clone() },
            before_ns,
            after_ns: point.value_ns,
            change_pct: (before_ns > 0).then(|| 100.0 * (point.value_ns as f64 / before_ns as f64 - 1.0)),
            state: shift.state,
            cause: match gauge.metric {
                None => cause(runs, &points[shift.at - 1], point, rose, gauge.kernels),
                Some(_) => None,
            },
        }
    };
    shifts(&values, gauge.threshold_pct).into_iter().map(change).collect()
}

/// In order of their names. `runs` are oldest first.
pub fn trends(runs: &[Run], keys: &[String], gauge: &Gauge) -> Vec<Series> {
    let mut gpus: HashMap<&str, BTreeSet<Option<&str>>> = HashMap::new();
    for run in runs {
        gpus.entry(&run.machine).or_default().insert(run.gpu.as_deref());
    }
    let mut groups: BTreeMap<(Vec<String>, bool), Vec<usize>> = BTreeMap::new();
    for (at, run) in runs.iter().enumerate().filter(|(_, run)| run.status == Outcome::Ok) {
        let words = series_words(run, keys, gpus[run.machine.as_str()].len() > 1);
        groups.entry((words, run.per_step())).or_default().push(at);
    }
    // An epoch is no slower batch.
    for ((words, per_step), members) in std::mem::take(&mut groups) {
        let is_mixed = members.iter().any(|at| runs[*at].step_region != runs[members[0]].step_region);
        for at in members {
            let unit =
                is_mixed.then(|| format!("per {}", runs[at].step_region.as_deref().unwrap_or("period")));
            groups.entry((words.iter().cloned().chain(unit).collect(), per_step)).or_default().push(at);
        }
    }
    groups.retain(|_, members| members.iter().any(|at| runs[*at].value(gauge.metric).is_some()));
    let series = |((words, per_step), members): ((Vec<String>, bool), _)| {
        let points = points(runs, members, gauge.metric);
        Series { name: words.join(" "), per_step, changes: changes(runs, &points, gauge), points }
    };
    groups.into_iter().map(series).collect()
}
