//! A Chrome trace in PyTorch's dialect, so that Perfetto opens it and `import` reads it back. It is
//! written event by event, and whatever repeats is turned into JSON once.
//!
//! Ranks follow one another. Each begins with an event that viewers pass over, and that holds the fields which would
//! stand before the events in a file of its own.

use super::dialect::{call_name, describe_range, describe_work};
use super::ranks::Ranks;
use super::tracks::{Tracks, crossing_frames};
use crate::analysis::{mask::Mask, memory};
use crate::model::*;
use crate::query::Data;
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value, json};
use std::io::{self, Write};

/// The first event's time. PyTorch's dialect takes 0 for a time that was lost.
const FIRST_NS: Ns = 1_000;

/// Microseconds with every nanosecond, which a float would not keep.
struct Micros(Ns);

impl std::fmt::Display for Micros {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

#[derive(Default)]
struct LaunchCall {
    /// How many pieces of work it launched.
    launched: u32,
    /// Its number in this file, or 0 until it is written.
    number: u64,
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    layer: &'a Layer,
    mask: &'a Mask,
    tracks: Tracks,
    /// The time on the layer's clock that is written as 0.
    origin: Ns,
    /// The GPU events so far, of all ranks. It numbers the calls and the arrows.
    count: u64,
}

impl Writer<'_> {
    fn header(&self) -> Map<String, Value> {
        let cards = self.layer.devices.iter().map(|(id, card)| {
            let threads = card.max_warps_per_sm.zip(card.warp_size).map(|(warps, size)| warps.saturating_mul(size));
            let (major, minor) = card.compute_capability.unzip();
            json!({
                "id": self.tracks.device_numbers[id], "name": card.name, "totalGlobalMem": card.memory_bytes,
                "computeMajor": major, "computeMinor": minor, "numSms": card.sm_count, "warpSize": card.warp_size,
                "maxThreadsPerMultiprocessor": threads, "regsPerMultiprocessor": card.registers_per_sm,
                "sharedMemPerMultiprocessor": card.shared_bytes_per_sm,
            })
        });
        let mut fields = Map::new();
        fields.insert("deviceProperties".into(), cards.collect());
        if let Some(epoch) = self.layer.info.epoch_ns {
            fields.insert("baseTimeNanoseconds".into(), epoch.saturating_add(self.origin).into());
        }
        if let Some(rank) = self.layer.info.rank {
            fields.insert("distributedInfo".into(), json!({"rank": rank}));
        }
        fields
    }

    fn events(&mut self) -> io::Result<()> {
        self.ranges()?;
        self.work_and_calls()?;
        self.memory()?;
        self.tracks.names.iter().try_for_each(|name| write!(self.out, ",\n{name}"))
    }

    /// `rest` holds the category, the name and the arguments.
    fn host_slice(
        &mut self,
        thread: ThreadId,
        start: Ns,
        end: Ns,
        rest: std::fmt::Arguments,
    ) -> io::Result<()> {
        let track = self.tracks.threads[thread];
        let ts = Micros(start - self.origin);
        let dur = Micros(end - start);
        write!(self.out, ",\n{{\"ph\":\"X\",{track},\"ts\":{ts},\"dur\":{dur},{rest}}}")
    }

    fn ranges(&mut self) -> io::Result<()> {
        let layer = self.layer;
        let mask = self.mask;
        let labels = layer.labels.map(describe_range);
        for (range, crosses) in layer.events.ranges.iter().zip(crossing_frames(layer)) {
            if !crosses && mask.holds_host(layer, range.context, range.thread, range.start) {
                self.host_slice(
                    range.thread,
                    range.start,
                    range.end,
                    format_args!("{}", labels[range.label]),
                )?;
            }
        }
        Ok(())
    }

