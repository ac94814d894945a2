//! `variance` and `outliers`. A kernel's launches are split by launch shape and operator inputs, and
//! each is held against its peers: those of its shape at the same place in other steps, where there
//! are enough of them, and else all of its shape.

use crate::analysis::alike::Groups;
use crate::analysis::sampled;
use crate::model::*;
use crate::query::piece::{Name, Names, Piece, origin_ns};
use crate::query::{Data, Inquiry, Largest, Listing, Need};
use crate::stats::lower_median;
use crate::store::Depth;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

const BINS: usize = 16;
/// Fewer launches than this say too little about what is usual.
const FEWEST_PEERS: usize = 5;
/// Makes a median absolute deviation comparable to a standard deviation.
const MAD_TO_SIGMA: f64 = 1.4826;
/// An outlier is slower than its peers by so many deviations, by this share, and by the timers' resolution.
const OUTLIER_DEVIATIONS: f64 = 5.0;
const OUTLIER_SHARE: f64 = 0.1;
const OUTLIER_NS: Ns = 1_000;
/// How far ahead to look for work that started during an outlier.
const NEIGHBOURS: usize = 8;

#[derive(Serialize)]
pub struct Variance {
    pub short_name: String,
    pub name: String,
    pub shapes: Listing<Spread>,
}

#[derive(Serialize)]
pub struct Spread {
    pub launches: u64,
    pub total_ns: Ns,
    pub min_ns: Ns,
    pub median_ns: Ns,
    pub p95_ns: Ns,
    pub max_ns: Ns,
    /// The standard deviation as a share of the mean.
    pub cv_pct: f64,
    /// The same, of the differences from each launch's peers.
    pub peer_cv_pct: f64,
    /// Launches in equal parts of the range from `min_ns` to `max_ns`.
    pub histogram: Vec<u64>,
    #[serde(flatten)]
    pub shape: Shape,
    pub input_shapes: Option<String>,
    /// The counters of these launches, where the layer has samples.
    pub sampled: Option<Counters>,
    pub bound: Option<Bound>,
}

#[derive(Serialize)]
pub struct Outliers {
    pub short_name: String,
    pub name: String,
    pub origin_ns: Ns,
    pub launches: u64,
    pub excess_ns: Ns,
    pub outliers: Listing<Outlier>,
}

#[derive(Serialize)]
pub struct Outlier {
    #[serde(flatten)]
    pub piece: Piece,
    /// The median of its peers.
    pub usual_ns: Ns,
    pub is_first: bool,
    /// Work on another stream of the device that ran at the same time.
    pub beside: Option<Name>,
}

struct Sample {
    /// In the layer's work.
    position: u32,
    /// How many launches of its shape came before it in its step.
    place: Option<u32>,
    duration: Ns,
    usual: Ns,
}

struct Group<'a> {
    shape: Shape,
    inputs: Option<&'a str>,
    samples: Vec<Sample>,
}

impl Group<'_> {
    fn median_of(&self, value: impl Fn(&Sample) -> Ns) -> Ns {
        lower_median(&mut Vec::from_iter(self.samples.iter().map(value))).unwrap_or(0)
    }

    fn find_usual(&mut self) {
        let overall = self.median_of(|sample| sample.duration);
        let last_place = self.samples.iter().filter_map(|sample| sample.place).max();
        let mut by_place = vec![Vec::new(); last_place.map_or(0, |last| last as usize + 1)];
        for sample in &self.samples {
            if let Some(place) = sample.place {
                by_place[place as usize].push(sample.duration);
            }
        }
        let median =
            |peers: &mut Vec<Ns>| if peers.len() < FEWEST_PEERS { None } else { lower_median(peers) };
        let usual: Vec<Option<Ns>> = by_place.iter_mut().map(median).collect();
        for sample in &mut self.samples {
            sample.usual = sample.place.and_then(|place| usual[place as usize]).unwrap_or(overall);
        }
    }

    fn spread(&self, counters: Option<Counters>) -> Spread {
        let mut durations: Vec<Ns> = self.samples.iter().map(|sample| sample.duration).collect();
        durations.sort_unstable();
        let count = durations.len();
        let total_ns = durations.iter().sum::<Ns>();
        let min_ns = durations[0];
        let max_ns = durations[count - 1];
        let mean = total_ns as f64 / count as f64;
        let cv_pct = |centre: &dyn Fn(&Sample) -> f64| {
            let squares: f64 =
                self.samples.iter().map(|sample| (sample.duration as f64 - centre(sample)).powi(2)).sum();
            100.0 * (squares / (count - 1).max(1) as f64).sqrt() / mean.max(1.0)
        };
        let overall_pct = cv_pct(&|_| mean);
        let mut histogram = vec![0; BINS];
        for ns in &durations {
            histogram[((ns - min_ns) * BINS as Ns / (max_ns - min_ns + 1)) as usize] += 1;
        }
        Spread {
            launches: count as u64,
            total_ns,
            min_ns,
            median_ns: (durations[(count - 1) / 2] + durations[count / 2]) / 2,
            p95_ns: durations[(count * 95).div_ceil(100) - 1],
            max_ns,
            cv_pct: overall_pct,
            peer_cv_pct: cv_pct(&|sample| sample.usual as f64).min(overall_pct),
            histogram,
            shape: self.shape,
            input_shapes: self.inputs.map(str::to_owned),
            bound: counters.as_ref().and_then(Counters::bound),
            sampled: counters,
        }
    }
}

