//! What the gate compares: for each kind of step, a table of what each kernel costs in each step. A summary
//! baseline is this and nothing else, so it gives the same verdicts as its session.

mod columns;
mod entries;
mod holders;
mod kinds;
mod launches;
mod rhythm;
mod slots;
mod table;
mod waits;
mod whole;

pub use holders::PeakHolder;
pub use kinds::KindProfile;
pub use rhythm::Rhythm;
pub use table::{Costs, Entry, HostCosts, Place, Rare, Row, Series, Slot};

use super::conditions::Conditions;
use super::judged::{Judged, StepSummary};
use super::mask::{Kinds, Mask};
use super::memory;
use super::split::splits;
use crate::model::*;
use crate::threads::beside;
use kinds::Steps;
use launches::Launch;
use serde::{Deserialize, Serialize};
use slots::{Places, Slots};
use waits::Waits;
use whole::Totals;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub source: Source,
    pub rank: Option<u32>,
    pub command: Option<String>,
    pub gpus: Vec<String>,
    /// Whether the tool slowed the host down to record operators.
    pub host_inflated: bool,
    /// The trace has no calls of the host, so its lack of syncs says nothing.
    pub lacks_calls: bool,
    /// The warnings that say that GPU work is missing.
    pub losses: Vec<Warning>,
    /// Of the driver's allocations, which hold an allocator's reserve.
    pub peak_bytes: Option<u64>,
    pub tensor_peak_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holders: Vec<PeakHolder>,
    /// Only from a summary of format 1, whose one process is a mean of several: the kernel time of the slowest, over
    /// the mean's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imbalance: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Conditions>,
    pub rows: Vec<Row>,
    pub places: Vec<Place>,
    /// The main kind first. Empty if that has no steady step.
    pub kinds: Vec<KindProfile>,
    pub total: Costs,
}

impl Profile {
    /// The first that makes its times too low. The missing end of a process is outside its steady steps.
    pub fn loss(&self, per_step: bool) -> Option<&Warning> {
        self.losses.iter().find(|loss| loss.code.loss() == Loss::Work || !per_step)
    }

    pub fn of(layer: &Layer, selected: &Mask) -> Self {
        let whole = Mask { steady: false, kinds: Kinds::All, ..selected.clone() };
        let has_steps = whole.judged(layer).steady;
        let mut places = Places::new(layer);
        let slots = Slots::of(layer, &whole, &mut places);
        let segments = &layer.derived.segments;

        let mut totals = Totals::new(&slots);
        let mut launches = launches::lists_by_step(layer, &whole);
        let mut kinds = Vec::new();
        let mut host = None;
        if layer.info.source == Source::Bench {
            totals = Totals::of_median_launches(layer, &whole, &slots);
        } else if layer.events.work.is_empty() {
            totals = Totals::of_tallies(layer, &whole, &slots);
        } else {
            let steady = Mask { steady: true, ..whole.clone() };
            let add = |work: &Work, launch: Launch| {
                let sort = &slots.sorts[launch.sort as usize];
                totals.at(sort.slot).add(sort, &launch);
                if let Some(step) = work.segment.filter(|step| segments.list[*step].is_steady()) {
                    launches[step].push(launch);
                }
            };
            let (waits, ()) = beside(
                || has_steps.then(|| Waits::of(layer, &steady, &slots, &mut places)),
                || launches::for_each(layer, &whole, &slots, add),
            );
            if let Some(waits) = waits {
                let steps = Steps { layer, slots: &slots, waits, launches };
                kinds.extend(segments.kinds.iter().map(|(kind, _)| steps.profile(kind)));
            } else {
                let judged = Judged::of(layer, &whole, &splits(layer, &whole), &mut |_| {});
                host = Some(whole::host_costs(layer, &whole, &judged, &mut places));
            }
        }
        Self {
            source: layer.info.source,
            rank: layer.info.rank,
            command: layer.info.command.clone(),
            gpus: layer.gpu_models(),
            host_inflated: layer.info.host_inflated,
            lacks_calls: layer.info.coverage.with_call == 0,
            losses: layer.info.warnings.iter().filter(|warning| warning.loses_work()).cloned().collect(),
            peak_bytes: memory::usage(layer, selected).peak_bytes,
            tensor_peak_bytes: memory::tensor_peak_bytes(layer, selected),
            holders: holders::at_peak(layer, selected),
            imbalance: None,
            conditions: Conditions::of(layer, &whole.judged(layer)),
            total: totals.costs(&slots, host),
            rows: slots.rows,
            places: places.list,
            kinds,
        }
    }

    pub fn kind(&self, name: &str) -> Option<&KindProfile> {
        self.kinds.iter().find(|own| own.kind == name)
    }

    /// Of the main kind.
    pub fn steps(&self) -> Option<&StepSummary> {
        self.kinds.first()?.steps.as_ref()
    }

    /// The tables of the main kind's processes, or else the one of the whole run.
    pub fn costs(&self, per_step: bool) -> &[Costs] {
        match self.kinds.first() {
            Some(main) if per_step => &main.processes,
            _ => std::slice::from_ref(&self.total),
        }
    }

    /// Each row with its part of a mean step of a mean process, or of the run. A row comes once for each process.
    pub fn times(&self, per_step: bool) -> impl Iterator<Item = (&Row, f64)> {
        let tables = self.costs(per_step);
        let entries = tables.iter().flat_map(|costs| &costs.entries);
        entries.map(|entry| (&self.rows[entry.row], entry.mean_ns() / tables.len() as f64))
    }

    /// Whether it has every row and place that it refers to. A summary is a file that people can edit.
    pub fn is_whole(&self) -> bool {
        let has_place = |place: usize| place < self.places.len();
        let is_sound = |slot: &Slot| {
            has_place(slot.place)
                && slot.held.is_none_or(|held| has_place(held.place) && held.row < self.rows.len())
        };
        let mut tables = self.kinds.iter().flat_map(|kind| &kind.processes).chain([&self.total]);
        tables.all(|costs| {
            (1..=columns::MOST_COLUMNS).contains(&costs.columns)
                && costs
                    .entries
                    .iter()
                    .all(|entry| entry.row < self.rows.len() && entry.slots.iter().all(is_sound))
                && costs.host.iter().flat_map(|host| &host.sync_places).all(|syncs| has_place(syncs.place))
        })
    }
}
