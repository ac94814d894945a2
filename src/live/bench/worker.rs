//! The process that has the GPU. It checks each variant, times those that pass, and reports on a socket.

use super::buffers::Buffers;
use super::channel::Channel;
use super::loader::Loader;
use super::outcome::{Job, Measurement, Message, Timed};
use super::sampling::{sample, sample_untraced};
use super::timer::Timer;
use super::trial::Trial;
use crate::live::clocks::{Clocks, Watcher};
use crate::live::cuda::Gpu;
use crate::model::{Diagnostic, Warning};
use crate::toolkit::Driver;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::os::fd::AsFd;

fn measure(job: &Job, channel: &Channel) -> Result<Measurement> {
    let gpu = Gpu::open(&Driver::load()?, job.device)?;
    let plan = &job.plan;
    let mut warnings = Vec::new();
    let mut watcher = Watcher::new(&gpu);
    let mut timer = Timer::new(&gpu, plan, &mut warnings)?;
    let mut loader = Loader::new(&gpu);
    let mut buffers = Buffers::new(&gpu);
    let mut trials = Vec::new();
    for &index in &job.order {
        channel.working_on(Some(index))?;
        match Trial::prepare(plan, index, &mut loader, &mut buffers) {
            Ok(trial) => trials.push(trial),
            Err(failure) => channel.fail(&gpu, index, failure)?,
        }
    }
    channel.working_on(None)?;
    trials.sort_by_key(|trial| trial.index);
    if trials.iter().any(|trial| trial.kernel.function.parameter_sizes.is_none()) {
        let message = "The arguments were not checked against the kernel's parameters: that takes a driver for CUDA 12.4.";
        warnings.push(Warning::new(Diagnostic::ArgumentsUnchecked, message));
    }
    buffers.reset_all()?;
    let mut samples = sample(&trials, &timer, plan.rule, &mut watcher, channel)?;
    let log = watcher.into_log();
    warnings.extend(log.as_ref().and_then(|log| Clocks::of(log)?.warning()));
    let kind = timer.kind();
    let untraced = sample_untraced(&trials, &mut samples, &mut timer, channel)?;
    let mut timed = BTreeMap::new();
    for Trial { index, kernel, checks, .. } in trials {
        let Some(samples) = samples.remove(&index) else { continue };
        let untraced_ns = untraced.get(&index).copied();
        let symbol = kernel.function.symbol;
        timed.insert(index, Timed { symbol, resources: kernel.resources, checks, samples, untraced_ns });
    }
    // All memory is freed before the ledger is closed.
    drop(timer);
    Ok(Measurement {
        card: gpu.card.clone(),
        timer: kind,
        timed,
        ledger: gpu.take_ledger(),
        log,
        pid: std::process::id(),
        warnings,
    })
}

/// Does the job that arrives on standard input, which is a socket to the command.
pub fn serve() -> Result<()> {
    let channel = Channel(std::io::stdin().as_fd().try_clone_to_owned()?.into());
    let line = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    let job = serde_json::from_str(&line).context("--worker is for `dbg gpu bench` itself")?;
    channel.send(&match measure(&job, &channel) {
        Ok(measurement) => Message::Finished(measurement.into()),
        Err(error) => Message::Unable(error.into()),
    })
}
