//! `diff` as JUnit XML. The verdict, each check, and each kernel and cause is a test case, and those that made a
//! regression fail. Each warning is a skipped case, which test reports show.

use super::diff::remark;
use crate::diff::{Cause, CauseKind, Diff, Verdict};
use crate::text::harmless;
use crate::units::time;
use quick_xml::escape::escape;
use std::fmt::Write;

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Passed,
    Failure,
    Error,
    Skipped,
}

struct Case {
    class: &'static str,
    name: String,
    outcome: Outcome,
    message: String,
}

fn cause_case(cause: &Cause, verdict: Verdict) -> Case {
    let change = &cause.change;
    let takes_more_memory = cause.kind == CauseKind::Memory && cause.after_bytes > cause.before_bytes;
    let fails = verdict == Verdict::Regressed && cause.counts && (change.delta_ns > 0 || takes_more_memory);
    let remark = remark(cause).map(|remark| format!(" ({remark})")).unwrap_or_default();
    Case {
        class: cause.kind.word(),
        name: cause.short_name.clone(),
        outcome: if fails { Outcome::Failure } else { Outcome::Passed },
        message: format!("{} > {}{remark}", time(change.before_ns), time(change.after_ns)),
    }
}

fn cases(diff: &Diff) -> Vec<Case> {
    let outcome = match diff.verdict {
        Verdict::Inconclusive => Outcome::Error,
        Verdict::Regressed => Outcome::Failure,
        Verdict::Improved | Verdict::Unchanged => Outcome::Passed,
    };
    let name = "GPU performance".to_owned();
    let mut cases = vec![Case { class: "verdict", name, outcome, message: diff.message.clone() }];
    if diff.verdict != Verdict::Inconclusive {
        cases.extend(diff.checks.iter().map(|check| Case {
            class: "check",
            name: check.name.clone(),
            outcome: if check.passed { Outcome::Passed } else { Outcome::Failure },
            message: check.message.clone(),
        }));
        let other_causes = diff.causes.iter().filter(|cause| cause.kind > CauseKind::Transfer);
        cases.extend(diff.kernels.iter().chain(other_causes).map(|cause| cause_case(cause, diff.verdict)));
    }
    cases.extend(diff.warnings.iter().map(|warning| Case {
        class: "warning",
        name: warning.code.to_string(),
        outcome: Outcome::Skipped,
        message: warning.message.clone(),
    }));
    cases
}

/// XML has no way to write U+FFFE and U+FFFF.
fn literal(text: &str) -> String {
    escape(harmless(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}

pub fn junit(diff: &Diff) -> Result<String, std::fmt::Error> {
    let cases = cases(diff);
    let count = |outcome| cases.iter().filter(|case| case.outcome == outcome).count();
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    writeln!(
        xml,
        r#"  <testsuite name="dbg gpu diff" tests="{}" failures="{}" errors="{}" skipped="{}">"#,
        cases.len(),
        count(Outcome::Failure),
        count(Outcome::Error),
        count(Outcome::Skipped)
    )?;
    for Case { class, name, outcome, message } in &cases {
        let name = literal(name);
        let message = literal(message);
        let body = match outcome {
            Outcome::Passed => format!("<system-out>{message}</system-out>"),
            Outcome::Failure => format!(r#"<failure message="{message}"/>"#),
            Outcome::Error => format!(r#"<error message="{message}"/>"#),
            Outcome::Skipped => format!(r#"<skipped message="{message}"/>"#),
        };
        writeln!(xml, r#"    <testcase classname="dbg-gpu.{class}" name="{name}">{body}</testcase>"#)?;
    }
    Ok(xml + "  </testsuite>\n</testsuites>\n")
}
