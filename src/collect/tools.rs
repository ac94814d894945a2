//! A run under another profiler, whose result is then imported.

use super::hottest::Hottest;
use super::job::{Exit, Job, Run};
use super::plan::Profiler;
use super::python::{self, Hook};
use super::workspace;
use crate::error::problem;
use crate::import::{self, Imported};
use crate::model::{Diagnostic, Layer, Warning};
use crate::progress::{Progress, announce};
use crate::toolkit::{Tool, output_of};
use anyhow::Result;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const NSYS_FLAGS: [&str; 8] = [
    "profile",
    "--trace=cuda,nvtx",
    "--sample=none",
    "--cpuctxsw=none",
    "--cuda-graph-trace=node",
    "--cuda-memory-usage=true",
    "--force-overwrite=true",
    "-o",
];
/// Without `--clock-control none`, ncu would lock the card's clocks.
const NCU_FLAGS: [&str; 7] =
    ["--clock-control", "none", "--target-processes", "all", "--set", "detailed", "--force-overwrite"];

fn words(tool: PathBuf, flags: &[&str]) -> Vec<OsString> {
    std::iter::once(tool.into()).chain(flags.iter().map(OsString::from)).collect()
}

/// Says why the program does not end, while PyTorch's profiler sorts and writes its events. That can take minutes.
fn report_writing(folder: &Path, running: &Receiver<()>) {
    const LOOK: Duration = Duration::from_millis(100);
    const REPORT: Duration = Duration::from_secs(5);
    let mut next_report = None;
    while running.recv_timeout(LOOK) == Err(RecvTimeoutError::Timeout) {
        let files = |extension| workspace::files_with_extension(folder, extension).unwrap_or_default();
        if files("writing").is_empty() || next_report.is_some_and(|time| Instant::now() < time) {
            continue;
        }
        // It writes under a temporary name first.
        let traces = [files("tmp"), files("json")].concat();
        let bytes: u64 = traces.iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum();
        announce(&match bytes {
            0 => "torch.profiler is gathering its events".to_owned(),
            _ => format!("torch.profiler has written {} MiB", bytes >> 20),
        });
        next_report = Some(Instant::now() + REPORT);
    }
}

fn ncu_words(job: &Job, hottest: Option<&Hottest>) -> Result<Vec<OsString>> {
    let ncu = Tool::Ncu.find()?;
    let mut words = words(ncu.clone(), &NCU_FLAGS);
    let hottest = hottest.filter(|hottest| !hottest.is_empty());
    let hottest = hottest.ok_or_else(|| {
        problem(
            Diagnostic::NoData,
            "there is no timeline to choose kernels from",
            "Get `dbg gpu collect` to work first.",
        )
    })?;
    // No counter needs the kernels' machine code, and ncu 2025.3 crashes on some JAX programs if it is kept.
    // An ncu that cannot print its help will say why when it is run.
    if output_of(&ncu, &["--help"]).is_ok_and(|help| help.contains("--import-sass")) {
        words.extend(["--import-sass", "no"].map(OsString::from));
    }
    let base = if hottest.are_mangled { "mangled" } else { "function" };
    words.extend(["--kernel-name-base", base, "--kernel-id", &hottest.kernel_id()].map(OsString::from));
    words.extend([
        "--log-file".into(),
        job.folder.join("ncu.log").into(),
        "--export".into(),
        job.folder.join("report").into(),
    ]);
    Ok(words)
}

pub fn record(profiler: Profiler, job: &Job, hottest: Option<&Hottest>) -> Result<Run> {
    let (wrapper, hook, extensions): (_, _, &[&str]) = match profiler {
        Profiler::Nsys => {
            let wrapper =
                [words(Tool::Nsys.find()?, &NSYS_FLAGS), vec![job.folder.join("report").into()]].concat();
            (wrapper, job.plan.ops.then_some(Hook::Operators), &["nsys-rep", "qdrep"])
        }
        Profiler::Ncu => (ncu_words(job, hottest)?, None, &["ncu-rep", "ncu-repz"]),
        Profiler::Torch => (Vec::new(), Some(Hook::TorchProfiler), &["json"]),
        Profiler::Proton => (Vec::new(), Some(Hook::Proton), &["hatchet"]),
    };
    let mut command = job.command(wrapper);
    if let Some(hook) = hook {
        python::install(hook, job, &mut command)?;
    }
    let (exit, ()) = job.run_beside(command, |_, running| {
        if profiler == Profiler::Torch {
            report_writing(job.folder, &running);
        }
    })?;
    Ok(Run { exit, layers: layers(profiler, job, extensions, exit) })
}