/// In the order of `alike.list`. No group is empty.
fn groups<'a>(layer: &Layer, alike: &Groups<'a>) -> Vec<Group<'a>> {
    let empty =
        alike.list.iter().map(|own| Group { shape: own.shape, inputs: own.inputs, samples: Vec::new() });
    let mut groups = Vec::from_iter(empty);
    let mut places: FxHashMap<(usize, SegmentId), u32> = FxHashMap::default();
    for (work, position) in layer.events.work.iter().zip(0..) {
        let Some(at) = alike.place_of(work) else { continue };
        let place = work
            .segment
            .filter(|id| layer.derived.segments.list[*id].kind.is_some())
            .map(|step| *places.entry((at, step)).and_modify(|place| *place += 1).or_default());
        groups[at].samples.push(Sample { position, place, duration: work.duration, usual: 0 });
    }
    groups.iter_mut().for_each(Group::find_usual);
    groups
}

/// The shape with the most time first.
pub fn spreads(data: &Data, kernel: KernelId) -> Vec<Spread> {
    let layer = &data.layer;
    let alike = Groups::of(layer, &data.mask, |own| own == kernel);
    let has_samples = !layer.events.counter_samples.is_empty();
    let counters = if has_samples { sampled::by_group(layer, &alike) } else { Vec::new() };
    let mut spreads = Vec::new();
    for (at, group) in groups(layer, &alike).iter().enumerate() {
        spreads.push(group.spread(counters.get(at).cloned()));
    }
    spreads.sort_by_key(|spread| std::cmp::Reverse(spread.total_ns));
    spreads
}

pub fn variance(inquiry: &Inquiry, text: &str) -> Result<Variance> {
    let (data, id) = inquiry.find_kernel(text, Need::Timeline, Depth::Events)?;
    let kernel = &data.layer.kernels[id];
    Ok(Variance {
        short_name: kernel.short.clone(),
        name: kernel.name.clone(),
        shapes: inquiry.list(spreads(&data, id)),
    })
}

/// For each of the sorted `positions`, other work that its device ran at the same time.
fn beside<'a>(layer: &'a Layer, positions: &[usize]) -> FxHashMap<usize, &'a Work> {
    let all = &layer.events.work;
    let mut found = FxHashMap::default();
    let mut seen = 0;
    let mut last_to_end = layer.devices.map(|_| None::<&Work>);
    for &position in positions {
        for work in &all[seen..position] {
            let last = &mut last_to_end[layer.device_of(work)];
            *last = last.filter(|last| last.end() > work.end()).or(Some(work));
        }
        seen = position;
        let own = &all[position];
        let device = layer.device_of(own);
        let mut near = last_to_end[device].into_iter().chain(all[position + 1..].iter().take(NEIGHBOURS));
        let overlaps = |work: &&Work| {
            work.lane != own.lane
                && layer.device_of(work) == device
                && work.start < own.end()
                && work.end() > own.start
        };
        found.extend(near.find(overlaps).map(|work| (position, work)));
    }
    found
}

pub fn outliers(inquiry: &Inquiry, text: &str) -> Result<Outliers> {
    let (data, id) = inquiry.find_kernel(text, Need::Timeline, Depth::Events)?;
    let layer = &data.layer;
    let names = Names::new(&data.layer);
    let groups = groups(layer, &Groups::of(layer, &data.mask, |own| own == id));
    let mut slowest = Largest::new(inquiry.limit);
    let mut excess_ns = 0;
    for group in groups.iter().filter(|group| group.samples.len() >= FEWEST_PEERS) {
        let excess = |sample: &Sample| sample.duration - sample.usual;
        let mad = group.median_of(|sample| excess(sample).abs());
        let least_ns = ((OUTLIER_DEVIATIONS * MAD_TO_SIGMA * mad as f64) as Ns).max(OUTLIER_NS);
        for sample in &group.samples {
            if excess(sample) > least_ns.max((OUTLIER_SHARE * sample.usual as f64) as Ns) {
                excess_ns += excess(sample);
                slowest.offer(excess(sample), sample);
            }
        }
    }
    let slowest = slowest.listing(|found| found);
    let mut positions: Vec<usize> = slowest.iter().map(|sample| sample.position as usize).collect();
    positions.sort_unstable();
    let beside = beside(layer, &positions);
    let first = layer.events.work.iter().position(|work| layer.activity(work.variant).kernel() == Some(id));
    let row = |sample: &Sample| {
        let position = sample.position as usize;
        Outlier {
            piece: names.piece(&layer.events.work[position]),
            usual_ns: sample.usual,
            is_first: Some(position) == first,
            beside: beside.get(&position).map(|work| names.work[work.variant].clone()),
        }
    };
    Ok(Outliers {
        short_name: layer.kernels[id].short.clone(),
        name: layer.kernels[id].name.clone(),
        origin_ns: origin_ns(layer),
        launches: groups.iter().map(|group| group.samples.len() as u64).sum(),
        excess_ns,
        outliers: slowest.map(row),
    })
}
