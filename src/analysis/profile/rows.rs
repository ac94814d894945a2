//! A profile's rows: in all, per steady step, or per launch.

use super::{Measures, Place, Row, step_cost};
use crate::analysis::mask::Mask;
use crate::analysis::phases::{group_names, step_labels};
use crate::model::*;
use crate::stats::median;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Regions deeper than this are left out of a row's places.
const MOST_REGIONS: usize = 6;

/// The rows without their amounts, and the row of each variant.
fn blank_rows(layer: &Layer) -> (Vec<Row>, Table<VariantId, usize>) {
    let (mut rows, mut by_subject) = (Vec::new(), FxHashMap::default());
    let row_of = layer.variants.iter().map(|(id, variant)| {
        let (kernel, short_name) = (layer.kernel_of(id), layer.short_name(id));
        let subject = variant.activity.kernel().ok_or_else(|| short_name.to_string());
        *by_subject.entry(subject).or_insert_with(|| {
            rows.push(Row {
                name: kernel.map_or_else(|| short_name.to_string(), |kernel| kernel.name.clone()),
                short_name: short_name.into_owned(),
                class: kernel.map(|kernel| kernel.class),
                is_transfer: variant.activity.moves_data(),
                count: 0.0,
                ns: 0.0,
                bytes: 0.0,
                blocks: 0.0,
                position: u32::MAX,
                places: Vec::new(),
            });
            rows.len() - 1
        })
    });
    let row_of = row_of.collect();
    (rows, row_of)
}

/// The selected work's rows with their places, all without amounts.
struct Blanks {
    rows: Vec<Row>,
    /// For each variant and context, its row and its place in that.
    slots: FxHashMap<(VariantId, ContextId), (usize, usize)>,
}

impl Blanks {
    fn of(layer: &Layer, mask: &Mask) -> Self {
        let (mut rows, row_of) = blank_rows(layer);
        let names = group_names(layer);
        let is_step = step_labels(layer, &names);
        let paths = layer.derived.contexts.inherit(
            smallvec::SmallVec::<[LabelId; MOST_REGIONS]>::new(),
            |outer, label| {
                let is_kept = layer.labels[label].kind == RangeKind::Region && outer.len() < MOST_REGIONS;
                if is_step[label] {
                    Default::default()
                } else {
                    outer.iter().copied().chain(is_kept.then_some(label)).collect()
                }
            },
        );
        let (mut known, mut slots) = (FxHashMap::default(), FxHashMap::default());
        for tally in mask.tallies(layer) {
            let (row, operator) = (row_of[tally.variant], layer.operator_at(tally.context));
            let regions: Vec<&str> = paths[tally.context].iter().map(|label| names[*label]).collect();
            let place = *known.entry((row, regions, operator)).or_insert_with_key(|(_, regions, _)| {
                let (regions, places) =
                    (regions.iter().map(|name| (*name).to_owned()), &mut rows[row].places);
                places.push(Place {
                    regions: regions.collect(),
                    operator: operator.map(str::to_owned),
                    ns: 0.0,
                    rare: None,
                });
                places.len() - 1
            });
            slots.insert((tally.variant, tally.context), (row, place));
        }
        let mut positions = 0..;
        for work in mask.work(layer) {
            let position = &mut rows[row_of[work.variant]].position;
            if *position == u32::MAX {
                *position = positions.next().unwrap_or(u32::MAX);
            }
        }
        Self { rows, slots }
    }

    fn filled(mut self) -> Vec<Row> {
        self.rows.retain(|row| row.count > 0.0);
        self.rows.iter_mut().for_each(|row| row.ns = row.places.iter().map(|place| place.ns).sum());
        self.rows
    }
}

pub fn totals(layer: &Layer, mask: &Mask) -> Vec<Row> {
    let mut blanks = Blanks::of(layer, mask);
    for tally in mask.tallies(layer) {
        let (row, place) = blanks.slots[&(tally.variant, tally.context)];
        blanks.rows[row].add(layer.activity(tally.variant), tally.count as f64);
        blanks.rows[row].places[place].ns += tally.total_ns as f64;
    }
    blanks.filled()
}

/// The rows of a mean steady step of a mean process, and the [`Measures::imbalance`]. A place's cost comes
/// from its sums per step: a median of launches would hide a change in one problem size.
pub fn per_step(layer: &Layer, mask: &Mask, steps: &Steps) -> (Vec<Row>, Option<f64>) {
    let mut blanks = Blanks::of(layer, mask);
    let lengths = steps.by_process().map(|own| (own[0].pid, own.iter().filter(|step| step.steady).count()));
    let lengths: FxHashMap<Pid, usize> = lengths.filter(|(_, steady)| *steady > 0).collect();
    let processes = lengths.len() as f64;
    let mut counts: FxHashMap<_, u64> = FxHashMap::default();
    let mut sums: FxHashMap<_, Vec<(StepId, u32, f64)>> = FxHashMap::default();
    for work in mask.work(layer) {
        let (Some(step), Some(slot)) = (work.step, blanks.slots.get(&(work.variant, work.context))) else {
            continue;
        };
        let pid = steps.list[step].pid;
        *counts.entry((slot.0, work.variant, pid)).or_default() += 1;
        let own = sums.entry((*slot, pid)).or_default();
        match own.last_mut().filter(|last| last.0 == step) {
            Some(last) => (last.1, last.2) = (last.1 + 1, last.2 + work.duration as f64),
            None => own.push((step, 1, work.duration as f64)),
        }
    }
    for ((row, variant, pid), count) in BTreeMap::from_iter(counts) {
        blanks.rows[row].add(layer.activity(variant), count as f64 / lengths[&pid] as f64 / processes);
    }
    let mut kernel_ns: BTreeMap<Pid, f64> = BTreeMap::new();
    for (((row, place), pid), mut own) in BTreeMap::from_iter(sums) {
        own.sort_by_key(|sum| sum.0);
        let whole = |parts: &[(_, u32, f64)]| {
            parts.iter().fold((0, 0.0), |sum, part| (sum.0 + part.1, sum.1 + part.2))
        };
        let (ns, rare) = step_cost::cost(own.chunk_by(|a, b| a.0 == b.0).map(whole).collect(), lengths[&pid]);
        *kernel_ns.entry(pid).or_default() += if blanks.rows[row].computes() { ns } else { 0.0 };
        let place = &mut blanks.rows[row].places[place];
        place.ns += ns / processes;
        if let Some(rare) = rare {
            place.rare.get_or_insert_default().absorb(rare, 1.0 / processes);
        }
    }
    let (most_ns, all_ns) =
        (kernel_ns.values().copied().fold(0.0, f64::max), kernel_ns.values().sum::<f64>());
    (blanks.filled(), (processes > 1.0 && all_ns > 0.0).then(|| most_ns * processes / all_ns))
}

/// A benchmark samples for as long as it needs, so each kernel stands as its median launch.
pub fn median_launches(layer: &Layer, mask: &Mask) -> Measures {
    let (mut rows, row_of) = blank_rows(layer);
    let mut durations = vec![Vec::new(); rows.len()];
    for work in mask.work(layer).filter(|work| layer.kernel_of(work.variant).is_some()) {
        durations[row_of[work.variant]].push(work.duration as f64);
    }
    for ((row, own), position) in rows.iter_mut().zip(durations).zip(0..) {
        (row.ns, row.count, row.position) =
            median(own).map_or((0.0, 0.0, position), |ns| (ns, 1.0, position));
    }
    rows.retain(|row| row.count > 0.0);
    Measures { rows, ..Measures::default() }
}
