//! Times a batch of launches, each from the same state: its inputs restored and, unless hot, L2 cold.

use super::outcome::Sample;
use super::trial::Trial;
use crate::error::code_and_hint;
use crate::live::cuda::{Cupti, Event, Function, Geometry, Gpu, Memory, Module};
use crate::live::spec::{Plan, TimerKind};
use crate::model::{Diagnostic, Warning};
use anyhow::{Context, Result, ensure};
use std::time::Duration;

/// PTX, so that a cubin can be timed without NVRTC.
const HARNESS: &str = include_str!("../../../cuda/harness.ptx");
const EVICT: &str = "dbg_gpu_evict";
const HOLD: &str = "dbg_gpu_hold";
/// L2 does not evict strictly by age, so twice its size is read to empty it.
const EVICTED_L2S: usize = 2;
const EVICT_THREADS: u32 = 256;
/// What each of those threads reads.
const EVICT_BYTES: usize = 16;
/// The host queues one launch, with its flush, restores and events, in less than this.
const QUEUEING_NS: u64 = 25_000;

pub struct Timer<'g> {
    pub gpu: &'g Gpu,
    cupti: Option<Cupti>,
    hold: Function<'g>,
    /// The kernel that empties L2 and the memory that it reads, unless hot.
    evict: Option<(Function<'g>, Memory<'g>)>,
    timeout: Duration,
}

/// A CUPTI that does not know the GPU starts, and then records nothing.
fn working_cupti(gpu: &Gpu, hold: &Function) -> Result<Cupti> {
    let cupti = Cupti::start(gpu)?;
    hold.launch(Geometry::linear(1, 1), &[0])?;
    gpu.finish()?;
    ensure!(cupti.take()?.len() == 1, "CUPTI records no kernels on this GPU");
    Ok(cupti)
}

fn event_timing(cause: &anyhow::Error) -> Warning {
    let (code, fix) = code_and_hint(cause);
    let mut message =
        format!("Timed with CUDA events, which add a few microseconds to each launch, because {cause:#}.");
    if matches!(code, Diagnostic::CuptiMissing | Diagnostic::CuptiDependencyMissing | Diagnostic::CuptiBroken)
    {
        message += &format!(" {fix}");
    }
    Warning::new(Diagnostic::EventTiming, message)
}

impl<'g> Timer<'g> {
    pub fn new(gpu: &'g Gpu, plan: &Plan, warnings: &mut Vec<Warning>) -> Result<Self> {
        let harness = Module::load(gpu, HARNESS.as_bytes(), "the timing harness")?;
        let hold = harness.function(HOLD)?;
        let cupti = match plan.timer {
            Some(TimerKind::Events) => None,
            Some(TimerKind::Cupti) => Some(working_cupti(gpu, &hold)?),
            None => working_cupti(gpu, &hold).inspect_err(|error| warnings.push(event_timing(error))).ok(),
        };
        let evict = || {
            let bytes = (EVICTED_L2S * gpu.card.l2_bytes)
                .max(1)
                .next_multiple_of(EVICT_THREADS as usize * EVICT_BYTES);
            let memory = Memory::new(gpu, bytes, false).context("the buffer that flushes L2")?;
            memory.all().fill(0)?;
            anyhow::Ok((harness.function(EVICT)?, memory))
        };
        Ok(Self { gpu, cupti, hold, evict: (!plan.hot).then(evict).transpose()?, timeout: plan.timeout })
    }

    pub fn kind(&self) -> TimerKind {
        if self.cupti.is_some() { TimerKind::Cupti } else { TimerKind::Events }
    }

    /// Times with events from now on. Returns whether that is a change.
    pub fn stop_tracing(&mut self) -> bool {
        self.cupti.take().is_some()
    }

    /// L2 is emptied by reading. Writing would leave it dirty, and the kernel would pay for the write-back.
    fn set_stage(&self, trial: &Trial) -> Result<()> {
        trial.buffers.iter().try_for_each(|resident| resident.restore())?;
        let Some((evict, memory)) = &self.evict else { return Ok(()) };
        let blocks = (memory.all().bytes / EVICT_BYTES) as u32 / EVICT_THREADS;
        evict.launch(Geometry::linear(blocks, EVICT_THREADS), &[memory.all().address()])
    }

    /// Launches `count` times. When hot, a launch before those brings the variant's data back into L2.
    pub fn batch(&self, trial: &Trial, count: usize) -> Result<Vec<Sample>> {
        let gpu = self.gpu;
        let untimed = usize::from(self.evict.is_none());
        let mut events = Vec::new();
        let launches = untimed + count;
        let stamp = || self.cupti.is_none().then(|| Event::record(gpu)).transpose();
        self.cupti.iter().try_for_each(|cupti| cupti.take().map(drop))?;
        let queued_at = gpu.now();
        let origin = stamp()?;
        // The GPU is held until the batch is queued, so that no launch waits for the host.
        self.hold.launch(Geometry::linear(1, 1), &[QUEUEING_NS * launches as u64])?;
        for _ in 0..launches {
            self.set_stage(trial)?;
            let start = stamp()?;
            trial.launch()?;
            events.extend(start.zip(stamp()?));
        }
        gpu.finish_within(self.timeout, launches as u32)?;

        let mut samples = Vec::new();
        if let Some(cupti) = &self.cupti {
            let own =
                cupti.take()?.into_iter().filter(|record| ![EVICT, HOLD].contains(&record.symbol.as_str()));
            samples.extend(
                own.map(|record| Sample { start: record.start, duration: record.end - record.start }),
            );
            ensure!(
                samples.len() == launches,
                "CUPTI recorded {} of {launches} launches; try --timer events",
                samples.len()
            );
        }
        for ((start, end), origin) in events.iter().zip(origin.iter().cycle()) {
            samples.push(Sample { start: queued_at + start.since(origin)?, duration: end.since(start)? });
        }
        Ok(samples.split_off(untimed))
    }
}
