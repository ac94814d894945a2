//! The `.rpd` of rocmProfileData, the forerunner of rocpd: calls, GPU operations, and a table that links the two.

use super::host::Span;
use super::processes::Processes;
use super::records::{self, Agent, Job};
use super::texts::Texts;
use crate::import::Trace;
use crate::import::database::Database;
use crate::model::Shape;
use anyhow::Result;
use rustc_hash::FxHashMap;

pub fn is_rpd(db: &Database) -> Result<bool> {
    db.has_column("rocpd_op", "opType_id")
}

#[derive(Clone, Copy)]
struct Call {
    pid: u32,
    /// Its ids are too large to be one.
    correlation: u32,
}

/// Two columns of a table as a map.
fn pairs(db: &Database, table: &str, columns: [&'static str; 2]) -> Result<FxHashMap<i64, i64>> {
    let mut pairs = FxHashMap::default();
    db.scan(table, &columns, |row| {
        pairs.extend(row.int(0).zip(row.int(1)));
        Ok(())
    })?;
    Ok(pairs)
}

fn read_calls(db: &Database, processes: &mut Processes<u32>) -> Result<FxHashMap<i64, Call>> {
    let mut names = Texts::new(db, "rocpd_string".to_owned(), "string");
    let table = if db.has_table("rocpd_ustring")? { "rocpd_ustring" } else { "rocpd_string" };
    let mut arguments = Texts::new(db, table.to_owned(), "string");
    let mut calls = FxHashMap::default();
    db.scan("rocpd_api", &["id", "pid", "tid", "start", "end", "apiName_id", "args_id"], |row| {
        let [Some(id), Some(pid), tid, Some(start), Some(end), name, argument] = row.ints() else {
            return Ok(());
        };
        let call = Call { pid: pid as u32, correlation: calls.len() as u32 + 1 };
        calls.insert(id, call);
        let span = Span { tid: tid.unwrap_or(0) as u64, start, end, correlation: call.correlation };
        let recording = processes.get(call.pid)?;
        recording.pid = call.pid;
        match &*names.get(name)? {
            "UserMarker" => recording.add_host("MARKER", &arguments.get(argument)?, span),
            function => recording.add_host("", function, span),
        }
    })?;
    Ok(calls)
}

pub fn read(db: &Database) -> Result<Trace> {
    let mut processes = Processes::new();
    let calls = read_calls(db, &mut processes)?;
    let callers = pairs(db, "rocpd_api_ops", ["op_id", "api_id"])?;
    let sizes = pairs(db, "rocpd_copyapi", ["api_ptr_id", "size"])?;
    let mut names = Texts::new(db, "rocpd_string".to_owned(), "string");
    // An operation without a call goes to the process that uses its GPU.
    let mut users = FxHashMap::default();
    db.scan("rocpd_op", &["id", "gpuId"], |row| {
        let call = row.int(0).and_then(|id| calls.get(callers.get(&id)?));
        users.extend(call.map(|call| (row.int(1), call.pid)));
        Ok(())
    })?;
    let columns = ["id", "gpuId", "queueId", "start", "end", "description_id", "opType_id"];
    db.scan("rocpd_op", &columns, |row| {
        let [id, gpu, queue, start, end, description, kind] = row.ints();
        let caller = id.and_then(|id| callers.get(&id));
        let call = caller.and_then(|id| calls.get(id));
        let pid = call.map(|call| call.pid).or(users.get(&gpu).copied());
        let recording = processes.get(pid.unwrap_or(0))?;
        let kind = names.get(kind)?;
        // A grid is in blocks or in threads, by the call that launched it, so it is left out.
        let activity = match records::transfer(&kind, caller.and_then(|id| sizes.get(id).copied())) {
            Some(transfer) => transfer,
            None if matches!(&*kind, "KernelExecution" | "Task") => {
                recording.kernel(&names.get(description)?, Shape::default())?
            }
            None if kind.contains("Copy") || kind.contains("Memcpy") => records::copy(&kind, None),
            None => return Ok(()),
        };
        recording.jobs.push(Job {
            activity,
            agent: Agent::Gpu(gpu.unwrap_or(0) as u32),
            target: None,
            queue: None,
            stream: queue.or(Some(0)),
            start: start.unwrap_or(0),
            end: end.unwrap_or(-1),
            correlation: call.map_or(0, |call| call.correlation),
        });
        Ok(())
    })?;
    processes.finish("this rpd database")
}