/// The hook names its files `RANK-PID`.
fn rank_in_name(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.split('-').next()?.parse().ok()
}

fn layers(profiler: Profiler, job: &Job, extensions: &[&str], exit: Exit) -> Result<Vec<Layer>> {
    let mut layers = Vec::<Layer>::new();
    let mut refusal = None;
    let mut paths = Vec::new();
    for extension in extensions {
        paths.extend(workspace::files_with_extension(job.folder, extension)?);
    }
    for path in paths {
        match Progress::during(path.metadata()?.len(), |progress| import::read(&path, progress)) {
            Ok(Imported::Trace(trace)) => layers.extend(trace.layers.into_iter().map(|mut layer| {
                layer.set_rank(rank_in_name(&path).or(layer.info.rank));
                layer
            })),
            Ok(Imported::Database(_) | Imported::Archive(_)) => {
                refusal = Some(import::not_a_trace("the tool wrote an unknown database"))
            }
            Err(error) => refusal = Some(error),
        }
    }
    // Several processes without ranks are parts of one run, and must not pass for repeats of it.
    if layers.len() > 1 && layers.iter().all(|layer| layer.info.rank.is_none()) {
        layers.iter_mut().zip(0..).for_each(|(layer, rank)| layer.set_rank(Some(rank)));
    }
    let notes = python::notes(job.folder)?;
    let Some(first) = layers.first_mut() else {
        return Err(refusal.unwrap_or_else(|| no_result(profiler, job, exit, &notes)));
    };
    let partial = refusal.map(|error| {
        Warning::new(Diagnostic::ProcessMissing, format!("One process gave nothing: {error:#}"))
    });
    first.info.warnings.extend(notes.into_iter().chain(partial));
    Ok(layers)
}

/// Why a tool left no file.
fn no_result(profiler: Profiler, job: &Job, exit: Exit, notes: &[Warning]) -> anyhow::Error {
    let log = std::fs::read(job.folder.join("ncu.log"))
        .map(|log| String::from_utf8_lossy(&log).into_owned())
        .unwrap_or_default();
    if log.contains("ERR_NVGPUCTRPERM") {
        return problem(
            Diagnostic::CountersClosed,
            "the GPU's counters are closed to this user (ERR_NVGPUCTRPERM)",
            super::counters::OPEN_COUNTERS,
        );
    }
    let complaints =
        log.lines().filter(|line| line.starts_with("==ERROR==") || line.contains("No kernels")).take(3);
    let causes: String = complaints
        .chain(notes.iter().map(|note| note.message.as_str()))
        .map(|line| format!(" {line}"))
        .collect();
    let hint = match profiler {
        Profiler::Nsys if job.folder.join("report.qdstrm").exists() => {
            "nsys could not finish its report. Install libdw (libdw1 on Debian and Ubuntu)."
        }
        Profiler::Ncu if i32::from(exit.status) == 128 + libc::SIGSEGV && causes.is_empty() => {
            "ncu itself crashed. DBG_GPU_NCU names another version. Check that it left no copy of the program running."
        }
        Profiler::Nsys | Profiler::Ncu => "Run `dbg gpu check`, and see what the tool printed above.",
        Profiler::Torch | Profiler::Proton => {
            "It needs a Python program that uses torch on the GPU and ends without being killed."
        }
    };
    problem(
        Diagnostic::ToolFailed,
        format!("{} left no result; the command {}.{causes}", profiler.name(), exit.phrase())
            .trim_end_matches('.'),
        hint,
    )
}
