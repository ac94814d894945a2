//! `gaps` and `syncs`.

use super::parts::{code, line, moment, text, within};
use crate::analysis::idle_places::Doing;
use crate::model::Line;
use crate::query::code::idle::IdleRow;
use crate::query::timeline::gaps::Gaps;
use crate::query::timeline::syncs::Syncs;
use crate::render::{Page, Records, Report, Table, long_records, records};
use crate::units::{counted, mean_count, percent, time};

/// What the host does, with the reason, the operator or the library's function.
fn doing(row: &IdleRow) -> String {
    let words = row.activity.phrase();
    let library = if row.library_line != row.source_line { row.library_line.as_deref() } else { None };
    let function = library.and_then(Line::parse).map(|line| line.function);
    match row.reason.as_deref().or(row.operator.as_deref()).or(function) {
        Some(detail) if row.activity != Doing::Dependency => format!("{words} ({detail})"),
        _ => words.to_owned(),
    }
}

impl Report for Gaps {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.gaps.first() else { return page.text("The selected work has no gaps.") };
        let whole =
            format!("The GPU idles for {} in {}.", time(self.idle_ns), counted(self.gaps.total(), "gap"));
        let most = self.lines.first().and_then(|row| Some((row, row.source_line.as_deref()?)));
        page.headline(match most {
            Some((row, line)) => {
                format!(
                    "{whole} {} of it is at {}, where the host is {}.",
                    percent(row.share_pct),
                    Line::link(line),
                    doing(row)
                )
            }
            None => format!(
                "{whole} The longest is {}{} ({}).",
                time(top.duration_ns),
                within(&top.region),
                top.cause
            ),
        });
        page.table(
            Table::listing(&self.lines)
                .time("idle", |row| row.idle_ns)
                .percent("share", |row| row.share_pct)
                .name("line", |row| row.source_line.as_deref().map(Line::link))
                .name("the host is", doing)
                .name("code", |row| code(&row.text)),
        );
        let origin_ns = self.origin_ns;
        page.long_table(&self.gaps, move |gaps| {
            Table::listing(gaps)
                .time("idle", |row| row.duration_ns)
                .figure("at", |row| moment(row.start_ns, origin_ns))
                .gpu(|row| row.gpu)
                .word("cause", |row| row.cause.to_string())
                .name("region", |row| text(&row.region))
                .name("line", |row| line(&row.source_line))
                .name("after", |row| row.before.to_string())
                .name("until", |row| row.after.to_string())
        });
        let causes = self
            .causes
            .iter()
            .map(|row| format!("{} {} ({})", row.cause, time(row.total_ns), percent(row.share_pct)));
        page.note(format!("By cause: {}", causes.collect::<Vec<_>>().join(", ")));
    }

    fn records(&self) -> Records<'_> {
        long_records(&self.gaps)
    }
}

impl Report for Syncs {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.syncs.first() else {
            return page.text("No CUDA call waits for the GPU here. A library may wait by other means, as JAX does: `dbg gpu gaps` then has the host as blocked.");
        };
        let most = if top.site.region.is_some() && top.idle_ns > 0 {
            format!(", {} of it{}", time(top.idle_ns), within(&top.site.region))
        } else {
            String::new()
        };
        page.headline(format!(
            "The GPU idles for {} after {}{most}.",
            time(self.idle_ns),
            counted(self.count, "sync")
        ));
        page.table(
            Table::listing(&self.syncs)
                .time("GPU idle", |row| row.idle_ns)
                .time("host waits", |row| row.blocked_ns)
                .count("syncs", |row| row.count)
                .figure("per step", |row| row.per_step.map(mean_count))
                .word("on", |row| row.kind.to_string())
                .site(|row| &row.site),
        );
        page.note("A sync costs the idle time after it. While the host waits, the GPU is at work.");
    }

    fn records(&self) -> Records<'_> {
        records(&self.syncs)
    }
}
