//! The records of the host that each make one event.

use super::process::Process;
use crate::abi::{self, memory_kind};
use crate::collect::format::{Record, action, pause};
use crate::collect::sites::Reason;
use crate::ingest::MemoryChange;
use crate::model::*;
use anyhow::Result;

pub fn sample(process: &mut Process, record: &Record) -> Result<()> {
    let [start, ns, tid, site, is_running, ..] = record.fields;
    let sample = HostSample {
        start: process.time(start),
        end: process.time(start.saturating_add(ns)),
        thread: process.thread(tid),
        site: process.site(site)?,
        is_running: is_running != 0,
        context: ContextId::ROOT,
    };
    process.builder.host.sample(sample);
    Ok(())
}

pub fn pause(process: &mut Process, record: &Record) -> Result<()> {
    let [start, ns, tid, kind, site, ..] = record.fields;
    let kind = match kind {
        pause::COLLECTION => PauseKind::GarbageCollection,
        pause::COMPILATION => PauseKind::Compilation,
        pause::RECOMPILATION => PauseKind::Recompilation,
        pause::RECORDER => PauseKind::Profiler,
        _ => PauseKind::GraphBreak,
    };
    let reason = match kind {
        PauseKind::GarbageCollection | PauseKind::Profiler => Reason::plain(record.text),
        _ => serde_json::from_slice(record.text)?,
    };
    let pause = Pause {
        start: process.time(start),
        end: process.time(start.saturating_add(ns)),
        kind,
        thread: process.thread(tid),
        site: process.sites.of_pause(site, &reason, &mut process.builder.host)?,
        reason: Some(reason.text),
        context: ContextId::ROOT,
    };
    process.builder.host.pause(pause);
    Ok(())
}

pub fn toll(process: &mut Process, record: &Record) {
    let [time, tid, launch_ns, ..] = record.fields;
    let toll =
        Toll { thread: process.thread(tid), until: process.time(time), launch_ns: launch_ns.cast_signed() };
    process.builder.host.tolls.push(toll);
}

pub fn event(process: &mut Process, record: &Record) {
    let [time, tid, action, event, stream, ..] = record.fields;
    let action = match action {
        action::RECORD => EventAction::Record,
        action::WAIT => EventAction::Wait,
        _ => EventAction::Sync,
    };
    let stream = (action != EventAction::Sync).then_some(stream.cast_signed());
    let call = EventCall { time: process.time(time), action, thread: process.thread(tid), event, stream };
    process.builder.host.event_call(call);
}

pub fn memory(process: &mut Process, record: &Record) {
    let [time, device, correlation, operation, kind, address, bytes, ..] = record.fields;
    let kind = match kind as u32 {
        memory_kind::PAGEABLE | memory_kind::PINNED => MemoryKind::Pinned,
        memory_kind::MANAGED => MemoryKind::Managed,
        memory_kind::DEVICE_STATIC | memory_kind::MANAGED_STATIC => MemoryKind::Static,
        _ => MemoryKind::Device,
    };
    let is_alloc = operation == u64::from(abi::ALLOCATION);
    let change = MemoryChange { is_alloc, kind, address, bytes };
    let main = process.main_thread();
    let device = process.device(device as u32);
    process.builder.host.memory(process.time(time), change, device, main, correlation as u32);
}

/// The time between two windows.
pub fn not_recorded(process: &mut Process, from: u64, until: u64) {
    let pause = Pause {
        start: process.time(from),
        end: process.time(until),
        kind: PauseKind::NotRecorded,
        thread: process.main_thread(),
        site: None,
        reason: None,
        context: ContextId::ROOT,
    };
    process.builder.host.pause(pause);
}
