//! What passes between the command and its worker, a line of JSON at a time.

use crate::error::{code_and_hint, problem};
use crate::live::checks::{Check, Wrong};
use crate::live::cuda::{Card, Clocks, Entry, Resources};
use crate::live::spec::{Case, Plan, TimerKind};
use crate::model::{Ns, Warning};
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
    pub code: String,
    pub message: String,
    pub hint: String,
    /// For a failed check.
    pub wrong: Option<Wrong>,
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
}

#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub card: Card,
    pub timer: TimerKind,
    /// By case.
    pub timed: BTreeMap<usize, Timed>,
    pub ledger: Vec<Entry>,
    pub clocks: Option<Clocks>,
    pub warnings: Vec<Warning>,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let (code, hint) = code_and_hint(&error);
        Self { code: code.to_owned(), message: format!("{error:#}"), hint, wrong: None }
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
            code: "check_failed".to_owned(),
            message: wrong.message.clone(),
            hint: hint.to_owned(),
            wrong: Some(*wrong),
        }
    }
}

impl Failure {
    pub fn error(&self) -> anyhow::Error {
        problem(self.code.clone().leak(), &self.message, &self.hint)
    }

    /// One line: of a compiler's log, its first error.
    pub fn gist(&self) -> String {
        let error = self.message.lines().skip(1).find(|line| line.contains("error"));
        error
            .or(self.message.lines().next())
            .unwrap_or_default()
            .trim_end_matches(" Its kernels: ")
            .to_owned()
    }
}

/// A kernel's short name, and in a sweep its variables: `saxpy [BLOCK=128]`.
pub fn variant_name(case: &Case, symbol: Option<&str>) -> String {
    let stem = || case.launch.code.file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let kernel = symbol
        .map(|symbol| names::describe(symbol).short)
        .or(case.launch.kernel.clone())
        .unwrap_or_else(stem);
    if case.swept.is_empty() { kernel } else { format!("{kernel} [{}]", case.label()) }
}
