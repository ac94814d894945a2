//! Brings steps of different sizes to one, so that longer inputs are not taken for slower code.
//!
//! A step's size is read from its kernels: the inputs of their operators or else their grids, against their usual
//! ones. The median kernel decides, so that a change to one kernel's grid is no change of size.

use super::both::{Both, Which};
use super::estimate::Observed;
use crate::analysis::profile::{Costs, Entry, Series};
use crate::stats::{mean, sorted, weighted_median};
use std::collections::BTreeMap;

/// Sizes within this share of each other are the same.
const SAME_SIZE: f64 = 0.001;
/// Steps are paired by size if this share of one side's have a partner.
const MOSTLY: f64 = 0.75;

/// A value for each step, by side and run.
pub type PerStep<T> = Both<Vec<Vec<T>>>;

enum Method {
    AsRan,
    /// Only steps of a size that both sides have are compared. Each has its size's number.
    Paired {
        classes: PerStep<Option<usize>>,
        count: usize,
    },
    /// Each side's time is read off its own straight line. Each step has its distance from the common size.
    Line(PerStep<f64>),
    /// The sizes are too far apart for that.
    Apart,
}

pub struct Sizes {
    method: Method,
    /// Of each step, where the usual size is 1.
    pub steps: PerStep<f64>,
}

/// A kernel that every step of every run launches equally often, with its entry in each run.
struct Yardstick<'a> {
    entries: Both<Vec<&'a Entry>>,
    ns: f64,
}

fn launches(entry: &Entry) -> Option<f64> {
    entry.slots.iter().map(|slot| (!slot.count_varies).then_some(slot.count)).sum()
}

impl<'a> Yardstick<'a> {
    fn all(&self) -> impl Iterator<Item = &'a Entry> + Clone {
        self.entries.base.iter().chain(&self.entries.new).copied()
    }

    fn is_sound(&self, runs: Both<usize>) -> bool {
        let counts: Vec<Option<f64>> = self.all().map(launches).collect();
        self.entries.as_ref().map(Vec::len) == runs
            && counts.iter().all(|count| count.is_some() && *count == counts[0])
    }

    /// What tells its size, if that is not always the same.
    fn measure(&self) -> Option<fn(&Entry) -> &Series> {
        let measures: [fn(&Entry) -> &Series; 2] = [|entry| &entry.elements, |entry| &entry.blocks];
        measures.into_iter().find(|measure| {
            let mut sizes = self.all().map(measure);
            let first = measure(self.entries.base[0]);
            sizes.clone().all(|own| !own.is_zero()) && sizes.any(|own| own.varies() || own != first)
        })
    }

    fn varies(&self) -> bool {
        self.measure().is_some_and(|measure| self.all().any(|entry| measure(entry).varies()))
    }
}

/// `identity` numbers an entry's kernel, alike on both sides.
fn yardsticks<'a>(
    runs: Both<&[&'a Costs]>,
    identity: &dyn Fn(Which, usize, &Entry) -> usize,
    is_traffic: bool,
) -> Vec<Yardstick<'a>> {
    let mut all: BTreeMap<usize, Yardstick> = BTreeMap::new();
    for side in Which::BOTH {
        for (run, costs) in runs[side].iter().enumerate() {
            for entry in
                costs.entries.iter().filter(|entry| !entry.blocks.is_zero() || !entry.elements.is_zero())
            {
                let own = all
                    .entry(identity(side, run, entry))
                    .or_insert(Yardstick { entries: Both::default(), ns: 0.0 });
                own.entries[side].push(entry);
                own.ns += entry.mean_ns();
            }
        }
    }
    let mut all: Vec<Yardstick> =
        all.into_values().filter(|own| own.is_sound(runs.map(<[_]>::len))).collect();
    let all_ns: f64 = all.iter().map(|own| own.ns).sum();
    all.retain(|own| own.measure().is_some());
    // A size that holds throughout each run is the code's. In a server it is the load's, if most kernels share it.
    let is_load = is_traffic && 2.0 * all.iter().map(|own| own.ns).sum::<f64>() > all_ns;
    all.retain(|own| is_load || own.varies());
    all
}

fn step_sizes(runs: Both<&[&Costs]>, yardsticks: &[Yardstick]) -> PerStep<f64> {
    let scales: Vec<_> = yardsticks
        .iter()
        .filter_map(|own| {
            let measure = own.measure()?;
            Some((own, measure, mean(&Vec::from_iter(own.all().map(|entry| measure(entry).mean())))?))
        })
        .collect();
    Which::BOTH.map(|side| {
        let size = |run: usize, column: usize| {
            let sizes = scales
                .iter()
                .map(|(own, measure, usual)| (measure(own.entries[side][run]).at(column) / usual, own.ns));
            weighted_median(sizes.collect()).unwrap_or(1.0)
        };
        let of_run =
            |(run, costs): (usize, &&Costs)| (0..costs.columns).map(|column| size(run, column)).collect();
        runs[side].iter().enumerate().map(of_run).collect()
    })
}

fn is_same(a: f64, b: f64) -> bool {
    (a - b).abs() <= SAME_SIZE * a.max(b)
}

/// The smallest and the largest of a side's sizes.
#[derive(Clone, Copy)]
struct Span {
    low: f64,
    high: f64,
}

impl Span {
    fn of(runs: &[Vec<f64>]) -> Self {
        let sizes = || runs.iter().flatten().copied();
        Self { low: sizes().fold(f64::INFINITY, f64::min), high: sizes().fold(0.0, f64::max) }
    }

    fn is_point(self) -> bool {
        is_same(self.low, self.high)
    }
}