    /// Writes the work with its launch calls and arrows, then the other calls.
    fn work_and_calls(&mut self) -> io::Result<()> {
        let layer = self.layer;
        let mask = self.mask;
        let variants = layer.variants.map(|variant| describe_work(layer, variant));
        let copies = mask.calls(layer).filter(|call| call.kind == HostCallKind::BlockingCopy);
        let mut blocking: FxHashSet<(ThreadId, Ns)> = copies.map(|call| (call.thread, call.start)).collect();
        let mut calls: FxHashMap<(ThreadId, u32), LaunchCall> = FxHashMap::default();
        for key in layer.events.work.iter().filter_map(|work| Some((work.thread?, work.correlation))) {
            calls.entry(key).or_default().launched += 1;
        }
        for work in mask.work(layer) {
            self.count += 1;
            let count = self.count;
            let track = self.tracks.place(layer, work);
            let lane = layer.lanes[work.lane];
            let ts = Micros(work.start - self.origin);
            let dur = Micros(work.duration);
            let mut correlation = 0;
            if let Some(thread) = work.thread {
                let LaunchCall { launched, number } = calls.entry((thread, work.correlation)).or_default();
                if *number == 0 {
                    *number = count;
                    let name = match layer.activity(work.variant) {
                        _ if blocking.remove(&(thread, work.call)) => "cudaMemcpy",
                        Activity::Kernel { .. } if *launched == 1 => "cudaLaunchKernel",
                        Activity::Copy { .. } if *launched == 1 => "cudaMemcpyAsync",
                        Activity::Memset { .. } if *launched == 1 => "cudaMemsetAsync",
                        _ => "cudaGraphLaunch",
                    };
                    let rest = format_args!(
                        r#""cat":"cuda_runtime","name":"{name}","args":{{"correlation":{count}}}"#
                    );
                    self.host_slice(thread, work.call, work.call_end(), rest)?;
                }
                correlation = *number;
            }
            let what = &variants[work.variant];
            let device = self.tracks.device_numbers[lane.device];
            write!(self.out, ",\n{{\"ph\":\"X\",{track},\"ts\":{ts},\"dur\":{dur},{what}")?;
            write!(
                self.out,
                r#""device":{device},"stream":{},"correlation":{correlation}}}}}"#,
                lane.stream
            )?;
            if let Some(thread) = work.thread {
                let caller = self.tracks.threads[thread];
                let called = Micros(work.call - self.origin);
                let arrow = format_args!(r#""id":{count},"cat":"ac2g","name":"launch""#);
                write!(self.out, ",\n{{\"ph\":\"s\",{caller},\"ts\":{called},{arrow}}}")?;
                write!(self.out, ",\n{{\"ph\":\"f\",{track},\"ts\":{ts},{arrow},\"bp\":\"e\"}}")?;
            }
        }
        for call in mask.calls(layer) {
            if call.kind != HostCallKind::BlockingCopy || blocking.contains(&(call.thread, call.start)) {
                let rest = format_args!(r#""cat":"cuda_runtime","name":"{}""#, call_name(call.kind));
                self.host_slice(call.thread, call.start, call.end, rest)?;
            }
        }
        Ok(())
    }

    /// Each change of device memory as PyTorch writes it, and the bytes in use as a counter.
    fn memory(&mut self) -> io::Result<()> {
        let layer = self.layer;
        let mut sizes = FxHashMap::default();
        let is_shown =
            |event: &&MemoryEvent| event.kind != MemoryKind::Pinned && self.mask.devices[event.device];
        for event in layer.events.memory.iter().filter(is_shown) {
            let key = (layer.threads[event.thread].pid, event.device, event.address);
            let change = if event.is_alloc {
                sizes.insert(key, event.bytes);
                event.bytes as i64
            } else {
                // Only a tensor's release states its size.
                let stated = if event.kind == MemoryKind::Tensor { event.bytes } else { 0 };
                -(sizes.remove(&key).unwrap_or(stated) as i64)
            };
            // Address 0 marks memory that is no leak, however long it stays.
            let address = if event.kind == MemoryKind::Static { 0 } else { event.address };
            let track = self.tracks.threads[event.thread];
            let device = self.tracks.device_numbers[event.device];
            if change != 0 {
                let ts = Micros(event.time - self.origin);
                // PyTorch's name is for its tensors.
                let name = if event.kind == MemoryKind::Tensor { "[memory]" } else { "[driver memory]" };
                write!(self.out, ",\n{{\"ph\":\"i\",\"s\":\"t\",\"name\":\"{name}\",{track},\"ts\":{ts},")?;
                write!(
                    self.out,
                    r#""args":{{"Device Type":1,"Device Id":{device},"Addr":{address},"Bytes":{change}}}}}"#
                )?;
            }
        }
        let Some(pid) = self.tracks.device_pids.rows().first() else { return Ok(()) };
        for (time, bytes) in memory::usage(layer, self.mask).curve {
            write!(self.out, ",\n{{\"ph\":\"C\",\"name\":\"Memory of all GPUs\",\"pid\":{pid},")?;
            write!(self.out, r#""ts":{},"args":{{"bytes":{bytes}}}}}"#, Micros(time - self.origin))?;
        }
        Ok(())
    }
}

/// Writes all before the events, and one that says nothing, so that each of the others can follow a comma.
fn begin(out: &mut dyn Write, fields: &Map<String, Value>) -> io::Result<()> {
    let fields: String = fields.iter().map(|(key, value)| format!(r#""{key}":{value},"#)).collect();
    let first = json!({"ph": "M", "name": "dbg_export", "pid": 1, "tid": 1, "args": {}});
    write!(out, "{{\"displayTimeUnit\":\"ns\",{fields}\n\"traceEvents\":[\n{first}")
}

/// Returns the number of GPU events.
pub fn write(out: &mut dyn Write, ranks: &Ranks) -> Result<u64> {
    let mut count = 0;
    let mut last_number = 0;
    if ranks.are_several() {
        begin(out, &Map::new())?;
    }
    ranks.for_each(|Data { layer, mask }, first_time| {
        if ranks.are_several() && mask.work(layer).next().is_none() {
            return Ok(());
        }
        let tracks = Tracks::of(layer, last_number);
        if tracks.processes > 1 {
            let message = "The trace holds several processes that have no ranks of their own. \
                           `dbg gpu import` reads it with the same totals, but its steps may differ.";
            ranks.inquiry.warn(Warning::new(Diagnostic::SeveralProcesses, message));
        }
        let mut writer = Writer { out, layer, mask, tracks, origin: first_time - FIRST_NS, count };
        let header = writer.header();
        if ranks.are_several() {
            let pid = last_number + 1;
            let start = json!({"ph": "M", "name": "dbg_rank", "pid": pid, "tid": pid, "args": {"rank header": header}});
            write!(writer.out, ",\n{start}")?;
        } else {
            begin(writer.out, &header)?;
        }
        writer.events()?;
        count = writer.count;
        last_number = writer.tracks.last_number;
        Ok(())
    })?;
    writeln!(out, "\n]}}")?;
    Ok(count)
}
