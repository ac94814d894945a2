//! A family of kernels as a row of the result: its name, its fate, and where it changed most.

use super::both::{Both, Which};
use super::estimate::Estimate;
use super::report::{Cause, CauseKind, Change, Fate, Whereabouts};
use super::sheet::{Cell, Sheet, kernels, sum};
use crate::analysis::profile::Place;
use std::collections::BTreeMap;

/// A rank is named, and a module alone, if it has this share of a change. Two ranks that changed alike have half each.
const MOST_OF_IT: f64 = 0.75;

/// The key with the largest sum.
pub fn largest<K: Ord>(values: impl Iterator<Item = (K, f64)>) -> Option<(K, f64)> {
    let mut sums: BTreeMap<K, f64> = BTreeMap::new();
    for (key, value) in values {
        *sums.entry(key).or_default() += value;
    }
    sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
}

impl Whereabouts {
    pub(super) fn at(place: &Place) -> Self {
        Self {
            region: place.regions.last().cloned(),
            operator: place.operator.clone(),
            module: place.module.clone(),
            has_other_modules: false,
            source_line: place.line.clone(),
            line_text: place.text.clone(),
            rank: None,
        }
    }

    /// Of the cells with the most `surplus` on the side that has `more`: first the module, then the site in it.
    pub(super) fn of(sheet: &Sheet, cells: &[&Cell], more: Which, surplus: &dyn Fn(&Cell) -> f64) -> Self {
        let module = largest(cells.iter().map(|cell| (cell.site.module, surplus(cell))))
            .and_then(|(module, _)| module);
        let inside = || cells.iter().filter(|cell| cell.site.module == module);
        let site = largest(inside().map(|cell| (cell.site, surplus(cell)))).map(|(site, _)| site);
        // A line is named as the new side has it, where the reviewer looks.
        let there = inside().filter(|cell| Some(cell.site) == site);
        let Some(cell) =
            there.max_by_key(|cell| (cell.side == Which::New, (cell.side == more, cell.mean_ns() as i64)))
        else {
            return Self::default();
        };
        let all: f64 = cells.iter().map(|cell| surplus(cell)).sum();
        let ranks = cells.iter().map(|cell| (cell.profile.rank, surplus(cell)));
        let has_ranks = sheet.parts(more).any(|part| part.profile.rank != cell.profile.rank);
        let rank =
            largest(ranks).filter(|(_, own)| has_ranks && *own > MOST_OF_IT * all).and_then(|(rank, _)| rank);
        let has_other_modules =
            module.is_some() && inside().map(|cell| surplus(cell)).sum::<f64>() <= MOST_OF_IT * all;
        Self { rank, has_other_modules, ..Self::at(cell.place()) }
    }
}

pub fn describe(sheet: &Sheet, cells: &[&Cell], time: &Estimate) -> Cause {
    let kernels = kernels(cells);
    let heaviest = |side| {
        let own = cells.iter().filter(|cell| cell.side == side);
        largest(own.map(|cell| (cell.kernel, cell.mean_ns())))
            .map(|(kernel, _)| sheet.terms.kernels.rows[kernel])
    };
    let rows = Which::BOTH.map(heaviest);
    let row = rows.new.or(rows.base).unwrap_or(cells[0].row());
    let fate = match rows {
        Both { base: None, .. } => Some(Fate::New),
        Both { new: None, .. } => Some(Fate::Gone),
        _ => kernels.base.is_disjoint(&kernels.new).then_some(Fate::Renamed),
    };

    // Each cell's part of the time at equal size.
    let scale = time.levels().zip(sum(cells, Cell::mean_ns)).map(|(level, mean)| level / mean.max(1.0));
    let slower = time.slower();
    let surplus =
        |cell: &Cell| slower.sign() * cell.side.sign() * scale[cell.side] * cell.share * cell.mean_ns();
    let kind = if row.is_transfer { CauseKind::Transfer } else { CauseKind::Kernel };
    let mut cause = Cause::plain(kind, row.short_name.clone(), Change::between(time), false);
    cause.name.clone_from(&row.name);
    cause.fate = fate;
    cause.kernels = kernels.base.union(&kernels.new).count();
    cause.place = Whereabouts::of(sheet, cells, slower, &surplus);
    if fate == Some(Fate::Renamed) {
        cause.renamed_from = rows.base.map(|row| row.short_name.clone());
    }
    if row.is_transfer {
        cause = cause.with_bytes(sum(cells, Cell::bytes));
    }
    cause.with_counts(sum(cells, Cell::count))
}
