//! Findings as numbered items, for `suggest` and the summary.

use super::page::Block;
use super::{Page, Records, Report, records};
use crate::analysis::findings::Finding;
use crate::analysis::judged::StepSummary;
use crate::model::{Kind, Line};
use crate::query::Listing;
use crate::query::suggest::Suggestions;
use crate::text::squeezed;
use crate::units::{count, counted, percent, time};

/// Below this, something else sets the pace.
const LEAST_WIN_PCT: f64 = 0.1;

/// `15 x "step", 12 steady`
pub fn steps_phrase(steps: &StepSummary) -> String {
    let all = steps.count as u64;
    let steady = count(steps.steady as u64);
    match (&steps.region, steps.kind.as_deref()) {
        (Some(region), _) => format!("{} x \"{region}\", {steady} steady", count(all)),
        (None, Some(Kind::TRAIN)) => format!("{}, {steady} steady", counted(all, "training step")),
        (None, Some(kind)) if kind != Kind::STEP => {
            format!("{}, {steady} steady", counted(all, &format!("{kind} step")))
        }
        _ => format!("{} found in the launches, {steady} steady", counted(all, "step")),
    }
}

/// `train.py:7: loss = model(batch)`
fn line(finding: &Finding) -> Option<String> {
    let link = Line::link(finding.source_line.as_deref()?);
    let code = squeezed(finding.text.as_deref().unwrap_or_default());
    Some(if code.is_empty() { link } else { format!("{link}: {code}") })
}

/// Its code, and all that says where it is.
fn place(finding: &Finding) -> String {
    let library_line =
        finding.library_line.as_ref().filter(|line| Some(*line) != finding.source_line.as_ref());
    let parts = [
        Some(finding.code.to_string()),
        finding.rank.map(|rank| format!("rank {rank}")),
        finding.region.clone(),
        finding.operator.clone(),
        finding.module.clone(),
        library_line.map(|line| Line::link(line)),
    ];
    format!("[{}]", Vec::from_iter(parts.into_iter().flatten()).join(", "))
}

/// Where a filter `is_partial`, the shares are of what it selects.
pub fn present(page: &mut Page, findings: &Listing<Finding>, is_partial: bool, with_evidence: bool) {
    let percent = |pct| format!("{}{}", percent(pct), if is_partial { " of the selection" } else { "" });
    for (at, finding) in findings.iter().enumerate() {
        let per = if finding.per_step { "/step" } else { "" };
        let figure = match (finding.code, finding.forecast_ns.zip(finding.forecast_pct)) {
            (code, _) if code.is_about_memory() => "memory".to_owned(),
            (_, Some((_, pct))) if pct < LEAST_WIN_PCT => "wins nothing yet".to_owned(),
            (_, Some((ns, pct))) => format!("about {}{per} ({})", time(ns), percent(pct)),
            (_, None) => format!("up to {}{per} ({})", time(finding.saving_ns), percent(finding.share_pct)),
        };
        let mut details = Vec::from_iter(line(finding));
        if with_evidence {
            details.push(finding.evidence.clone());
        }
        details.push(finding.fix.clone());
        if with_evidence {
            details.push(place(finding));
        }
        page.blocks.push(Block::Item { number: at + 1, headline: finding.message.clone(), figure, details });
    }
}

impl Report for Suggestions {
    fn present(&self, page: &mut Page) {
        let judged = match &self.steps {
            Some(steps) if self.is_partial => {
                format!(
                    "the selected {} of an average steady step ({})",
                    time(self.judged_ns),
                    steps_phrase(steps)
                )
            }
            None if self.is_partial => format!("the selected {}", time(self.judged_ns)),
            Some(steps) => {
                format!("an average steady step of {} ({})", time(self.judged_ns), steps_phrase(steps))
            }
            None => format!("the {} after start-up", time(self.judged_ns)),
        };
        match self.findings.len() + self.findings.more {
            0 if self.judged_ns == 0 => page.headline("Nothing to suggest."),
            count if self.judged_ns == 0 => page.headline(format!("{}.", counted(count as u64, "finding"))),
            0 => page.headline(format!("Nothing to suggest in {judged}.")),
            count => page.headline(format!("{} in {judged}.", counted(count as u64, "finding"))),
        }
        present(page, &self.findings, self.is_partial, true);
        if self.findings.more > 0 {
            page.note(format!("and {} more; --limit 0 shows all", self.findings.more));
        }
        if self.host_inflated && !self.findings.is_empty() {
            page.note("Recording operators slows the host down. So a fix on the host wins less than is shown, and one on the GPU may win more.");
        }
        if !self.has_counters && self.judged_ns > 0 {
            page.note(
                "To look inside the kernels, add counters: dbg gpu collect --add --with ncu -- COMMAND",
            );
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.findings)
    }
}
