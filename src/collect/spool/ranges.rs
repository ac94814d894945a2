//! Joins the starts of NVTX ranges with their ends.

use super::nccl::Nccl;
use super::process::Process;
use crate::collect::format::{Record, tag};
use crate::model::{LabelId, Ns, ThreadId};
use anyhow::Result;
use rustc_hash::FxHashMap;

struct Open {
    label: LabelId,
    thread: ThreadId,
    start: Ns,
}

#[derive(Default)]
pub struct Ranges {
    /// By `stack_of`.
    open: FxHashMap<(u64, u64), Vec<Open>>,
    pub nccl: Nccl,
}

/// A range that was pushed goes by its thread and domain. One that was started goes by its id, under thread 0.
fn stack_of(record: &Record) -> (u64, u64) {
    let [_, tid, id, ..] = record.fields;
    if matches!(record.tag, tag::PUSH | tag::POP) { (tid, id) } else { (0, id) }
}

impl Ranges {
    pub fn open(&mut self, process: &mut Process, record: &Record) -> Result<()> {
        let [time, tid, ..] = record.fields;
        let name = if record.text.is_empty() { b"(unnamed range)" } else { record.text };
        let label = process.builder.host.nvtx_label(name)?;
        let range = Open { label, thread: process.thread(tid), start: process.time(time) };
        self.open.entry(stack_of(record)).or_default().push(range);
        self.nccl.open(tid, label, name);
        Ok(())
    }

    pub fn close(&mut self, process: &mut Process, record: &Record) {
        let [time, tid, ..] = record.fields;
        let stack = stack_of(record);
        let Some(Open { label, thread, start }) = self.open.get_mut(&stack).and_then(Vec::pop) else {
            return;
        };
        let end = process.time(time);
        self.nccl.close(tid, label, thread, start..end);
        if process.is_wanted(time) {
            process.builder.host.range(label, thread, start, Some(end));
        }
        if record.tag == tag::RANGE_END {
            self.open.remove(&stack);
        }
    }

    /// A range that outlasts the last window is no fault of the program's, and ends with that window.
    pub fn finish(self, process: &mut Process, window_end: Option<Ns>) {
        for Open { label, thread, start } in self.open.into_values().flatten() {
            process.builder.host.range(label, thread, start, window_end.map(|end| end.max(start)));
        }
        self.nccl.hand_over(&mut process.builder.host);
    }
}
