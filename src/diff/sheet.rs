//! One kind of step on both sides, laid out so that the time of any part of its work can be estimated.

use super::both::{Both, Which};
use super::estimate::Estimate;
use super::kernels::Kernels;
use super::sites::{Site, Sites};
use super::sizes::{PerStep, Sizes, as_ran};
use crate::analysis::mask::Filter;
use crate::analysis::profile::{Costs, Entry, HostCosts, Place, Profile, Rhythm, Row, Series, Slot};
use crate::model::Class;
use crate::stats::median;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

/// The table of one process in one run.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub profile: &'a Profile,
    pub costs: &'a Costs,
}

/// What all kinds of a comparison share.
pub struct Terms<'a> {
    pub kernels: Kernels<'a>,
    pub sites: Sites<'a>,
    /// `--focus`, `--ignore` and the `ignore` of gate.toml.
    pub names: Filter,
    /// Such a summary knows durations, and not what they add to their streams. Nor does it know the host's way.
    pub has_format_1: bool,
    /// Not where only one side took stacks.
    pub has_same_overhead: bool,
    /// A variant that only one sweep of a benchmark tried is neither a gain nor a loss.
    pub needs_both_sides: bool,
}

/// A process or a rank, and its counterpart.
pub struct Process<'a> {
    /// By run.
    pub parts: Both<Vec<Part<'a>>>,
    pub sizes: Sizes,
}

/// A kernel's launches at one place, in one part.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub side: Which,
    pub process: usize,
    pub run: usize,
    /// What it weighs in a mean over the side's processes and runs.
    pub share: f64,
    pub profile: &'a Profile,
    pub entry: &'a Entry,
    /// Its entry's position in the order of first launches.
    pub position: usize,
    pub slot: &'a Slot,
    pub kernel: usize,
    pub site: Site<'a>,
    /// How often per step its rare work is taken to come.
    rate: f64,
}

impl<'a> Cell<'a> {
    pub fn row(&self) -> &'a Row {
        &self.profile.rows[self.entry.row]
    }

    pub fn place(&self) -> &'a Place {
        &self.profile.places[self.slot.place]
    }

    /// Launches per step.
    pub fn count(&self) -> f64 {
        self.slot.count + self.slot.rare.map_or(0.0, |rare| rare.count * self.rate)
    }

    pub fn bytes(&self) -> f64 {
        self.slot.bytes + self.slot.rare.map_or(0.0, |rare| rare.bytes * self.rate)
    }

    fn rare_ns(&self) -> f64 {
        self.slot.rare.map_or(0.0, |rare| rare.ns * self.rate)
    }

    /// The plain mean, which serves to say where a change lies.
    pub fn mean_ns(&self) -> f64 {
        self.slot.ns.mean() + self.rare_ns()
    }
}

/// Some of a sheet's cells.
pub type Cells<'s, 'a> = Vec<&'s Cell<'a>>;

/// Each side's mean of a value over its processes and runs.
pub fn sum<'a>(cells: &[&Cell<'a>], value: impl Fn(&Cell<'a>) -> f64) -> Both<f64> {
    let mut sums = Both::<f64>::default();
    for cell in cells {
        sums[cell.side] += cell.share * value(cell);
    }
    sums
}

/// The kernels that each side launches.
pub fn kernels(cells: &[&Cell]) -> Both<BTreeSet<usize>> {
    Which::BOTH.map(|side| cells.iter().filter(|cell| cell.side == side).map(|cell| cell.kernel).collect())
}

pub struct Sheet<'a> {
    pub terms: &'a Terms<'a>,
    pub processes: Vec<Process<'a>>,
    pub cells: Vec<Cell<'a>>,
    /// By how much rare work that only one side has would have changed a step. It is left out.
    pub left_out_ns: f64,
}

