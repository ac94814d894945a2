//! Records two commands in alternation, so that whatever drifts on the machine hits both alike.

use super::collector::Collector;
use super::plan::Plan;
use crate::error::problem;
use crate::model::Diagnostic;
use crate::session::Draft;
use crate::store::Catalogue;
use anyhow::Result;
use std::ffi::OsString;

/// The words of a command line. One that needs a shell gets one.
fn words(line: &str) -> Result<Vec<OsString>> {
    let words = shlex::split(line).filter(|words| !words.is_empty());
    let words = words.ok_or_else(|| {
        problem(
            Diagnostic::Usage,
            format!("{line:?} is not a command"),
            "Quote each command as one argument.",
        )
    })?;
    let needs_shell = line.contains(['|', '&', ';', '<', '>', '$', '`', '*', '~']) || words[0].contains('=');
    Ok(if needs_shell {
        ["sh", "-c", line].map(OsString::from).into()
    } else {
        words.into_iter().map(OsString::from).collect()
    })
}

/// One of the two commands.
struct Contender<'a> {
    line: &'a str,
    collector: Collector,
    draft: Draft,
}

impl<'a> Contender<'a> {
    fn new(line: &'a str, plan: &Plan, catalogue: &Catalogue) -> Result<Self> {
        let collector = Collector::new(&words(line)?, plan.clone(), || catalogue.scratch())?;
        Ok(Self { line, collector, draft: Draft::new(catalogue, true)? })
    }

    fn record(&mut self) -> Result<()> {
        let recorded = self.collector.record(None, &mut self.draft);
        if !self.collector.exit.is_fine() {
            let message = format!("`{}` {}", self.line, self.collector.exit.phrase());
            return Err(problem(
                Diagnostic::TargetFailed,
                message,
                "Both commands must succeed to be compared.",
            ));
        }
        recorded
    }

    fn finish(self) -> Result<Draft> {
        self.collector.describe(&self.draft)?;
        Ok(self.draft)
    }
}

/// A draft for each command, with `plan.repeat` runs in it. A run that fails is an error.
pub fn alternately(base: &str, new: &str, plan: &Plan, catalogue: &Catalogue) -> Result<[Draft; 2]> {
    let mut base = Contender::new(base, plan, catalogue)?;
    let mut new = Contender::new(new, plan, catalogue)?;
    for run in 1..=plan.repeat {
        for contender in [&mut base, &mut new] {
            crate::progress::announce(&format!("run {run} of {}: {}", plan.repeat, contender.line));
            contender.record()?;
        }
    }
    Ok([base.finish()?, new.finish()?])
}
