//! The leaderboard: a cell for each combination of some keys, represented by its run with the most
//! steps and then the newest. The dashboard's leaderboard.js follows the same rules under its filters.

use super::run::{Outcome, Run};
use crate::model::{Diagnostic, Ns, Warning};
use crate::query::Listing;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Default, Serialize)]
pub struct Layout {
    /// The keys of a row.
    pub by: Vec<String>,
    /// The key whose values stand side by side.
    pub pivot: Option<String>,
    /// A cell's speed-up is against the cell that has this value for this key, and its other keys.
    pub baseline: Option<(String, String)>,
}

impl Layout {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.by.iter().chain(&self.pivot).chain(self.baseline.as_ref().map(|(key, _)| key))
    }

    /// Fills in what the flags imply: each key is used once, and the baseline's is among them.
    fn completed(&self) -> Self {
        let mut layout = self.clone();
        let mut seen = BTreeSet::new();
        if layout.by.is_empty() {
            layout.by.push("machine".to_owned());
        }
        match &self.baseline {
            Some((key, _)) if layout.pivot.is_none() && !layout.by.contains(key) => {
                layout.pivot = Some(key.clone())
            }
            Some((key, _)) => layout.by.push(key.clone()),
            None => {}
        }
        layout.by.retain(|key| Some(key) != layout.pivot.as_ref() && seen.insert(key.clone()));
        layout
    }
}

#[derive(Serialize)]
pub struct Board {
    #[serde(flatten)]
    pub layout: Layout,
    /// The pivot's values, the baseline first. One `None` without a pivot.
    pub columns: Vec<Option<String>>,
    /// By their fastest cell. Times of whole runs come after those per step.
    pub rows: Listing<BoardRow>,
}

#[derive(Serialize)]
pub struct BoardRow {
    /// A value for each of `by`, or `None` for runs without that tag.
    pub key: Vec<Option<String>>,
    /// One for each column.
    pub cells: Vec<Option<Cell>>,
}

#[derive(Serialize)]
pub struct Cell {
    pub value_ns: Ns,
    pub per_step: bool,
    /// The baseline's time over its own: above 1 is faster.
    pub speedup: Option<f64>,
    /// The run that represents it, out of how many.
    pub run: usize,
    pub runs: u64,
}

/// `None` unless `layout` asks for one.
pub fn board(
    runs: &[Run],
    layout: &Layout,
    limit: Option<usize>,
    warnings: &mut Vec<Warning>,
) -> Option<Board> {
    layout.keys().next()?;
    let layout = layout.completed();
    // The keys of the row, and then the column's.
    let keys = || layout.by.iter().map(Some).chain([layout.pivot.as_ref()]);
    let mut cells: BTreeMap<Vec<Option<&str>>, Cell> = BTreeMap::new();
    let rank = |at: usize| (runs[at].steps, runs[at].created_ms);
    for (at, run) in runs.iter().enumerate().filter(|(_, run)| run.status == Outcome::Ok) {
        let Some(value_ns) = run.value_ns else { continue };
        let own = |runs| Cell { value_ns, per_step: run.per_step(), speedup: None, run: at, runs };
        let cell = cells.entry(keys().map(|key| run.key(key?)).collect()).or_insert(own(0));
        cell.runs += 1;
        if rank(at) >= rank(cell.run) {
            *cell = own(cell.runs);
        }
    }

    let baseline = layout.baseline.as_ref();
    let baseline = baseline
        .and_then(|(key, value)| Some((keys().position(|own| own == Some(key))?, key, value.as_str())));
    if let Some((_, key, value)) =
        baseline.filter(|(at, _, value)| !cells.keys().any(|place| place[*at] == Some(value)))
    {
        warnings.push(Warning::new(
            Diagnostic::NoBaseline,
            format!("No run has {key}={value}, so there are no speed-ups."),
        ));
    }
    let speedup = |place: &[Option<&str>], cell: &Cell| {
        let (at, _, value) = baseline?;
        let mut place = place.to_vec();
        place[at] = Some(value);
        let base = cells.get(&place).filter(|base| base.per_step == cell.per_step && cell.value_ns > 0)?;
        Some(base.value_ns as f64 / cell.value_ns as f64)
    };

    let depth = layout.by.len();
    let mut columns = Vec::from_iter(cells.keys().map(|place| place[depth]).collect::<BTreeSet<_>>());
    columns.sort_by_key(|column| baseline.is_none_or(|(at, _, value)| at != depth || *column != Some(value)));
    let row = |key: &[Option<&str>]| {
        let cell = |column: &Option<&str>| {
            let place = [key, &[*column]].concat();
            cells.get(&place).map(|cell| Cell { speedup: speedup(&place, cell), ..*cell })
        };
        BoardRow {
            key: key.iter().map(|value| value.map(str::to_owned)).collect(),
            cells: columns.iter().map(cell).collect(),
        }
    };
    let mut rows = Vec::from_iter(
        cells.keys().map(|place| &place[..depth]).collect::<BTreeSet<_>>().into_iter().map(row),
    );
    rows.sort_by_key(|row| row.cells.iter().flatten().map(|cell| (!cell.per_step, cell.value_ns)).min());
    let columns = columns.iter().map(|column| column.map(str::to_owned)).collect();
    Some(Board { layout: layout.clone(), columns, rows: Listing::new(rows, limit) })
}
