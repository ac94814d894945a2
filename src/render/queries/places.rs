//! `callers`, `source`, `small` and `fuse`.

use super::parts::{NOTHING_MATCHES, line, text, within};
use crate::analysis::findings::chain_text;
use crate::model::{Line, Owner, owner};
use crate::query::Listing;
use crate::query::kernel::callers::{Caller, Callers, Sources};
use crate::query::kernel::fuse::Fusions;
use crate::query::kernel::small::Small;
use crate::query::piece::Name;
use crate::render::{Page, Records, Report, Table, records};
use crate::text::elided;
use crate::units::{counted, percent, time};

fn sums(callers: &Listing<Caller>) -> Table<'_, Caller> {
    Table::listing(callers)
        .time("total", |row| row.total_ns)
        .percent("share", |row| row.share_pct)
        .count("launches", |row| row.launches)
}

pub fn caller_table(callers: &Listing<Caller>) -> Table<'_, Caller> {
    sums(callers)
        .name("called from", |row| Some(row.stack.join(" > ")).filter(|path| !path.is_empty()))
        .name("module", |row| text(&row.module))
        .name("line", |row| line(&row.site.source_line))
}

impl Callers {
    fn headline(&self, top: &Caller) -> String {
        let name = &self.short_name;
        let site = &top.site;
        let pct: f64 = self.callers.iter().filter(|row| row.site == *site).map(|row| row.share_pct).sum();
        let part = if pct < 99.5 { format!(", for {} of its time", percent(pct)) } else { String::new() };
        let operator = site.operator.as_ref().map(|operator| format!(" by {operator}")).unwrap_or_default();
        match (&site.source_line, &site.region) {
            (Some(line), _) => format!("{name} is launched{operator} at {}{part}.", Line::link(line)),
            (None, None) if operator.is_empty() => {
                format!("{name} is launched outside every region and operator{part}.")
            }
            (None, region) => format!("{name} is launched{operator}{}{part}.", within(region)),
        }
    }
}

impl Report for Callers {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.callers.first() else { return page.text(NOTHING_MATCHES) };
        page.headline(self.headline(top));
        page.table(caller_table(&self.callers));
    }

    fn records(&self) -> Records<'_> {
        records(&self.callers)
    }
}

impl Report for Sources {
    fn present(&self, page: &mut Page) {
        let callers = &self.0.callers;
        let Some(top) = callers.first() else { return page.text(NOTHING_MATCHES) };
        page.headline(self.0.headline(top));
        let has_lines = callers.iter().any(|row| row.site.source_line.is_some());
        let shows_region = !has_lines || page.is_wide();
        page.table(
            sums(callers)
                .name("region", |row| if shows_region { text(&row.site.region) } else { None })
                .name("operator", |row| text(&row.site.operator))
                .name("module", |row| text(&row.module))
                .name("source", |row| line(&row.site.source_line)),
        );
        if has_lines {
            let is_shown = |name: &&Name| Line::parse(name).is_none() || owner(name) != Owner::Framework;
            let shown = top.stack.iter().filter(is_shown).map(|name| match Line::parse(name) {
                Some(line) => format!("{}:{} in {}", line.file, line.number, line.function),
                None => name.to_string(),
            });
            let frames = shown.map(|frame| format!("  {}", elided(&frame, page.width - 2)));
            page.drawing(
                std::iter::once(
                    "The first row's stack, outermost first, without PyTorch's frames:".to_owned(),
                )
                .chain(frames)
                .collect(),
            );
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.0.callers)
    }
}

impl Report for Small {
    fn present(&self, page: &mut Page) {
        if self.kernels.is_empty() {
            return page.text(format!("No selected kernel averages under {}.", time(self.under_ns)));
        }
        let idle =
            self.idle_after_ns.map(|ns| format!(", and the GPU then waits {} for the next launch", time(ns)));
        page.headline(format!(
            "Kernels under {} make {} ({} of all). They run for {}{}.",
            time(self.under_ns),
            counted(self.launches, "launch"),
            percent(self.launches_pct),
            time(self.total_ns),
            idle.unwrap_or_default()
        ));
        page.table(
            Table::listing(&self.kernels)
                .time("idle after", |row| row.idle_after_ns)
                .count("launches", |row| row.launches)
                .time("mean", |row| row.mean_ns)
                .time("launch call", |row| row.call_ns)
                .name("kernel", |row| row.short_name.clone()),
        );
    }

    fn records(&self) -> Records<'_> {
        records(&self.kernels)
    }
}

impl Report for Fusions {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.chains.first() else {
            return page.text("No three light kernels run back to back.");
        };
        page.headline(format!(
            "Fusing {} of light kernels could save up to {} of GPU time, {} of it in the first{}.",
            counted(self.chains.total(), "chain"),
            time(self.saving_ns),
            time(top.saving_ns),
            top.site.region.as_ref().map(|region| format!(" ({region})")).unwrap_or_default()
        ));
        page.table(
            Table::listing(&self.chains)
                .time("saving", |row| row.saving_ns)
                .time("gaps", |row| row.gaps_ns)
                .count("times", |row| row.occurrences)
                .count("length", |row| row.kernels.len() as u64)
                .name("region", |row| text(&row.site.region))
                .name("kernels", |row| chain_text(row.kernels.iter().map(|name| &**name))),
        );
        page.note("saving: all but the longest kernel of a chain. gaps: the time between its kernels.");
    }

    fn records(&self) -> Records<'_> {
        records(&self.chains)
    }
}
