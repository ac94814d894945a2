//! A run under our own recorder.

use super::counters::Harvests;
use super::format::{self, detail, profiler_api};
use super::job::{Job, Run};
use super::layers::Recording;
use super::plan::{Plan, ProfilerApi, Window};
use super::python::{self, Hook};
use super::subject::{LIGHT_TOLL_NS, Subject};
use super::watch::{SizeLimit, Watch};
use crate::model::{Diagnostic, Layer, Warning};
use crate::toolkit::{Driver, Library};
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";

/// A target that starts now.
pub struct Launch {
    /// With the recorder in its environment.
    pub command: Command,
    pub subject: Subject,
    cupti: PathBuf,
}

pub fn prepare(job: &Job) -> Result<Launch> {
    let driver = Driver::load()?;
    let cupti = Library::Cupti.load(Some(&job.target.program), Some(driver.cuda_major()))?;
    let mut command = job.command(Vec::new());
    command
        .env(CUDA_INJECTION, job.workspace.recorder())
        .env("NVTX_INJECTION64_PATH", job.workspace.recorder());
    command.env(format::SPOOL_VARIABLE, job.folder).env(format::CUPTI_VARIABLE, &cupti.path);
    let detail = match job.plan {
        Plan { is_light: true, .. } => detail::LIGHT,
        // Under --ops the ranges have the shapes.
        Plan { ops: true, .. } | Plan { omits_shapes: true, .. } => detail::NAMES,
        _ => detail::SHAPES,
    };
    command.env(format::DETAIL_VARIABLE, detail);
    command.env(format::COUNTERS_VARIABLE, if job.plan.counters { "1" } else { "0" });
    python::install(if job.plan.ops { Hook::Operators } else { Hook::Watch }, job, &mut command)?;

    let mut subject =
        Subject::new(&job.target.display, SystemTime::now(), &driver, job.workspace.python_path())?;
    subject.omits_source = job.plan.omits_source;
    subject.has_operator_ranges = job.plan.ops;
    if job.plan.is_light {
        subject.info.untimed_toll_ns = LIGHT_TOLL_NS;
    }
    if std::env::var_os(CUDA_INJECTION).is_some_and(|path| !path.is_empty()) {
        let message = format!(
            "{CUDA_INJECTION} was already set, as it is under nsys and ncu. That tool saw nothing of the target, \
             and may have taken its NVTX ranges. Run one profiler at a time."
        );
        subject.info.warnings.push(Warning::new(Diagnostic::OuterProfiler, message));
    }
    Ok(Launch { command, subject, cupti: cupti.path })
}

/// Tells the recorders of a command that `started` what to record.
fn set_window(command: &mut Command, window: Window, started: SystemTime) -> Result<()> {
    let started = started.duration_since(UNIX_EPOCH)?;
    for (variable, time) in [(format::FROM_VARIABLE, window.delay), (format::UNTIL_VARIABLE, window.end())] {
        if let Some(time) = time {
            let ns = u64::try_from(started.saturating_add(time).as_nanos()).unwrap_or(u64::MAX);
            command.env(variable, ns.to_string());
        }
    }
    let mode = match window.profiler_api {
        ProfilerApi::Follow => profiler_api::FOLLOW,
        ProfilerApi::Wait => profiler_api::WAIT,
        ProfilerApi::Ignore => profiler_api::IGNORE,
    };
    command.env(format::PROFILER_API_VARIABLE, mode);
    Ok(())
}

fn hint_without_kernels(window: Window) -> &'static str {
    if window == Window::default() {
        "Check that the program launches CUDA kernels, on this machine, and passes its environment on to its children."
    } else {
        "Check that the program launches kernels within --delay and --duration, or between cudaProfilerStart and Stop."
    }
}

pub fn record(job: &Job) -> Result<Run> {
    let Launch { mut command, subject, cupti } = prepare(job)?;
    let window = job.plan.window;
    set_window(&mut command, window, subject.started)?;
    // This dbg may itself be part of a job on standby.
    command.env_remove(format::STANDBY_VARIABLE);
    let watch = Watch {
        folder: job.folder,
        limit: SizeLimit::new(job.plan.most_bytes, job.folder),
        stop_after: if job.plan.stops { window.end() } else { None },
    };
    let run = || job.run_beside(command, |pid, running| watch.run(pid, running));
    let mut harvests = Harvests::default();
    let (mut exit, outcome) =
        if job.plan.counters { harvests.gather_beside(job.folder, &cupti, run)? } else { run()? };
    let outcome = outcome?;
    if outcome.has_ended_program {
        exit = exit.excused();
    }
    let ending = if exit.is_fine() { String::new() } else { format!(" (it {})", exit.phrase()) };
    let recording = Recording {
        subject: &subject,
        folder: job.folder,
        take: None,
        what: format!("the recording of {}{ending}", job.target.display),
        hint: hint_without_kernels(window),
        warnings: outcome.is_full.then(|| watch.limit.warning()).into_iter().collect(),
    };
    let mut layers = recording.layers();
    if let Ok(layers) = &mut layers {
        if job.plan.ops {
            note_operators(layers);
        }
        if job.plan.counters {
            layers.iter_mut().for_each(|layer| harvests.attach_to(layer));
        }
    }
    Ok(Run { exit, layers })
}

/// Under `--ops`.
fn note_operators(layers: &mut [Layer]) {
    if let Some(first) = layers.first_mut().filter(|first| first.info.coverage.operators == 0) {
        let message =
            "--ops found no PyTorch operators. It needs a Python that reads PYTHONPATH (not -I, -E or -S).";
        first.info.warnings.push(Warning::new(Diagnostic::NoOperators, message));
    }
    layers.iter_mut().for_each(|layer| layer.info.host_inflated = layer.info.coverage.operators > 0);
}
