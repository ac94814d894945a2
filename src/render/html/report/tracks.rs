//! The timeline's tracks: what each is of, its titles, and its spans on rows that do not overlap.

use super::gauges::{Curve, Gauge, Scale};
use super::spans::Span;
use crate::export::shelves::Shelves;
use crate::model::*;
use serde::Serialize;
use std::collections::BTreeMap;

/// Of the host, and of the GPUs. More would not be read.
const MOST_TRACKS: usize = 64;
/// How deep the spans of one track may nest or overlap. PyTorch's operators reach about seven.
const MOST_ROWS: usize = 8;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Host,
    Gpu,
    Gaps,
    Gauges,
}

/// In the order in which they are drawn. The first field orders processes and devices.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    Host(Pid, Option<ThreadId>, HostTrack),
    Gpu(DeviceId, GpuTrack),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostTrack {
    Steps,
    Regions,
    Operators,
    Waits,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuTrack {
    Steps,
    Stream(i64, Pid),
    Copies,
    Gaps,
    Gauge(Gauge),
    Throttles,
}

impl Track {
    pub fn part(self) -> Part {
        match self {
            // A step is a range around work, as a region is.
            Self::Host(..) | Self::Gpu(_, GpuTrack::Steps) => Part::Host,
            Self::Gpu(_, GpuTrack::Gaps | GpuTrack::Throttles) => Part::Gaps,
            Self::Gpu(_, GpuTrack::Gauge(_)) => Part::Gauges,
            Self::Gpu(..) => Part::Gpu,
        }
    }

    pub fn rank(self, layer: &Layer) -> Option<u32> {
        let device = match self {
            Self::Host(pid, ..) => layer.lanes.rows().iter().find(|lane| lane.pid == pid)?.device,
            Self::Gpu(device, _) => device,
        };
        layer.devices[device].rank
    }

    /// Its heading, and its name under that.
    pub fn titles(self, layer: &Layer, has_processes: bool) -> (String, String) {
        match self {
            Self::Host(pid, thread, what) => {
                let process = match self.rank(layer) {
                    _ if !has_processes => String::new(),
                    Some(rank) => format!(" of rank {rank}"),
                    None => format!(" process {}", pid as u32),
                };
                let thread =
                    thread.map(|id| format!(", thread {}", layer.threads[id].tid)).unwrap_or_default();
                let name = match what {
                    HostTrack::Steps => "steps",
                    HostTrack::Regions => "regions",
                    HostTrack::Operators => "operators",
                    HostTrack::Waits => "waits",
                };
                (format!("Host{process}{thread}"), name.to_owned())
            }
            Self::Gpu(device, what) => {
                let name = match what {
                    GpuTrack::Steps => "steps".to_owned(),
                    GpuTrack::Stream(stream, _) => format!("stream {stream}"),
                    GpuTrack::Copies => "copies".to_owned(),
                    GpuTrack::Gaps => "gaps".to_owned(),
                    GpuTrack::Gauge(gauge) => gauge.name().to_owned(),
                    GpuTrack::Throttles => "clock held by".to_owned(),
                };
                (layer.devices[device].label(), name)
            }
        }
    }
}

#[derive(Default)]
pub struct Content {
    shelves: Shelves,
    pub rows: Vec<Vec<Span>>,
    /// Of a track that holds values.
    pub scale: Option<Scale>,
}

#[derive(Default)]
pub struct Tracks {
    pub all: BTreeMap<Track, Content>,
    /// The spans that found no row.
    pub too_deep: u64,
}

impl Tracks {
    pub fn add(&mut self, track: Track, start: Ns, end: Ns, entry: impl FnOnce() -> u32) {
        let Content { shelves, rows, .. } = self.all.entry(track).or_default();
        let row = shelves.place(start, end);
        if row >= MOST_ROWS {
            self.too_deep += 1;
            return;
        }
        rows.resize_with(rows.len().max(row + 1), Vec::new);
        rows[row].push(Span { start, end, entry: entry() });
    }

    pub fn add_curve(&mut self, track: Track, Curve { spans, scale }: Curve) {
        self.all.insert(track, Content { rows: vec![spans], scale: Some(scale), ..Content::default() });
    }

    /// Those of one part, or of all.
    pub fn rows(&self, part: Option<Part>) -> Vec<&[Span]> {
        let wanted = self.all.iter().filter(|(track, _)| part.is_none_or(|part| part == track.part()));
        wanted.flat_map(|(_, content)| content.rows.iter().map(Vec::as_slice)).collect()
    }

    /// From the first start to the last end in those rows.
    pub fn extent(&self, part: Option<Part>) -> Option<(Ns, Ns)> {
        let rows = self.rows(part);
        let start = rows.iter().filter_map(|row| Some(row.first()?.start)).min();
        start.zip(rows.iter().filter_map(|row| Some(row.last()?.end)).max())
    }

    /// Keeps the busiest tracks of one side, and returns how many were left out.
    pub fn keep_busiest(&mut self, of_host: bool) -> usize {
        let busy_ns = |rows: &[Vec<Span>]| rows[0].iter().map(|span| span.end - span.start).sum::<Ns>();
        let side = self.all.iter().filter(|(track, _)| (track.part() == Part::Host) == of_host);
        let mut ranked: Vec<(Ns, Track)> =
            side.map(|(track, content)| (-busy_ns(&content.rows), *track)).collect();
        ranked.sort_unstable();
        ranked.iter().skip(MOST_TRACKS).filter_map(|(_, track)| self.all.remove(track)).count()
    }
}
