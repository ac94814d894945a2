//! Reads the profiles of a summary of format 1. Such a profile has one mean step, of no particular kind.

use crate::analysis::judged::StepSummary;
use crate::analysis::profile::{self, Costs, Entry, HostCosts, KindProfile, Profile, Rhythm, Series, Slot};
use crate::model::{Class, Kind, Source, Warning};
use rustc_hash::FxHashMap;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct OldProfile {
    source: Source,
    rank: Option<u32>,
    command: Option<String>,
    gpus: Vec<String>,
    host_inflated: bool,
    #[serde(default)]
    lacks_calls: bool,
    losses: Vec<Warning>,
    peak_bytes: Option<u64>,
    steps: Option<StepSummary>,
    per_step: Option<Measures>,
    total: Measures,
}

#[derive(Deserialize)]
struct Measures {
    rows: Vec<Row>,
    host: Option<Host>,
    imbalance: Option<f64>,
}

#[derive(Deserialize)]
struct Host {
    wall_ns: f64,
    idle_ns: f64,
    sync_idle_ns: f64,
    syncs: f64,
    fewest_syncs: f64,
}

#[derive(Deserialize)]
struct Row {
    name: String,
    short_name: String,
    class: Option<Class>,
    is_transfer: bool,
    count: f64,
    ns: f64,
    bytes: f64,
    blocks: f64,
    position: u32,
    places: Vec<Place>,
}

#[derive(Deserialize, Default)]
struct Place {
    regions: Vec<String>,
    operator: Option<String>,
    ns: f64,
    rare: Option<Rare>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Rare {
    /// Its part of a mean step.
    ns: f64,
    /// The share of the steps that do it.
    presence: f64,
}

/// The rows and places of a profile so far.
#[derive(Default)]
struct Names {
    rows: Vec<profile::Row>,
    row_positions: FxHashMap<String, usize>,
    places: Vec<profile::Place>,
    place_positions: FxHashMap<profile::Place, usize>,
}

impl Names {
    /// A place's launches and bytes are taken to be in proportion to its time.
    fn slot(&mut self, row: &Row, old: &Place) -> Slot {
        let place = profile::Place {
            regions: old.regions.clone(),
            operator: old.operator.clone(),
            ..Default::default()
        };
        let place = *self.place_positions.entry(place).or_insert_with_key(|place| {
            self.places.push(place.clone());
            self.places.len() - 1
        });
        let share = |ns: f64| if row.ns > 0.0 { ns / row.ns } else { 1.0 / row.places.len().max(1) as f64 };
        let usual_ns = old.ns - old.rare.unwrap_or_default().ns;
        let rare = old.rare.filter(|rare| rare.presence > 0.0).map(|Rare { ns, presence }| profile::Rare {
            ns: ns / presence,
            count: row.count * share(ns) / presence,
            bytes: row.bytes * share(ns) / presence,
            rhythm: Rhythm::unknown(presence),
        });
        let count = row.count * share(usual_ns);
        Slot {
            place,
            count,
            bytes: row.bytes * share(usual_ns),
            ns: Series::of([usual_ns]),
            rare,
            ..Slot::default()
        }
    }

    fn entry(&mut self, old: &Row) -> Entry {
        let row = *self.row_positions.entry(old.name.clone()).or_insert_with_key(|name| {
            let Row { class, is_transfer, .. } = *old;
            self.rows.push(profile::Row {
                name: name.clone(),
                short_name: old.short_name.clone(),
                class,
                is_transfer,
            });
            self.rows.len() - 1
        });
        // A benchmark's rows have no places.
        let nowhere = [Place { ns: old.ns, ..Place::default() }];
        let places = if old.places.is_empty() { &nowhere } else { old.places.as_slice() };
        let slots = places.iter().map(|place| self.slot(old, place)).collect();
        Entry { row, blocks: Series::of([old.blocks]), elements: Series::default(), slots }
    }

    fn costs(&mut self, mut old: Measures, steps: usize) -> Costs {
        old.rows.sort_by_key(|row| row.position);
        let host = old.host.map(|host| HostCosts {
            wall_ns: Series::of([host.wall_ns]),
            idle_ns: Series::of([host.idle_ns]),
            sync_idle_ns: Series::of([host.sync_idle_ns]),
            syncs: host.syncs,
            fewest_syncs: host.fewest_syncs,
            sync_places: Vec::new(),
        });
        Costs { steps, columns: 1, host, entries: old.rows.iter().map(|row| self.entry(row)).collect() }
    }
}

impl From<OldProfile> for Profile {
    fn from(old: OldProfile) -> Self {
        let mut names = Names::default();
        let imbalance = old.per_step.as_ref().and_then(|step| step.imbalance);
        let main = old.steps.zip(old.per_step).map(|(steps, per_step)| KindProfile {
            kind: Kind::STEP.to_owned(),
            count: steps.count,
            rhythm: Rhythm::unknown(0.0),
            round: 0,
            processes: vec![names.costs(per_step, steps.steady)],
            steps: Some(steps),
        });
        Self {
            source: old.source,
            rank: old.rank,
            command: old.command,
            gpus: old.gpus,
            host_inflated: old.host_inflated,
            lacks_calls: old.lacks_calls,
            losses: old.losses,
            peak_bytes: old.peak_bytes,
            tensor_peak_bytes: None,
            holders: Vec::new(),
            imbalance,
            conditions: None,
            kinds: Vec::from_iter(main),
            total: names.costs(old.total, 1),
            rows: names.rows,
            places: names.places,
        }
    }
}
