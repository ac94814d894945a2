//! What the gate compares: a run boiled down to a row per kernel and kind of copy. A summary
//! baseline is this and nothing else, so it gives the same verdicts as its session.

use super::judged::{Judged, StepSummary};
use super::mask::Mask;
use super::memory;
use super::phases::{group_names, step_labels};
use super::split::splits;
use crate::model::*;
use crate::stats::{median, quantile, sorted, trimmed_mean};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Regions deeper than this are left out of a row's places.
const MOST_REGIONS: usize = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub source: Source,
    pub rank: Option<u32>,
    pub command: Option<String>,
    pub gpus: Vec<String>,
    pub host_inflated: bool,
    /// The trace has no calls of the host, so its lack of syncs says nothing.
    #[serde(default)]
    pub lacks_calls: bool,
    /// The warnings that say that GPU work is missing.
    pub losses: Vec<Warning>,
    pub peak_bytes: Option<u64>,
    pub steps: Option<StepSummary>,
    /// Per steady step.
    pub per_step: Option<Measures>,
    pub total: Measures,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measures {
    pub rows: Vec<Row>,
    /// `None` without a timeline.
    pub host: Option<HostMeasures>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct HostMeasures {
    pub wall_ns: f64,
    pub idle_ns: f64,
    pub sync_idle_ns: f64,
    /// The median over steps.
    pub syncs: f64,
    /// What nine steps in ten have at least.
    pub fewest_syncs: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub short_name: String,
    /// `None` for copies, memsets and whole graphs.
    pub class: Option<Class>,
    pub is_transfer: bool,
    pub count: f64,
    pub ns: f64,
    pub bytes: f64,
    /// The blocks of all its launches, which tell a larger problem from a slower card.
    pub blocks: f64,
    /// The share of the steady steps that it runs in.
    pub presence: f64,
    /// The order of its first execution among the rows.
    pub position: u32,
    /// Where it was launched. Their times add up to `ns`.
    pub places: Vec<Place>,
}

impl Row {
    /// Whether it is neither a copy nor a collective, whose times depend on more than the program.
    pub fn computes(&self) -> bool {
        !self.is_transfer && self.class != Some(Class::Comm)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    /// Outermost first, without the step's own region.
    pub regions: Vec<String>,
    pub operator: Option<String>,
    pub ns: f64,
}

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
                is_transfer: matches!(variant.activity, Activity::Copy { .. } | Activity::Memset { .. }),
                count: 0.0,
                ns: 0.0,
                bytes: 0.0,
                blocks: 0.0,
                presence: 1.0,
                position: u32::MAX,
                places: Vec::new(),
            });
            rows.len() - 1
        })
    });
    let row_of = row_of.collect();
    (rows, row_of)
}

/// Sums of the selected work: per step if `mask` selects the steady steps.
fn rows(layer: &Layer, mask: &Mask) -> Vec<Row> {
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
    let mut places: BTreeMap<(usize, Vec<&str>, Option<&str>), f64> = BTreeMap::new();
    for tally in mask.tallies(layer) {
        let (at, count, ns) = (row_of[tally.variant], tally.count as f64, tally.total_ns as f64);
        rows[at].count += count;
        rows[at].ns += ns;
        rows[at].bytes += count * layer.activity(tally.variant).bytes().unwrap_or(0) as f64;
        rows[at].blocks +=
            count * layer.activity(tally.variant).shape().and_then(Shape::blocks).unwrap_or(0) as f64;
        let regions = paths[tally.context].iter().map(|label| names[*label]).collect();
        *places.entry((at, regions, layer.operator_at(tally.context))).or_default() += ns;
    }
    for ((at, regions, operator), ns) in places {
        let regions = regions.into_iter().map(str::to_owned).collect();
        rows[at].places.push(Place { regions, operator: operator.map(str::to_owned), ns });
    }

    // One preempted launch must not fail a gate, so a row that runs in every step gets the trimmed
    // mean of its sums per step. A median of launches would hide a change in one problem size.
    let mut sums: Vec<Vec<(StepId, Ns)>> = vec![Vec::new(); rows.len()];
    let mut next_position = 0..;
    for work in mask.work(layer) {
        let at = row_of[work.variant];
        if rows[at].position == u32::MAX {
            rows[at].position = next_position.next().unwrap_or(u32::MAX);
        }
        match (work.step.filter(|_| mask.steady), sums[at].last_mut()) {
            (Some(step), Some(last)) if last.0 == step => last.1 += work.duration,
            (Some(step), _) => sums[at].push((step, work.duration)),
            (None, _) => {}
        }
    }
    let all_steps = layer.derived.steps.as_ref().filter(|_| mask.steady);
    let processes = all_steps.into_iter().flat_map(Steps::by_process);
    let steady: FxHashMap<Pid, usize> =
        processes.map(|own| (own[0].pid, own.iter().filter(|step| step.steady).count())).collect();
    for (row, mut sums) in rows.iter_mut().zip(sums) {
        sums.sort_by_key(|sum| sum.0);
        let steps: Vec<f64> =
            sums.chunk_by(|a, b| a.0 == b.0).map(|step| step.iter().map(|sum| sum.1 as f64).sum()).collect();
        // Processes may run different programs, so a row is measured by the steps of those that run it.
        let units = all_steps.map_or(1, |all| {
            let mut pids: Vec<Pid> = sums.iter().map(|sum| all.list[sum.0].pid).collect();
            pids.dedup();
            pids.iter().filter_map(|pid| steady.get(pid)).sum::<usize>().max(1)
        }) as f64;
        row.presence = if all_steps.is_some() { steps.len() as f64 / units } else { 1.0 };
        let ns = trimmed_mean(steps.iter().copied())
            .filter(|_| steps.len() as f64 == units)
            .unwrap_or(row.ns / units);
        let scale = if row.ns > 0.0 { ns / row.ns } else { 0.0 };
        row.places.iter_mut().for_each(|place| place.ns *= scale);
        (row.ns, row.count, row.bytes, row.blocks) =
            (ns, row.count / units, row.bytes / units, row.blocks / units);
    }
    rows.retain(|row| row.count > 0.0);
    rows
}

