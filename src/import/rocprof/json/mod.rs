//! rocprofv3's JSON. Its records refer to names by number, and are kept until their process has been read whole.

mod cursor;
mod names;
mod schema;

use super::counters::Key;
use super::processes::Processes;
use super::recording::Recording;
use super::records::{self, property};
use crate::import::{Trace, is_cut, truncation};
use crate::ingest::Anomaly;
use anyhow::Result;
use cursor::Cursor;
use names::Names;
use schema::{Call, Counted, Dispatch, MemoryRecord, Message};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::io::Read;

const ROOT: &str = "rocprofiler-sdk-tool";
const GPU_AGENT: u64 = 2;

pub fn is_rocprof(head: &[u8]) -> bool {
    let key = head.trim_ascii_start().strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    key.is_some_and(|key| key.starts_with(format!("\"{ROOT}\"").as_bytes()))
}

#[derive(Default)]
struct Process {
    names: Names,
    dispatches: Vec<Dispatch>,
    copies: Vec<MemoryRecord>,
    allocations: Vec<MemoryRecord>,
    calls: Vec<Call>,
    counted: Vec<Counted>,
    lost_work: u64,
    lost_others: u64,
}

/// Visits the items of a list, and counts those that are no `T` as `lost`.
fn each<T: DeserializeOwned>(
    cursor: &mut Cursor<impl Read>,
    lost: &mut u64,
    mut visit: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    cursor.items(|cursor| {
        let Some(item) = cursor.value()? else {
            *lost += 1;
            return Ok(());
        };
        visit(item)
    })
}

fn gather<T: DeserializeOwned>(
    cursor: &mut Cursor<impl Read>,
    lost: &mut u64,
    all: &mut Vec<T>,
) -> Result<()> {
    each(cursor, lost, |item| {
        all.push(item);
        Ok(())
    })
}

fn add_agent(agent: &Value, recording: &mut Recording) {
    let Some(handle) = agent["id"]["handle"].as_u64() else { return };
    let index = agent["logical_node_type_id"].as_u64().map_or(recording.gpus(), |index| index as u32);
    let device = (agent["type"] == GPU_AGENT).then(|| records::gpu(index, |name| property(agent, name)));
    recording.add_agent(handle as i64, device);
}

impl Process {
    fn read(&mut self, cursor: &mut Cursor<impl Read>, recording: &mut Recording) -> Result<()> {
        cursor.fields(|cursor, key| match key {
            // The rest of it holds the process's environment.
            "metadata" => cursor.fields(|cursor, key| {
                match key {
                    "pid" => recording.pid = cursor.value()?.unwrap_or(0),
                    "command" => {
                        recording.command = cursor.value()?.map(|words: Vec<String>| words.join(" "))
                    }
                    _ => cursor.skip()?,
                }
                Ok(())
            }),
            "agents" => each(cursor, &mut self.lost_others, |agent: Value| {
                add_agent(&agent, recording);
                Ok(())
            }),
            "counters" => each(cursor, &mut self.lost_others, |counter| self.names.add_counter(counter)),
            "kernel_symbols" => each(cursor, &mut self.lost_others, |symbol| self.names.add_kernel(symbol)),
            "strings" => cursor.fields(|cursor, key| self.read_strings(cursor, key)),
            "buffer_records" | "callback_records" => {
                cursor.fields(|cursor, key| self.read_records(cursor, key))
            }
            _ => cursor.skip(),
        })
    }

    fn read_strings(&mut self, cursor: &mut Cursor<impl Read>, key: &str) -> Result<()> {
        match key {
            "buffer_records" => {
                self.names.domains = cursor.value()?.unwrap_or_default();
                Ok(())
            }
            "marker_api" => each(cursor, &mut self.lost_others, |message: Message| {
                self.names.messages.insert(message.key, message.value);
                Ok(())
            }),
            _ => cursor.skip(),
        }
    }

    fn read_records(&mut self, cursor: &mut Cursor<impl Read>, key: &str) -> Result<()> {
        match key {
            "kernel_dispatch" => gather(cursor, &mut self.lost_work, &mut self.dispatches),
            "memory_copy" => gather(cursor, &mut self.lost_work, &mut self.copies),
            "counter_collection" => gather(cursor, &mut self.lost_work, &mut self.counted),
            "memory_allocation" => gather(cursor, &mut self.lost_others, &mut self.allocations),
            "hip_api" | "hsa_api" | "marker_api" => gather(cursor, &mut self.lost_others, &mut self.calls),
            _ => cursor.skip(),
        }
    }

    fn add_to(mut self, recording: &mut Recording) -> Result<()> {
        let names = &self.names;
        for dispatch in self.dispatches {
            let job = names.job(&dispatch, recording)?;
            recording.jobs.push(job);
        }
        for Counted { dispatch_data, records } in self.counted {
            let job = names.job(&dispatch_data, recording)?;
            let key = Key { dispatch: dispatch_data.dispatch_info.dispatch_id, start: job.start };
            for record in records {
                match names.counters.get(&record.counter_id.handle) {
                    Some(name) => recording.counters.add(key, job, name, record.value)?,
                    None => self.lost_others += 1,
                }
            }
        }
        for call in self.calls {
            let Some((domain, function)) = names.operation(call.kind, call.operation) else {
                self.lost_others += 1;
                continue;
            };
            let message = names.messages.get(&call.correlation_id.internal);
            recording.add_host(domain, message.map_or(function, String::as_str), call.span())?;
        }
        for record in &self.copies {
            recording.jobs.push(record.copy(names.of_memory(record)));
        }
        for record in &self.allocations {
            recording.allocations.extend(record.allocation(names.of_memory(record)));
        }
        recording.builder.gpu.anomalies.add(Anomaly::LostGpuEvent, self.lost_work);
        recording.builder.host.anomalies.add(Anomaly::LostHostEvent, self.lost_others);
        Ok(())
    }
}

pub fn read(source: impl Read) -> Result<Trace> {
    let mut processes = Processes::new();
    let mut count = 0;
    let outcome = Cursor::new(source).fields(|cursor, key| {
        if key != ROOT {
            return cursor.skip();
        }
        cursor.items(|cursor| {
            count += 1;
            let recording = processes.get(count)?;
            let mut process = Process::default();
            let outcome = process.read(cursor, recording);
            process.add_to(recording).and(outcome)
        })
    });
    match outcome {
        Err(error) if is_cut(&error) => processes.warnings.push(truncation("records")),
        outcome => outcome?,
    }
    processes.finish("this rocprofv3 trace")
}