impl<'a> Sheet<'a> {
    /// `runs` has each run's parts, and no list in it is empty.
    pub fn new(terms: &'a Terms<'a>, runs: Both<&[Vec<Part<'a>>]>, is_traffic: bool) -> Self {
        Self::between(terms, Which::BOTH, runs, is_traffic)
    }

    /// One side's runs against themselves.
    pub fn of_one_side(terms: &'a Terms<'a>, side: Which, runs: &[Vec<Part<'a>>]) -> Self {
        Self::between(terms, Which::BOTH.map(|_| side), Which::BOTH.map(|_| runs), false)
    }

    /// `origins` say whose names each side's runs have.
    fn between(
        terms: &'a Terms<'a>,
        origins: Both<Which>,
        runs: Both<&[Vec<Part<'a>>]>,
        is_traffic: bool,
    ) -> Self {
        let count = runs.into_iter().flatten().map(Vec::len).max().unwrap_or(0);
        let mut sheet = Self { terms, processes: Vec::new(), cells: Vec::new(), left_out_ns: 0.0 };
        for process in 0..count {
            let parts =
                runs.map(|runs| Vec::from_iter(runs.iter().map(|parts| parts[process % parts.len()])));
            for side in Which::BOTH {
                sheet.add_cells(side, origins[side], &parts[side], count);
            }
            let costs = parts.as_ref().map(|parts| Vec::from_iter(parts.iter().map(|part| part.costs)));
            let identity = |side, run: usize, entry: &Entry| {
                terms.kernels.number(origins[side], &parts[side][run].profile.rows[entry.row])
            };
            let sizes = Sizes::of(costs.as_ref().map(Vec::as_slice), &identity, is_traffic);
            sheet.processes.push(Process { parts, sizes });
        }
        sheet.even_out();
        sheet
    }

    /// `runs` are those of the next of all `processes`.
    fn add_cells(&mut self, side: Which, origin: Which, runs: &[Part<'a>], processes: usize) {
        let Terms { kernels, sites, names, needs_both_sides, .. } = self.terms;
        let process = self.processes.len();
        let share = 1.0 / (processes * runs.len()) as f64;
        for (run, &Part { profile, costs }) in runs.iter().enumerate() {
            for (position, entry) in costs.entries.iter().enumerate() {
                let row = &profile.rows[entry.row];
                let kernel = kernels.number(origin, row);
                if !names.passes(&[&row.name, &row.short_name])
                    || *needs_both_sides && !kernels.is_shared[kernel]
                {
                    continue;
                }
                self.cells.extend(entry.slots.iter().map(|slot| {
                    let site = sites.site(origin, &profile.places[slot.place]);
                    Cell {
                        side,
                        process,
                        run,
                        share,
                        profile,
                        entry,
                        position,
                        slot,
                        kernel,
                        site,
                        rate: 0.0,
                    }
                }));
            }
        }
    }

    /// Work that comes every so many steps falls into a run once more or less, as the run's length has it. Unless
    /// the runs show that its pace changed, it is taken to come equally often. What no run has twice may be chance.
    fn even_out(&mut self) {
        let trade =
            |cell: &Cell<'a>| -> (Option<Class>, &'a [String]) { (cell.row().class, cell.site.regions) };
        let mut rhythms: FxHashMap<_, Both<Vec<Rhythm>>> = FxHashMap::default();
        for cell in &self.cells {
            if let Some(rare) = cell.slot.rare {
                rhythms.entry(trade(cell)).or_default()[cell.side].push(rare.rhythm);
            }
        }
        let steps = self.fewest_steps();
        let joint = |all: Both<Vec<Rhythm>>| {
            all.zip(steps).map(|(own, steps)| Rhythm::joint(&own).unwrap_or(Rhythm::absent(steps)))
        };
        let rhythms: FxHashMap<_, Both<Rhythm>> =
            rhythms.into_iter().map(|(trade, all)| (trade, joint(all))).collect();
        for cell in &mut self.cells {
            let (Some(rare), Some(rhythm)) = (cell.slot.rare, rhythms.get(&trade(cell))) else { continue };
            let recurs = rhythm.any(|own| own.longest.is_some());
            let common = if recurs { rhythm.map(|own| own.rate).least() } else { 0.0 };
            cell.rate = if rhythm.base.differs_from(&rhythm.new) { rare.rhythm.rate } else { common };
            if cell.rate == 0.0 {
                self.left_out_ns += cell.side.sign() * cell.share * rare.ns * rare.rhythm.rate;
            }
        }
    }

    pub fn parts(&self, side: Which) -> impl Iterator<Item = &Part<'a>> {
        self.processes.iter().flat_map(move |process| &process.parts[side])
    }

    pub fn fewest_steps(&self) -> Both<usize> {
        Which::BOTH.map(|side| self.parts(side).map(|part| part.costs.steps).min().unwrap_or(0))
    }

    pub fn select(&self, wanted: impl Fn(&Cell<'a>) -> bool) -> Cells<'_, 'a> {
        self.cells.iter().filter(|cell| wanted(cell)).collect()
    }

    /// For each of `processes`, the sum of `value` over `cells` in each column.
    fn sums(
        &self,
        processes: Range<usize>,
        cells: &[&Cell<'a>],
        value: impl Fn(&Cell, usize) -> f64,
    ) -> Vec<PerStep<f64>> {
        let zeros = |parts: &Vec<Part>| parts.iter().map(|part| vec![0.0; part.costs.columns]).collect();
        let mut sums: Vec<PerStep<f64>> =
            self.processes[processes.clone()].iter().map(|own| own.parts.as_ref().map(zeros)).collect();
        for cell in cells.iter().filter(|cell| processes.contains(&cell.process)) {
            let columns = &mut sums[cell.process - processes.start][cell.side][cell.run];
            for (column, sum) in columns.iter_mut().enumerate() {
                *sum += value(cell, column);
            }
        }
        sums
    }

    /// The GPU time of `cells` per step, at equal size.
    pub fn gpu_time(&self, cells: &[&Cell<'a>]) -> Estimate {
        self.gpu_time_in(0..self.processes.len(), cells)
    }

    pub fn gpu_time_in(&self, processes: Range<usize>, cells: &[&Cell<'a>]) -> Estimate {
        let overlap_ns = |cell: &Cell| if self.terms.has_format_1 { cell.slot.overlap_ns } else { 0.0 };
        let ns = |cell: &Cell, column| cell.slot.ns.at(column) + cell.rare_ns() + overlap_ns(cell);
        let sums = self.sums(processes.clone(), cells, ns).into_iter().zip(&self.processes[processes]);
        let mut estimate = Estimate::of(sums.map(|(sums, process)| process.sizes.equalise(sums)));
        estimate.follows_data = cells.iter().any(|cell| cell.slot.count_varies);
        estimate
    }

    /// Launch calls in a step without rare work.
    pub fn calls(&self, cell: &Cell) -> f64 {
        cell.slot.count - if self.terms.has_format_1 { 0.0 } else { cell.slot.replayed }
    }

    /// The host's time per step on its way to `cells`.
    pub fn lead_time(&self, cells: &[&Cell<'a>]) -> Estimate {
        let sums = self.sums(0..self.processes.len(), cells, |cell, column| cell.slot.lead_ns.at(column));
        Estimate::of(sums.into_iter().map(as_ran))
    }

    pub fn has_timeline(&self) -> bool {
        Which::BOTH.all(|side| self.parts(side).all(|part| part.costs.host.is_some()))
    }

    /// `steps` gives a part's values. Without a timeline there are none.
    fn of_host(&self, steps: impl Fn(&HostCosts, usize) -> Vec<f64>) -> Estimate {
        let steps = |part: &Part| {
            part.costs.host.as_ref().map(|host| steps(host, part.costs.columns)).unwrap_or_default()
        };
        let runs =
            |process: &Process| as_ran(process.parts.as_ref().map(|parts| parts.iter().map(steps).collect()));
        Estimate::of(self.processes.iter().map(runs))
    }

    /// A time of the whole step, as it ran.
    pub fn step_time(&self, series: fn(&HostCosts) -> &Series) -> Estimate {
        self.of_host(|host, columns| (0..columns).map(|column| series(host).at(column)).collect())
    }

    /// From one step to the next. A summary of format 1 has only the median.
    pub fn wall_time(&self) -> Estimate {
        if self.terms.has_format_1 {
            self.of_host(|host, _| Vec::from_iter(median(host.wall_ns.values())))
        } else {
            self.step_time(|host| &host.wall_ns)
        }
    }

    /// How large the steps are, where the usual size is 1.
    pub fn size(&self) -> Estimate {
        Estimate::of(self.processes.iter().map(|process| as_ran(process.sizes.steps.clone())))
    }

    pub fn is_equalised(&self) -> bool {
        self.processes.iter().any(|process| process.sizes.are_equalised())
    }

    pub fn sizes_are_apart(&self) -> bool {
        self.processes.iter().any(|process| process.sizes.are_apart())
    }
}
