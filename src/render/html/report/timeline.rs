//! The timeline: each process's steps and its threads' regions, operators and waits over each GPU's streams, copies,
//! gaps and gauges. Whatever had to be left out or merged is said in `reductions`.

use super::gauges::{Gauges, Scale};
use super::legend::Legend;
use super::spans::{self, Budget};
use super::steps::Steps;
use super::tracks::{Content, GpuTrack, HostTrack, Part, Track, Tracks};
use crate::analysis::gaps::{self, Gap};
use crate::derive::main_threads;
use crate::model::*;
use crate::query::{Data, Inquiry};
use crate::units::{counted, time};
use anyhow::Result;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Together 7.6 MB, which leaves the rest of a 10 MB page its room. Bytes that one part does not use go
/// to the next. A launch takes about 6.
const BUDGETS: [(Part, &str, Budget); 3] = [
    (Part::Gaps, "gaps", Budget { spans: MOST_GAPS, bytes: 500_000 }),
    (Part::Host, "host ranges", Budget { spans: 400_000, bytes: 1_500_000 }),
    (Part::Gpu, "GPU events", Budget { spans: 1_500_000, bytes: 5_600_000 }),
];
const MOST_GAPS: usize = 50_000;
/// Shorter gaps are the ordinary time between two launches, and show as blanks between them.
const SHORTEST_GAP_NS: Ns = 5_000;

#[derive(Serialize)]
struct TrackInfo {
    heading: String,
    name: String,
    part: Part,
    rows: usize,
    rank: Option<u32>,
    /// Of a row that holds values.
    scale: Option<Scale>,
}

#[derive(Serialize)]
pub struct Timeline {
    source: Source,
    /// The time on the layer's clock from which spans count.
    origin_ns: Ns,
    /// When the first work began, from the origin. The ruler counts from there, as the commands' tables do.
    zero_ns: Ns,
    length_ns: Ns,
    /// What to add to a time on a rank's own clock.
    rank_shifts_ns: BTreeMap<u32, Ns>,
    /// From the first GPU work to the last, and a typical steady step, both from the origin.
    work_ns: Option<(Ns, Ns)>,
    step_ns: Option<(Ns, Ns)>,
    tracks: Vec<TrackInfo>,
    /// The rows of each part's tracks, packed.
    spans: Vec<(Part, String)>,
    legend: String,
    /// The frames that the legend's stacks are made of.
    frames: String,
    reductions: Vec<String>,
}

fn add_work(Data { layer, mask }: &Data, tracks: &mut Tracks, legend: &mut Legend) {
    for work in mask.work(layer) {
        let Lane { pid, device, stream } = layer.lanes[work.lane];
        let what = match layer.activity(work.variant) {
            Activity::Kernel { .. } | Activity::Graph => GpuTrack::Stream(stream, pid),
            Activity::Copy { .. } | Activity::Memset { .. } => GpuTrack::Copies,
        };
        tracks.add(Track::Gpu(device, what), work.start, work.end(), || legend.work(work));
    }
}

/// A step is drawn twice: where the host issues it, and where a GPU runs it, which may be much later.
fn add_steps(Data { layer, mask }: &Data, steps: &Steps, tracks: &mut Tracks, legend: &mut Legend) {
    let segments = &layer.derived.segments;
    let numbers = segments.numbers();
    let on_host = mask
        .steps(layer)
        .map(|(id, step)| (Track::Host(step.pid, None, HostTrack::Steps), id, (step.start, step.end)));
    let mut on_gpus = Vec::from_iter(
        steps.work_spans.iter().map(|(&(id, device), span)| (Track::Gpu(device, GpuTrack::Steps), id, *span)),
    );
    on_gpus.sort_by_key(|(_, _, span)| *span);
    for (track, id, (start, end)) in on_host.chain(on_gpus) {
        if let Some((kind, number)) = segments.list[id].kind.zip(numbers[id]) {
            tracks.add(track, start, end, || legend.step(id, kind, number));
        }
    }
}

fn add_host(Data { layer, mask }: &Data, tracks: &mut Tracks, legend: &mut Legend) {
    let main = main_threads(layer);
    let track = |thread: ThreadId, what| {
        Track::Host(layer.threads[thread].pid, (main[thread] != thread).then_some(thread), what)
    };
    for range in &layer.events.ranges {
        let what = match layer.labels[range.label].kind {
            RangeKind::Region => HostTrack::Regions,
            RangeKind::Operator => HostTrack::Operators,
            RangeKind::Frame | RangeKind::Module | RangeKind::Backward => continue,
        };
        if mask.holds_host(layer, range.context, range.thread, range.start) {
            tracks.add(track(range.thread, what), range.start, range.end, || legend.range(range));
        }
    }
    for call in mask.calls(layer) {
        tracks.add(track(call.thread, HostTrack::Waits), call.start, call.end, || legend.call(call));
    }
}

/// If there are too many, drops the shortest and returns the length that a gap now needs.
fn keep_longest(found: &mut Vec<Gap>) -> Option<Ns> {
    let surplus = found.len().checked_sub(MOST_GAPS + 1)?;
    let mut lengths: Vec<Ns> = found.iter().map(Gap::duration).collect();
    let least_ns = *lengths.select_nth_unstable(surplus).1 + 1;
    found.retain(|gap| gap.duration() >= least_ns);
    Some(least_ns)
}