/// A benchmark samples for as long as it needs, so each kernel stands as its median launch.
fn median_launches(layer: &Layer, mask: &Mask) -> Measures {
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
    Measures { rows, host: None }
}

impl Profile {
    pub fn of(layer: &Layer, selected: &Mask) -> Self {
        let mask = selected.judged(layer);
        Self::with(layer, selected, &Judged::of(layer, &mask, &splits(layer, &mask), |_| {}))
    }

    pub(super) fn with(layer: &Layer, mask: &Mask, judged: &Judged) -> Self {
        let summary = layer.derived.steps.as_ref().filter(|_| judged.per_step).and_then(StepSummary::of);
        let host = |wall_ns: Ns, syncs: Vec<f64>| HostMeasures {
            wall_ns: wall_ns as f64,
            idle_ns: judged.idle_ns as f64,
            sync_idle_ns: judged.sync_idle_ns as f64,
            fewest_syncs: quantile(&sorted(syncs.iter().copied()), 0.1).unwrap_or(0.0),
            syncs: median(syncs).unwrap_or(0.0),
        };
        let per_step = layer.derived.steps.as_ref().zip(summary.as_ref()).map(|(steps, summary)| {
            let mask = mask.judged(layer);
            let mut syncs = steps.list.map(|_| 0.0);
            for call in mask.calls(layer).filter(|call| call.kind.is_sync()) {
                layer.step_at(call.thread, call.start).into_iter().for_each(|step| syncs[step] += 1.0);
            }
            let syncs: Vec<f64> =
                steps.list.iter().filter(|(_, step)| step.steady).map(|(id, _)| syncs[id]).collect();
            Measures {
                rows: rows(layer, &mask),
                host: Some(host(judged.pace_ns(summary).max(summary.period_ns()), syncs)),
            }
        });
        let syncs = mask.calls(layer).filter(|call| call.kind.is_sync()).count() as f64;
        // With steps, idle time was only measured inside them.
        let has_host = !layer.events.work.is_empty() && per_step.is_none();
        let whole = Mask { steady: false, ..mask.clone() };
        let total = Measures {
            rows: rows(layer, &whole),
            host: has_host.then(|| host(judged.total_ns(), vec![syncs])),
        };
        let is_bench = layer.info.source == Source::Bench;
        let (per_step, total) =
            if is_bench { (None, median_launches(layer, &whole)) } else { (per_step, total) };
        Self {
            source: layer.info.source,
            rank: layer.info.rank,
            command: layer.info.command.clone(),
            gpus: layer.gpu_models(),
            host_inflated: layer.info.host_inflated,
            lacks_calls: layer.info.coverage.with_call == 0,
            losses: layer.info.warnings.iter().filter(|warning| warning.is_loss()).cloned().collect(),
            peak_bytes: memory::usage(layer, mask).peak.map(|peak| peak.0).filter(|_| !is_bench),
            steps: summary,
            per_step,
            total,
        }
    }
}