fn paired(steps: &PerStep<f64>) -> Option<Method> {
    let has = |side: Which, size: f64| steps[side].iter().flatten().any(|own| is_same(*own, size));
    let mut shared = sorted(steps.base.iter().flatten().copied().filter(|size| has(Which::New, *size)));
    shared.dedup_by(|later, earlier| is_same(*later, *earlier));
    let class = |size: &f64| shared.iter().position(|own| is_same(*own, *size));
    let classes: PerStep<Option<usize>> =
        steps.as_ref().map(|runs| runs.iter().map(|run| run.iter().map(class).collect()).collect());
    let is_mostly_paired = |runs: &Vec<Vec<Option<usize>>>| {
        runs.iter().flatten().flatten().count() as f64 >= MOSTLY * runs.iter().flatten().count() as f64
    };
    let has_every_run = classes.as_ref().into_iter().flatten().all(|run| run.iter().any(Option::is_some));
    (has_every_run && classes.as_ref().any(is_mostly_paired))
        .then_some(Method::Paired { classes, count: shared.len() })
}

/// A line reaches half as far beyond its sizes as they are wide.
fn line(steps: &PerStep<f64>) -> Option<Method> {
    let spans = steps.as_ref().map(|runs| Span::of(runs));
    let low = spans.map(|span| span.low).most();
    let high = spans.map(|span| span.high).least();
    let middle = steps.as_ref().try_map(|runs| mean(&runs.concat()))?.mean();
    let common = match spans.into_iter().find(|span| span.is_point()) {
        Some(point) => point.low,
        None => middle.clamp(low.min(high), low.max(high)),
    };
    let distances = |runs: &Vec<Vec<f64>>| {
        runs.iter().map(|run| run.iter().map(|size| size - common).collect()).collect()
    };
    (2.0 * (low - high) < spans.map(|span| span.high - span.low).most())
        .then(|| Method::Line(steps.as_ref().map(distances)))
}

/// Moves each step along the side's line to where the distance is 0.
fn along_line(mut runs: Vec<Vec<f64>>, distances: &[Vec<f64>]) -> Observed {
    let xs = distances.concat();
    let middle = mean(&xs).unwrap_or(0.0);
    let spread: f64 = xs.iter().map(|x| (x - middle).powi(2)).sum();
    if spread < SAME_SIZE.powi(2) {
        return Observed { runs, ..Observed::default() };
    }
    let slope = xs.iter().zip(runs.iter().flatten()).map(|(x, y)| (x - middle) * y).sum::<f64>() / spread;
    for (x, y) in xs.iter().zip(runs.iter_mut().flatten()) {
        *y -= slope * x;
    }
    Observed { runs, spent: 1.0, leverage: middle.powi(2) / spread }
}

/// Scales each step by how its size's time stands to that of all.
fn by_class(values: &PerStep<f64>, classes: &PerStep<Option<usize>>, count: usize) -> Both<Observed> {
    let steps = |side: Which| values[side].iter().flatten().zip(classes[side].iter().flatten());
    let usual = |class: usize| {
        let mean_of = |side| {
            let own = steps(side).filter(|(_, own)| **own == Some(class)).map(|(value, _)| *value);
            mean(&Vec::from_iter(own)).unwrap_or(0.0)
        };
        Which::BOTH.map(mean_of).mean()
    };
    let usual: Vec<f64> = (0..count).map(usual).collect();
    let overall =
        |side| mean(&Vec::from_iter(classes[side].iter().flatten().flatten().map(|class| usual[*class])));
    let overall = Which::BOTH.map(|side| overall(side).unwrap_or(0.0)).mean();
    let scaled = |(value, class): (&f64, &Option<usize>)| {
        class.map(|class| if usual[class] > 0.0 { value / usual[class] * overall } else { overall })
    };
    Which::BOTH.map(|side| {
        let runs = values[side].iter().zip(&classes[side]);
        let runs = runs.map(|(values, classes)| values.iter().zip(classes).filter_map(scaled).collect());
        Observed { runs: runs.collect(), spent: (count - 1) as f64 / 2.0, leverage: 0.0 }
    })
}

pub fn as_ran(values: PerStep<f64>) -> Both<Observed> {
    values.map(|runs| Observed { runs, ..Observed::default() })
}

impl Sizes {
    /// `identity` numbers the kernel of an entry in a side's run.
    pub fn of(
        runs: Both<&[&Costs]>,
        identity: &dyn Fn(Which, usize, &Entry) -> usize,
        is_traffic: bool,
    ) -> Self {
        let yardsticks = yardsticks(runs, identity, is_traffic);
        let steps = step_sizes(runs, &yardsticks);
        let method = if yardsticks.is_empty() {
            Method::AsRan
        } else {
            paired(&steps).or_else(|| line(&steps)).unwrap_or(Method::Apart)
        };
        Self { method, steps }
    }

    pub fn are_equalised(&self) -> bool {
        matches!(self.method, Method::Paired { .. } | Method::Line(_))
    }

    pub fn are_apart(&self) -> bool {
        matches!(self.method, Method::Apart)
    }

    pub fn largest(&self) -> Both<f64> {
        self.steps.as_ref().map(|runs| Span::of(runs).high)
    }

    /// What each step would have taken at the common size.
    pub fn equalise(&self, values: PerStep<f64>) -> Both<Observed> {
        match &self.method {
            Method::AsRan | Method::Apart => as_ran(values),
            Method::Paired { classes, count } => by_class(&values, classes, *count),
            Method::Line(distances) => {
                values.zip(distances.as_ref()).map(|(runs, own)| along_line(runs, own))
            }
        }
    }
}