/// Adds the longest gaps. If that left some out, returns the length that a gap needed.
fn add_gaps(Data { layer, mask }: &Data, tracks: &mut Tracks, legend: &mut Legend) -> Option<Ns> {
    let mut found = Vec::new();
    let mut least_ns = None;
    gaps::for_each(layer, mask, &mut |gap| {
        if gap.duration() >= least_ns.unwrap_or(SHORTEST_GAP_NS) {
            found.push(gap);
        }
        if found.len() == 2 * MOST_GAPS {
            least_ns = keep_longest(&mut found);
        }
    });
    let least_ns = keep_longest(&mut found).or(least_ns);
    for gap in &found {
        tracks.add(Track::Gpu(gap.device, GpuTrack::Gaps), gap.start, gap.end, || legend.gap(gap));
    }
    least_ns
}

/// Adds those of the GPUs that have tracks, while they work. Returns how many samples a span is the mean of.
fn add_gauges(Data { layer, mask }: &Data, tracks: &mut Tracks, legend: &mut Legend) -> usize {
    let Some(within) = Work::span(mask.work(layer)) else { return 1 };
    let device = |track: &Track| if let Track::Gpu(device, _) = track { Some(*device) } else { None };
    let devices = BTreeSet::from_iter(tracks.all.keys().filter_map(device));
    let gauges = Gauges::of(layer, devices.into_iter(), &within);
    for ((device, gauge), curve) in gauges.curves {
        tracks.add_curve(Track::Gpu(device, GpuTrack::Gauge(gauge)), curve);
    }
    for (device, time, reasons) in gauges.throttles {
        tracks
            .add(Track::Gpu(device, GpuTrack::Throttles), time.start, time.end, || legend.throttle(reasons));
    }
    gauges.samples_per_span
}

fn packed_json(data: &impl Serialize) -> Result<String> {
    Ok(spans::deflated(super::super::inert_json(data)?.as_bytes())?)
}

pub fn timeline(inquiry: &Inquiry, data: &Data, steps: Option<&Steps>) -> Result<Timeline> {
    let layer = &data.layer;
    let mut tracks = Tracks::default();
    let mut legend = Legend::new(&data.layer);
    add_work(data, &mut tracks, &mut legend);
    let least_gap_ns = add_gaps(data, &mut tracks, &mut legend);
    if let Some(steps) = steps {
        add_steps(data, steps, &mut tracks, &mut legend);
    }
    add_host(data, &mut tracks, &mut legend);
    let left_out = tracks.keep_busiest(true) + tracks.keep_busiest(false);
    let samples_per_span = add_gauges(data, &mut tracks, &mut legend);

    let (origin_ns, end_ns) = tracks.extent(None).unwrap_or_default();
    let from_origin = |(start, end): (Ns, Ns)| (start - origin_ns, end - origin_ns);

    let mut spans =
        vec![(Part::Gauges, spans::pack(&tracks.rows(Some(Part::Gauges)), origin_ns, Budget::ANY)?.text)];
    let mut reductions = Vec::new();
    let mut spare_bytes = 0;
    for (part, what, budget) in BUDGETS {
        let budget = Budget { bytes: budget.bytes + spare_bytes, ..budget };
        let packed = spans::pack(&tracks.rows(Some(part)), origin_ns, budget)?;
        spare_bytes = budget.bytes.saturating_sub(packed.text.len());
        if packed.resolution_ns > 0 {
            let limit = time(packed.resolution_ns);
            reductions.push(format!(
                "Neighbouring {what} are merged into blocks of up to {limit}; longer ones are exact."
            ));
        }
        spans.push((part, packed.text));
    }
    reductions.extend(least_gap_ns.map(|ns| format!("Only gaps of {} or more are marked.", time(ns))));
    if samples_per_span > 1 {
        reductions.push(format!("The loads are means of {samples_per_span} samples."));
    }
    if tracks.too_deep > 0 {
        reductions.push(format!("Left out for lying too deep: {}.", counted(tracks.too_deep, "nested span")));
    }
    if left_out > 0 {
        let rows = counted(left_out as u64, "least busy row");
        reductions.push(format!("Left out: the {rows}. --rank and --device select fewer."));
    }
    if legend.is_reduced() {
        reductions
            .push("There are so many distinct events that later ones lack details or names.".to_owned());
    }

    let has_processes = layer.threads.rows().windows(2).any(|pair| pair[0].pid != pair[1].pid);
    let info = |(track, content): (&Track, &Content)| {
        let (heading, name) = track.titles(layer, has_processes);
        TrackInfo {
            heading,
            name,
            part: track.part(),
            rows: content.rows.len(),
            rank: track.rank(layer),
            scale: content.scale,
        }
    };
    let shift = |info: &LayerInfo| Some((info.rank?, info.epoch_ns? - layer.info.epoch_ns?));
    Ok(Timeline {
        source: layer.info.source,
        origin_ns,
        zero_ns: crate::query::piece::origin_ns(layer) - origin_ns,
        length_ns: end_ns - origin_ns,
        rank_shifts_ns: inquiry
            .answer_from(layer.info.source)?
            .iter()
            .filter_map(|own| shift(&own.info))
            .collect(),
        work_ns: tracks.extent(Some(Part::Gpu)).map(from_origin),
        step_ns: steps.and_then(Steps::typical_ns).map(from_origin),
        tracks: tracks.all.iter().map(info).collect(),
        spans,
        legend: packed_json(&legend.entries)?,
        frames: packed_json(&legend.stacks.map(|stacks| stacks.frames).unwrap_or_default())?,
        reductions,
    })
}
