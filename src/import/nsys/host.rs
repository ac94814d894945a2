//! The tables of API calls, NVTX ranges, graph nodes, allocations and the profiler's own pauses.

use super::cards::Numbering;
use super::export::{Export, interval, pid, tid};
use crate::ingest::{Api, HostSide, MemoryChange, Moment};
use crate::model::{ContextId, LabelId, MemoryKind, Pause, PauseKind, ThreadId};
use anyhow::Result;
use rustc_hash::FxHashMap;

/// Push/pop and start/end ranges, from NVTX and from its payload extension.
const RANGE_TYPES: [i64; 4] = [59, 60, 70, 71];

/// The threads that call CUDA, by their `globalTid`.
type Callers = FxHashMap<Option<i64>, ThreadId>;

pub fn read(export: &Export, numbering: &Numbering, host: &mut HostSide) -> Result<()> {
    let callers = read_calls(export, host)?;
    host.sort_calls();
    read_overhead(export, host, &callers)?;
    read_ranges(export, host)?;
    read_nodes(export, host)?;
    read_memory(export, numbering, host)
}

fn read_nodes(export: &Export, host: &mut HostSide) -> Result<()> {
    let columns = ["start", "globalTid", "graphNodeId", "originalGraphNodeId"];
    export.scan("CUDA_GRAPH_NODE_EVENTS", &columns, |row| {
        let [Some(time), thread, Some(node), original] = row.ints() else { return Ok(()) };
        let moment = Moment { time, thread: host.thread(pid(thread), tid(thread)) };
        host.origins.node((pid(thread).into(), node), moment, original);
        Ok(())
    })
}

/// What nsys does on its own threads holds nobody up. It lists the program's `dlopen` and `dlclose` here too.
fn read_overhead(export: &Export, host: &mut HostSide, callers: &Callers) -> Result<()> {
    export.scan("PROFILER_OVERHEAD", &["start", "end", "globalTid", "nameId"], |row| {
        let [Some(start), Some(end), thread, name] = row.ints() else { return Ok(()) };
        let Some(&thread) = callers.get(&thread) else { return Ok(()) };
        let reason = export.string(name)?.map(|name| String::from_utf8_lossy(&name).into_owned());
        if !reason.as_ref().is_some_and(|name| name.starts_with("dlopen") || name.starts_with("dlclose")) {
            let kind = PauseKind::Profiler;
            host.pause(Pause { start, end, kind, thread, site: None, reason, context: ContextId::ROOT });
        }
        Ok(())
    })
}

fn read_calls(export: &Export, host: &mut HostSide) -> Result<Callers> {
    let mut seen: FxHashMap<[Option<i64>; 2], (Api, ThreadId)> = FxHashMap::default();
    export.scan_integers(
        "CUPTI_ACTIVITY_KIND_RUNTIME",
        &["start", "end", "globalTid", "correlationId", "nameId"],
        |row| {
            let [start, end, thread, correlation, name] = std::array::from_fn(|column| row[column]);
            let (api, thread) = match seen.get(&[name, thread]) {
                Some(known) => *known,
                None => {
                    let api =
                        host.api(&export.string(name)?.unwrap_or_else(|| b"(unnamed call)".to_vec()))?;
                    *seen.entry([name, thread]).or_insert((api, host.thread(pid(thread), tid(thread))))
                }
            };
            let (start, duration) = interval(start, end);
            host.call(api, thread, start, duration, correlation.unwrap_or(0) as u32);
            Ok(())
        },
    )?;
    Ok(seen.into_iter().map(|([_, global], (_, thread))| (global, thread)).collect())
}

fn read_ranges(export: &Export, host: &mut HostSide) -> Result<()> {
    let mut registered: FxHashMap<Option<i64>, LabelId> = FxHashMap::default();
    export.scan("NVTX_EVENTS", &["start", "end", "eventType", "globalTid", "textId", "text"], |row| {
        let [start, end, kind, thread, text_id] = row.ints();
        let is_range = kind.map_or(end.is_some(), |kind| RANGE_TYPES.contains(&kind));
        if !is_range {
            return Ok(());
        }
        let Some(start) = start else { return Ok(()) };
        let label = match (row.bytes(5).filter(|text| !text.is_empty()), registered.get(&text_id)) {
            (Some(text), _) => host.nvtx_label(text)?,
            (None, Some(label)) => *label,
            (None, None) => {
                let name = export.string(text_id)?.unwrap_or_else(|| b"(unnamed range)".to_vec());
                *registered.entry(text_id).or_insert(host.nvtx_label(&name)?)
            }
        };
        let thread = host.thread(pid(thread), tid(thread));
        host.range(label, thread, start, end);
        Ok(())
    })
}

fn read_memory(export: &Export, numbering: &Numbering, host: &mut HostSide) -> Result<()> {
    let columns = [
        "start",
        "globalPid",
        "deviceId",
        "address",
        "bytes",
        "memKind",
        "memoryOperationType",
        "correlationId",
    ];
    export.scan("CUDA_GPU_MEMORY_USAGE_EVENTS", &columns, |row| {
        let [time, process, device, address, bytes, kind, operation, correlation] = row.ints();
        let kind = match kind {
            Some(0 | 1) => MemoryKind::Pinned,
            Some(4) => MemoryKind::Managed,
            Some(5 | 6) => MemoryKind::Static,
            _ => MemoryKind::Device,
        };
        let address = address.unwrap_or(0) as u64;
        let bytes = bytes.unwrap_or(0).max(0) as u64;
        let change = MemoryChange { is_alloc: operation == Some(0), kind, address, bytes };
        let main = host.thread(pid(process), pid(process).into());
        host.memory(
            time.unwrap_or(i64::MIN),
            change,
            numbering.device(pid(process), device),
            main,
            correlation.unwrap_or(0) as u32,
        );
        Ok(())
    })
}
