//! The process and thread numbers of an exported trace. They are given out anew, because ranks
//! share real ones, and the real ones go into the tracks' names.

use super::shelves::Shelves;
use crate::derive::main_threads;
use crate::model::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub struct Track {
    pub pid: u32,
    pub tid: u32,
}

impl std::fmt::Display for Track {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, r#""pid":{},"tid":{}"#, self.pid, self.tid)
    }
}

#[derive(Default)]
struct Stream {
    shelves: Shelves,
    /// For each shelf.
    tids: Vec<u32>,
}

pub struct Tracks {
    pub processes: usize,
    pub threads: Table<ThreadId, Track>,
    /// The number that each device goes by: its own, unless two ranks share one.
    pub device_numbers: Table<DeviceId, u32>,
    pub device_pids: Table<DeviceId, u32>,
    /// Events that name the tracks.
    pub names: Vec<Value>,
    streams: Table<LaneId, Stream>,
    /// The last that was given to a process or a thread.
    pub last_number: u32,
}

impl Tracks {
    /// Its numbers follow `last_number`.
    pub fn of(layer: &Layer, last_number: u32) -> Self {
        let owners = layer.threads.rows().iter().map(|thread| thread.pid);
        let processes: FxHashSet<Pid> =
            owners.chain(layer.lanes.rows().iter().map(|lane| lane.pid)).collect();
        let indexes: FxHashSet<u32> = layer.devices.rows().iter().map(|device| device.index).collect();
        let are_distinct = indexes.len() == layer.devices.len();
        let number =
            |(id, device): (DeviceId, &Device)| if are_distinct { device.index } else { id.index() as u32 };
        let mut tracks = Self {
            processes: processes.len(),
            threads: Table::default(),
            device_numbers: layer.devices.iter().map(number).collect(),
            device_pids: Table::default(),
            names: Vec::new(),
            streams: layer.lanes.map(|_| Stream::default()),
            last_number,
        };
        let main = main_threads(layer);
        let mut pids = FxHashMap::default();
        let host = layer.info.rank.map_or("Host".to_owned(), |rank| format!("rank {rank} host"));
        for (id, thread) in layer.threads.iter() {
            let pid = *pids.entry(thread.pid).or_insert_with(|| match thread.pid as u32 {
                0 => tracks.process(host.clone()),
                real => tracks.process(format!("{host} process {real}")),
            });
            // A main thread is known by having its process's id, which can hold for one in a rank.
            let tid = if main[id] == id && pid == last_number + 1 { pid } else { tracks.fresh() };
            let name =
                if main[id] == id { "main thread".to_owned() } else { format!("thread {}", thread.tid) };
            tracks.name("thread_name", Track { pid, tid }, name);
            tracks.threads.push(Track { pid, tid });
        }
        for device in layer.devices.rows() {
            let model = device.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            let pid = tracks.process(format!("{}{model}", device.label()));
            tracks.device_pids.push(pid);
        }
        tracks
    }

    fn fresh(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    fn name(&mut self, what: &str, Track { pid, tid }: Track, name: String) {
        self.names.push(json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}}));
    }

    fn process(&mut self, name: String) -> u32 {
        let pid = self.fresh();
        self.name("process_name", Track { pid, tid: pid }, name);
        pid
    }

    /// Viewers drop slices that overlap on one track, so work that overlaps its stream's last gets another.
    pub fn place(&mut self, layer: &Layer, work: &Work) -> Track {
        let Lane { device, stream, .. } = layer.lanes[work.lane];
        let row = self.streams[work.lane].shelves.place(work.start, work.end());
        let pid = self.device_pids[device];
        if row == self.streams[work.lane].tids.len() {
            let tid = self.fresh();
            self.streams[work.lane].tids.push(tid);
            let name = format!("stream {stream}{}", if row > 0 { " (overlapping)" } else { "" });
            self.name("thread_name", Track { pid, tid }, name);
        }
        Track { pid, tid: self.streams[work.lane].tids[row] }
    }
}

/// For each range, whether it is a Python frame that overlaps another range without nesting, as the
/// `__enter__` that opens a region does. Viewers would keep such a frame, and drop the region.
pub fn crossing_frames(layer: &Layer) -> Vec<bool> {
    let ranges = &layer.events.ranges;
    let is_frame = |at: usize| layer.labels[ranges[at].label].kind < RangeKind::Region;
    let mut crossing = vec![false; ranges.len()];
    let mut stacks = layer.threads.map(|_| Vec::<usize>::new());
    for (at, range) in ranges.iter().enumerate() {
        let open = &mut stacks[range.thread];
        while let Some(outer) = open.last().copied().filter(|outer| ranges[*outer].end < range.end) {
            if ranges[outer].end > range.start {
                crossing[at] = is_frame(at);
                if crossing[at] {
                    break;
                }
                crossing[outer] = is_frame(outer);
            }
            open.pop();
        }
        if !crossing[at] {
            open.push(at);
        }
    }
    crossing
}
