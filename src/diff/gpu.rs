//! Judges the GPU work of a kind. A family of kernels counts when it moved by the threshold, by a share of all work,
//! and by more than its noise. What counts is added up, unless kernel time as a whole moved that far.

use super::both::Both;
use super::config::Config;
use super::describe::describe;
use super::estimate::Estimate;
use super::report::{Cause, CauseKind, Change, Fate};
use super::rules::{breaks_a_rule, is_under_general_rule};
use super::sheet::{Cell, Cells, Sheet, sum};
use crate::units::counted;

/// Where many small moves make the verdict, the largest are named until they explain this much of it.
const EXPLAINED: f64 = 0.8;
const MOST_SMALL_CAUSES: usize = 8;

pub struct Gpu {
    /// What counts, added up. 0 if that is no change.
    pub net_ns: f64,
    pub total: Change,
    /// The change in the work that gate.toml ignores, or judges by thresholds of its own.
    pub ruled_ns: f64,
    /// Of all kernels but the collectives.
    pub kernels: Estimate,
    /// What counts, then the rest summed up. Together they add up to `total`.
    pub causes: Vec<Cause>,
    /// Every row, largest change first.
    pub rows: Vec<Cause>,
    /// The copies and collectives that moved enough to count, but are not believed.
    pub doubted: Vec<Cause>,
}

/// A copy's speed is the machine's, and a collective's time is mostly waiting for other ranks. So their time is
/// believed only where what they do has changed the same way, and by more than the steps' `size` has.
fn is_believable(cells: &[&Cell], cause: &Cause, size: Both<f64>, config: &Config) -> bool {
    let slower = cause.change.both().larger();
    let grew = |amounts: Both<f64>| amounts.larger() == slower && config.has_moved(amounts);
    let grew_for_its_size =
        |amounts: Both<f64>| grew(amounts) && grew(amounts.zip(size).map(|(amount, size)| amount / size));
    let says_pinning =
        |cell: &&Cell| cell.row().name.ends_with("pinned") || cell.row().name.ends_with("pageable");
    cells[0].row().computes()
        || grew_for_its_size(sum(cells, Cell::count))
        || grew_for_its_size(sum(cells, Cell::bytes))
        || cause.fate == Some(Fate::Renamed) && cells.iter().all(says_pinning)
}

/// The rows that count, and the others summed up.
fn causes(rows: &[Cause]) -> Vec<Cause> {
    let mut causes: Vec<Cause> = rows.iter().filter(|row| row.counts).cloned().collect();
    for kind in [CauseKind::Kernel, CauseKind::Transfer] {
        let rest = rows.iter().filter(|row| !row.counts && row.kind == kind);
        let name = match (kind, rest.clone().map(|row| row.kernels).sum::<usize>()) {
            (_, 0) => continue,
            (CauseKind::Kernel, count) => counted(count as u64, "other kernel"),
            _ => "other copies and memsets".to_owned(),
        };
        causes.push(Cause::plain(kind, name, Change::together(rest.map(|row| &row.change)), false));
    }
    causes
}

/// Lets the largest of `rows` that moved the way of the whole count, until they explain it.
fn name_small_causes<'a>(rows: impl Iterator<Item = &'a mut Cause>, mut explained_ns: f64, whole_ns: f64) {
    let mut along: Vec<&mut Cause> =
        rows.filter(|row| !row.counts && row.change.delta_ns as f64 * whole_ns > 0.0).collect();
    along.sort_by_key(|row| std::cmp::Reverse(row.change.delta_ns.abs()));
    for row in along.into_iter().take(MOST_SMALL_CAUSES) {
        row.counts = explained_ns / whole_ns < EXPLAINED;
        explained_ns += row.change.delta_ns as f64;
    }
}

pub fn judge(sheet: &Sheet, families: &[Cells], config: &Config) -> Gpu {
    let is_judged = |cell: &Cell| !sheet.sizes_are_apart() && is_under_general_rule(cell, config);
    // Waiting in collectives is no work, so it does not raise the bar.
    let work_ns = sheet.gpu_time(&sheet.select(|cell| !cell.row().is_collective())).levels().least();
    let least_ns = config.min_share() / 100.0 * work_ns;
    let has_moved = |time: &Estimate| time.differs_by(config.least_change(time.levels()).max(least_ns));
    let size = sheet.size().levels();

    let mut rows = Vec::new();
    let mut doubted = Vec::new();
    // Of the rows that count, and of the copies and collectives among them.
    let mut net_ns = 0.0;
    let mut moving_ns = 0.0;
    for family in families {
        let time = sheet.gpu_time(family);
        let mut cause = describe(sheet, family, &time);
        let judged: Cells = family.iter().copied().filter(|cell| is_judged(cell)).collect();
        let judged_time = if judged.len() == family.len() { time } else { sheet.gpu_time(&judged) };
        let is_believable = is_believable(family, &cause, size, config);
        if is_believable && has_moved(&judged_time) {
            cause.counts = true;
            net_ns += judged_time.delta();
            moving_ns += if family[0].row().computes() { 0.0 } else { judged_time.delta() };
        }
        cause.counts |= breaks_a_rule(family, &cause.change, config);
        if !is_believable && !cause.counts && config.has_moved(judged_time.levels()) {
            doubted.push(cause.clone());
        }
        rows.push(cause);
    }

    let kernels = sheet.gpu_time(&sheet.select(|cell| cell.row().computes() && is_judged(cell)));
    if has_moved(&kernels) {
        // With the copies and collectives that count: trading one for the other is judged by the sum.
        let whole_ns = kernels.delta() + moving_ns;
        let is_eligible =
            |family: &Cells| family[0].row().computes() && family.iter().any(|cell| is_judged(cell));
        let eligible = rows.iter_mut().zip(families).filter(|(_, family)| is_eligible(family));
        name_small_causes(eligible.map(|(row, _)| row), net_ns, whole_ns);
        net_ns = whole_ns;
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.change.delta_ns.abs()));
    Gpu {
        net_ns: if net_ns.abs() < least_ns { 0.0 } else { net_ns },
        total: Change::together(rows.iter().map(|row| &row.change))
            .within(&sheet.gpu_time(&sheet.select(|_| true))),
        ruled_ns: sheet.gpu_time(&sheet.select(|cell| !is_under_general_rule(cell, config))).delta(),
        kernels,
        causes: causes(&rows),
        rows,
        doubted,
    }
}
