//! Hands each record of a process to the part that reads it, and tells in the end whether the recording is whole.

use super::calls::Calls;
use super::host;
use super::losses::{Losses, cupti_failure};
use super::process::Process;
use super::ranges::Ranges;
use super::tensors::Pools;
use super::work::GpuWork;
use crate::collect::format::{Record, lack, tag};
use crate::model::Ns;
use anyhow::Result;

/// A launch that races with the end of a window may have no kernel, so this many prove nothing.
const UNANSWERED_BY_CHANCE: usize = 8;

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    Running,
    Exiting,
    Complete,
}

/// A `LACKING` record.
struct Lack {
    what: u64,
    detail: String,
}

#[derive(Default)]
pub struct Reader {
    work: GpuWork,
    calls: Calls,
    ranges: Ranges,
    pools: Pools,
    stage: Stage,
    failure: Option<anyhow::Error>,
    has_context: bool,
    /// When recording stopped, while it is off.
    stopped_at: Option<u64>,
    /// They matter only if the process has work.
    lacks: Vec<Lack>,
}

impl Reader {
    fn work(&mut self, process: &mut Process, losses: &mut Losses, record: &Record) -> Result<()> {
        let [start, _, _, _, correlation, ..] = record.fields;
        self.calls.answer(correlation as u32);
        if start == 0 && self.stage == Stage::Exiting {
            losses.unfinished += 1;
            return Ok(());
        }
        self.work.read(process, record)
    }

    fn window(&mut self, process: &mut Process, record: &Record) {
        let [time, is_open, ..] = record.fields;
        if is_open == 0 {
            self.stopped_at = Some(time);
            self.ranges.nccl.forget_open_calls();
        } else if let Some(stopped_at) = self.stopped_at.take() {
            host::not_recorded(process, stopped_at, time);
        }
    }

    pub fn read(&mut self, process: &mut Process, losses: &mut Losses, record: &Record) -> Result<()> {
        let [first, ..] = record.fields;
        let is_wanted = process.is_wanted(first) && first > 0;
        let text = || String::from_utf8_lossy(record.text).into_owned();
        match record.tag {
            tag::KERNEL | tag::COPY | tag::MEMSET => self.work(process, losses, record)?,
            tag::CALL if is_wanted => self.calls.read(process, record)?,
            tag::SAMPLE if is_wanted => host::sample(process, record)?,
            tag::PAUSE if is_wanted => host::pause(process, record)?,
            tag::TOLL if is_wanted => host::toll(process, record),
            tag::EVENT if is_wanted => host::event(process, record),
            tag::MEMORY => host::memory(process, record),
            tag::PUSH | tag::RANGE_START => self.ranges.open(process, record)?,
            tag::POP | tag::RANGE_END => self.ranges.close(process, record),
            tag::KERNEL_NAME => self.work.name_kernel(process, record)?,
            tag::API_NAME => self.calls.name_function(record),
            tag::MESSAGE => self.ranges.nccl.message(record),
            tag::COMMUNICATOR => self.ranges.nccl.communicator(record),
            tag::WINDOW => self.window(process, record),
            tag::TENSORS => self.pools.read(process, record)?,
            tag::EXPANDABLE => self.pools.is_expandable = true,
            tag::STRAY_POP => losses.stray_pops += 1,
            tag::CONTEXT => self.has_context = true,
            tag::DROPPED => losses.dropped += first,
            tag::LACKING => self.lacks.push(Lack { what: first, detail: text() }),
            tag::FAILED => self.failure = Some(cupti_failure(&text(), first)),
            // A process that records itself may try again after a failure.
            tag::STARTED => self.failure = None,
            tag::EXITING => self.stage = Stage::Exiting,
            tag::COMPLETE => self.stage = Stage::Complete,
            _ => {}
        }
        Ok(())
    }

    /// Returns whether the process recorded to its end, or had nothing to lose.
    pub fn finish(self, process: &mut Process, losses: &mut Losses) -> bool {
        losses.failure = self.failure.or(losses.failure.take());
        let window_end = self.stopped_at.map(|time| process.time(time));
        self.ranges.finish(process, window_end);
        if !self.work.is_empty() {
            self.lacks.iter().for_each(|lack| losses.lack(lack.what, &lack.detail));
        }
        if !self.lacks.iter().any(|lack| lack.what == lack::TENSOR_TOTALS) {
            self.pools.finish(process);
        }
        // Kernels are no longer traced while a window closes.
        let unanswered = self.calls.unanswered_before(window_end.unwrap_or(Ns::MAX));
        if self.stage == Stage::Complete && unanswered > UNANSWERED_BY_CHANCE {
            losses.unanswered += unanswered as u64;
        }
        self.stage == Stage::Complete || !self.has_context && self.work.is_empty()
    }
}
