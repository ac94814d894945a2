//! Finds the places where the host takes far longer on one side, while its pace elsewhere is the same.
//!
//! Between two runs of one program the host's pace differs by tens of percent, but it does so everywhere.

use super::both::{Both, Which};
use super::describe::largest;
use super::report::{Cause, CauseKind, Change, Whereabouts};
use super::sheet::{Cell, Cells, Sheet, sum};
use super::sites::Site;
use crate::analysis::idle_places::Doing;
use crate::stats::median;
use std::collections::BTreeMap;

/// A stall is this many times what the place takes on the other side, at this side's pace. On H100 hosts, cuDNN's
/// planning took 1.4 times as long in one run of gen.py as in another.
const STALL_FACTOR: f64 = 2.0;
/// Less than this share of a step is not worth a row.
const LEAST_SHARE: f64 = 0.01;
/// Fewer steps cannot show that a stall comes again.
const FEWEST_STEPS: usize = 3;

/// The way to the launches of one family at one site.
struct Stop<'s, 'a> {
    cells: Cells<'s, 'a>,
    lead_ns: Both<f64>,
    calls: Both<f64>,
}

impl Stop<'_, '_> {
    /// Whether one side runs this work from a graph. The other's time on the way is then the cost of launching.
    fn is_in_graph_once(&self) -> bool {
        self.calls.least() == 0.0 && self.cells.iter().any(|cell| cell.slot.replayed > 0.0)
    }

    fn per_call_ns(&self, side: Which) -> Option<f64> {
        (self.calls[side] > 0.0 && self.lead_ns[side] > 0.0).then(|| self.lead_ns[side] / self.calls[side])
    }
}

fn stops<'s, 'a>(
    sheet: &Sheet,
    families: &[Cells<'s, 'a>],
    is_judged: &dyn Fn(&Cell) -> bool,
) -> Vec<Stop<'s, 'a>> {
    let mut by_site: BTreeMap<(usize, Site), Cells> = BTreeMap::new();
    for (at, family) in families.iter().enumerate() {
        for cell in family.iter().filter(|cell| is_judged(cell)) {
            by_site.entry((at, cell.site)).or_default().push(cell);
        }
    }
    let stop = |cells: Cells<'s, 'a>| Stop {
        lead_ns: sum(&cells, |cell| cell.slot.lead_ns.mean()),
        calls: sum(&cells, |cell| sheet.calls(cell)),
        cells,
    };
    by_site.into_values().map(stop).collect()
}

/// How one side's host usually gets from launch to launch.
struct Pace {
    /// Against the other side's. A quicker host excuses nothing.
    factor: f64,
    per_call_ns: f64,
}

impl Pace {
    fn of(stops: &[Stop], side: Which) -> Self {
        let factors =
            stops.iter().filter_map(|stop| Some(stop.per_call_ns(side)? / stop.per_call_ns(side.other())?));
        Self {
            factor: median(factors).unwrap_or(1.0).max(1.0),
            per_call_ns: median(stops.iter().filter_map(|stop| stop.per_call_ns(side))).unwrap_or(0.0),
        }
    }
}

fn name(doing: Option<Doing>, before: &str) -> String {
    match doing {
        Some(doing @ (Doing::GarbageCollection | Doing::Compiling | Doing::Allocating | Doing::Staging)) => {
            format!("host stall ({doing})")
        }
        _ => format!("host stall before {before}"),
    }
}

/// Names where the host was seen, or else the launch that was late.
fn describe(sheet: &Sheet, stop: &Stop, stalled: Which, change: Change) -> Cause {
    let surplus = |cell: &Cell| stalled.sign() * cell.side.sign() * cell.share * cell.slot.lead_ns.mean();
    let late = Whereabouts::of(sheet, &stop.cells, stalled, &surplus);
    let longest = largest(stop.cells.iter().enumerate().map(|(at, cell)| (at, surplus(cell))));
    let cell = stop.cells[longest.map_or(0, |(at, _)| at)];
    let before = cell.slot.held.map_or(cell.row(), |held| &cell.profile.rows[held.row]);
    let name = name(cell.slot.held.map(|held| held.doing), &before.short_name);
    let seen =
        cell.slot.held.map(|held| &cell.profile.places[held.place]).filter(|place| place.line.is_some());
    let place =
        seen.map_or_else(|| late.clone(), |place| Whereabouts { rank: late.rank, ..Whereabouts::at(place) });
    Cause { place, ..Cause::plain(CauseKind::Idle, name, change, true) }
}

/// Each stall, with the host's time there as its change. `step_ns` is the faster side's step.
pub fn find(
    sheet: &Sheet,
    families: &[Cells],
    is_judged: &dyn Fn(&Cell) -> bool,
    step_ns: f64,
) -> Vec<Cause> {
    if sheet.terms.has_format_1 || sheet.fewest_steps().any(|steps| steps < FEWEST_STEPS) {
        return Vec::new();
    }
    let stops = stops(sheet, families, is_judged);
    let paces = Which::BOTH.map(|side| Pace::of(&stops, side));
    let least_ns = LEAST_SHARE * step_ns;
    let mut stalls = Vec::new();
    for stop in stops.iter().filter(|stop| stop.lead_ns.most() >= least_ns && !stop.is_in_graph_once()) {
        let time = sheet.lead_time(&stop.cells);
        let stalled = time.slower();
        let pace = &paces[stalled];
        let more_calls = (stop.calls[stalled] - stop.calls[stalled.other()]).max(0.0);
        let expected_ns = pace.factor * time.levels().least() + more_calls * pace.per_call_ns;
        if time.levels().most() >= STALL_FACTOR * expected_ns && time.differs_by(least_ns) {
            stalls.push(describe(sheet, stop, stalled, Change::between(&time)));
        }
    }
    stalls
}

/// Makes one of the stalls at each line, named after the longest.
pub fn by_line(mut stalls: Vec<Cause>) -> Vec<Cause> {
    stalls.sort_by_key(|stall| std::cmp::Reverse(stall.change.delta_ns.abs()));
    let mut joined: Vec<Cause> = Vec::new();
    for stall in stalls {
        let line = &stall.place.source_line;
        match joined.iter_mut().find(|known| line.is_some() && known.place.source_line == *line) {
            Some(known) => known.change = Change::together([&known.change, &stall.change].into_iter()),
            None => joined.push(stall),
        }
    }
    joined
}
