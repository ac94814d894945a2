//! `what-if`.

use crate::query::timeline::what_if::{Matched, WhatIf};
use crate::render::{Page, Records, Report, Table, records};
use crate::units::{counted, percent, time};

const MOST_NAMES: usize = 3;

/// What a text was taken for, unless that is just what it says.
fn meaning(Matched { text, kind, names }: &Matched) -> Option<String> {
    let shown = Vec::from_iter(names.iter().take(MOST_NAMES).map(String::as_str)).join(", ");
    if names.len() == 1 {
        return (shown != *text).then(|| format!("{text} matches the {kind} {shown}."));
    }
    let more = if names.len() > MOST_NAMES { " and more" } else { "" };
    Some(format!("{text} matches {}: {shown}{more}.", counted(names.len() as u64, kind.word())))
}

impl Report for WhatIf {
    fn present(&self, page: &mut Page) {
        let subject = if self.per_step { "A step" } else { "The run" };
        if self.changes.is_empty() {
            page.headline(format!("{subject} takes {} in the replay.", time(self.step_ns)));
            if let Some(bare_ns) = self.bare_step_ns {
                page.text(format!("Without the recording, it would take about {}.", time(bare_ns)));
            }
            return page.note("Change it with --faster TEXT=FACTOR, --without TEXT or --graph.");
        }
        page.headline(format!(
            "{subject} would take {} in place of {}: {} {}.",
            time(self.forecast_step_ns),
            time(self.step_ns),
            percent(self.forecast_pct.abs()),
            if self.forecast_ns < 0 { "more" } else { "less" }
        ));
        if let Some((forecast_ns, bare_ns)) = self.bare_forecast_step_ns.zip(self.bare_step_ns) {
            page.text(format!(
                "Without the recording, that is about {} in place of {}.",
                time(forecast_ns),
                time(bare_ns)
            ));
        }
        page.table(
            Table::of(&self.changes)
                .time("wins alone", |row| row.forecast_ns)
                .time("its GPU time", |row| row.gpu_ns)
                .name("change", |row| row.change.clone()),
        );
        for note in self.changes.iter().filter_map(|row| meaning(row.matched.as_ref()?)) {
            page.note(note);
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.changes)
    }
}
