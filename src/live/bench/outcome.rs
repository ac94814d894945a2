//! What passes between the command and its worker, a line of JSON at a time.

use crate::error::{code_and_hint, problem};
use crate::live::checks::Wrong;
use crate::live::cuda::{Card, Entry, Resources};
use crate::live::monitor::Log;
use crate::live::spec::{Check, Plan, TimerKind};
use crate::model::{Diagnostic, Ns, Warning};
use crate::names;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub plan: Plan,
    pub device: u32,
    /// The cases to run, in the order in which to check them.
    pub order: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// If the worker dies now, this case is to blame.
    Working(Option<usize>),
    /// If this cost the worker its GPU, it is the last message.
    Failed(usize, Failure),
    /// No case can run.
    Unable(Failure),
    Finished(Box<Measurement>),
}

/// Why a variant has no time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub code: Diagnostic,
    pub message: String,
    pub hint: String,
    /// For a failed check.
    pub wrong: Option<Box<Wrong>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub start: Ns,
    pub duration: Ns,
}

#[derive(Serialize, Deserialize)]
pub struct Timed {
    pub symbol: String,
    pub resources: Resources,
    pub checks: Vec<Check>,
    pub samples: Vec<Sample>,
    pub untraced_ns: Option<Ns>,
}

#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub card: Card,
    pub timer: TimerKind,
    /// By case.
    pub timed: BTreeMap<usize, Timed>,
    pub ledger: Vec<Entry>,
    /// `None` without NVML.
    pub log: Option<Log>,
    /// The worker's.
    pub pid: u32,
    pub warnings: Vec<Warning>,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let (code, hint) = code_and_hint(&error);
        Self { code, message: format!("{error:#}"), hint, wrong: None }
    }
}

impl From<Box<Wrong>> for Failure {
    fn from(wrong: Box<Wrong>) -> Self {
        let hint = match wrong.check {
            Check::Overrun => "Check the kernel's bounds test, and the buffer's size.",
            Check::Unchanged => "If the kernel is meant to update it, declare it `inout`.",
            Check::Written => {
                "Check that the grid covers the buffer. If it is not meant to, add --no-check written."
            }
            Check::Finite => {
                "An `out` buffer starts as NaN, as does the memory around each buffer, so reading either ends here. \
                 If such values are meant, add --no-check finite."
            }
            Check::Bounds => "Fix the kernel, or widen --bounds.",
            Check::Reference | Check::Expect => "If this is only rounding, raise --rtol or --atol.",
            Check::Repeatable => {
                "This is a race, or atomics on reals. For the latter, add --no-check repeatable."
            }
        };
        Self {
            code: Diagnostic::CheckFailed,
            message: wrong.message.clone(),
            hint: hint.to_owned(),
            wrong: Some(wrong),
        }
    }
}

impl Failure {
    pub fn error(&self) -> anyhow::Error {
        problem(self.code, &self.message, &self.hint)
    }

    /// One line: of a compiler's log, its first error.
    pub fn gist(&self) -> String {
        let is_error = |line: &&str| self.code == Diagnostic::CompileError && line.contains("error");
        let line = self.message.lines().skip(1).find(is_error).or(self.message.lines().next());
        line.unwrap_or_default().trim_end_matches(" Its kernels: ").to_owned()
    }
}

/// For each case, its kernel's short name and any swept variables: `saxpy [BLOCK=128]`.
pub fn variant_names(plan: &Plan, measurement: Option<&Measurement>) -> Vec<String> {
    let symbol = |index| Some(measurement?.timed.get(&index)?.symbol.as_str());
    // Where no kernel was named, the file has only one.
    let any_symbol = (0..plan.cases.len()).find_map(symbol);
    // Kernels that the variables do not tell apart must differ in their short names.
    let mut alike: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    plan.cases
        .iter()
        .enumerate()
        .for_each(|(index, case)| alike.entry(case.label()).or_default().push(index));
    let mut all = vec![String::new(); plan.cases.len()];
    for (label, indices) in alike {
        let describe = |index: &usize| {
            let launch = &plan.cases[*index].launch;
            let stem = launch.code.file.file_stem().unwrap_or_default().to_string_lossy();
            names::describe(symbol(*index).or(launch.kernel.as_deref()).or(any_symbol).unwrap_or(&stem))
        };
        let mut kernels: Vec<_> = indices.iter().map(describe).collect();
        names::make_distinct(&mut kernels);
        for (index, kernel) in indices.into_iter().zip(kernels) {
            // A name with `::` would be shortened again, and lose its variables.
            all[index] = if label.is_empty() {
                kernel.short
            } else {
                format!("{} [{label}]", kernel.short).replace("::", ".")
            };
        }
    }
    all
}
