//! Tells a slower card from slower code. Code changes some kernels; a clock changes all that it binds by one factor.

use super::both::Both;
use super::config::Config;
use super::sheet::{Cell, Cells, Sheet, kernels, sum};
use crate::model::{Class, Diagnostic, Kind, Warning};
use crate::stats::median;
use crate::units::percent;

/// Fewer kernels than this can move together by chance, or for one cause in the code.
const FEWEST_KERNELS: usize = 5;
/// The share of the time that must have moved by the same factor. On another card of the same model, a quarter of
/// it strays from the rest.
const TOGETHER: f64 = 2.0 / 3.0;
/// Factors are the same within a kernel's own noise, or a quarter of the move.
const SAME_FACTOR: f64 = 0.015;

/// A family that is no copy and no collective.
struct Row {
    ns: Both<f64>,
    /// Those that both sides launch.
    kernels: usize,
    multiplies: bool,
    does_same_work: bool,
}

impl Row {
    fn of(sheet: &Sheet, cells: &[&Cell]) -> Self {
        let kernels = kernels(cells);
        let is_same = |amounts: Both<f64>| amounts.delta().abs() <= 0.01 * amounts.least();
        let blocks = sum(cells, |cell| cell.entry.blocks.mean() / cell.entry.slots.len() as f64);
        // Where the data picks the kernels and the grids, the times are already those at equal size.
        let has_same_kernels = !kernels.differ() && is_same(sum(cells, Cell::count)) && is_same(blocks);
        let shared = kernels.base.intersection(&kernels.new).count();
        Self {
            ns: sheet.gpu_time(cells).levels(),
            kernels: shared,
            multiplies: cells[0].row().class.is_some_and(Class::multiplies_matrices),
            does_same_work: has_same_kernels || sheet.is_equalised() && 2 * shared > kernels.new.len(),
        }
    }

    fn factor(&self) -> f64 {
        self.ns.new / self.ns.base
    }
}

/// Some kernels that all moved by one factor.
struct Move {
    kernels: usize,
    factor: f64,
}

impl Move {
    fn of<'r>(rows: impl Iterator<Item = &'r Row> + Clone, config: &Config) -> Option<Self> {
        let all_ns: f64 = rows.clone().map(|row| row.ns.least()).sum();
        let is_weighty =
            |row: &Row| row.ns.least() > 0.0 && 100.0 * row.ns.least() >= config.min_share() * all_ns;
        let mut moved: Vec<&Row> =
            rows.filter(|row| row.does_same_work && is_weighty(row) && config.has_moved(row.ns)).collect();
        let factor = median(moved.iter().map(|row| row.factor().ln()))?;
        moved.retain(|row| (row.factor().ln() - factor).abs() <= SAME_FACTOR.max(factor.abs() / 4.0));
        let together_ns: f64 = moved.iter().map(|row| row.ns.least()).sum();
        let kernels = moved.iter().map(|row| row.kernels).sum();
        (together_ns >= TOGETHER * all_ns).then_some(Self { kernels, factor: factor.exp() })
    }

    /// The largest of some kinds' moves, if each kind has one.
    fn in_each(moves: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        let moves: Vec<Self> = moves.collect::<Option<_>>()?;
        moves.into_iter().max_by_key(|own| own.kernels).filter(|own| own.kernels >= FEWEST_KERNELS)
    }
}

/// One kind's kernels.
pub struct Kernels {
    rows: Vec<Row>,
    /// A decode step's products wait for memory.
    is_decode: bool,
}

impl Kernels {
    pub fn of(kind: Option<&str>, sheet: &Sheet, families: &[Cells]) -> Self {
        let computing = families.iter().filter(|cells| cells[0].row().computes());
        Self {
            rows: computing.map(|cells| Row::of(sheet, cells)).collect(),
            is_decode: kind == Some(Kind::DECODE),
        }
    }

    /// The products moved, and the other kernels are as they were or moved less.
    fn compute_bound_move(&self, config: &Config) -> Option<Move> {
        let products = Move::of(self.rows.iter().filter(|row| row.multiplies), config)?;
        let others = self.rows.iter().filter(|row| !row.multiplies);
        let is_untouched =
            |row: &&Row| row.does_same_work && row.factor().ln().abs() < 0.75 * products.factor.ln().abs();
        let untouched_ns: f64 = others.clone().filter(is_untouched).map(|row| row.ns.most()).sum();
        (untouched_ns >= TOGETHER * others.map(|row| row.ns.most()).sum::<f64>()).then_some(products)
    }
}

pub fn other_clocks(kinds: &[&Kernels], config: &Config) -> Option<Warning> {
    let all = Move::in_each(kinds.iter().map(|kind| Move::of(kind.rows.iter(), config)));
    let products = || {
        Move::in_each(kinds.iter().filter(|kind| !kind.is_decode).map(|kind| kind.compute_bound_move(config)))
    };
    let (moved, which) = all.map(|own| (own, "")).or_else(|| Some((products()?, " bound by compute")))?;
    let message = format!(
        "{} kernels{which} all got {} {} on the same work. That is the card's clocks or power, not the code.",
        moved.kernels,
        percent(100.0 * (moved.factor - 1.0).abs()),
        if moved.factor > 1.0 { "slower" } else { "faster" }
    );
    Some(Warning::new(Diagnostic::OtherClocks, message))
}
