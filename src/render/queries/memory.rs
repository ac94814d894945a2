//! `memory` and `transfers`.

use super::parts::{NOTHING_MATCHES, moment, sparkline, within};
use crate::query::Listing;
use crate::query::memory::{Group, Memory};
use crate::render::{Page, Records, Report, Table, records};
use crate::units::{bytes, count, counted, time};

fn groups<'a>(groups: &'a Listing<Group>, [total, size]: [&str; 2]) -> Table<'a, Group> {
    Table::listing(groups)
        .bytes(total, |row| row.bytes)
        .count("blocks", |row| row.blocks)
        .bytes(size, |row| row.largest_bytes)
        .site(|row| &row.site)
}

impl Report for Memory {
    fn present(&self, page: &mut Page) {
        let Some(at_ns) = self.peak_at_ns else { return page.text(NOTHING_MATCHES) };
        let kept = if self.tensors { "still allocated at the end" } else { "never freed" };
        let leaked = match self.leaked_bytes {
            0 => "Everything allocated is freed.".to_owned(),
            leaked => format!("{} is {kept}.", bytes(leaked)),
        };
        page.headline(format!(
            "{} peak at {}{}, at {}. {leaked}",
            if self.tensors { "Tensors" } else { "Device allocations" },
            bytes(self.peak_bytes),
            within(&self.peak_region),
            moment(at_ns, self.origin_ns)
        ));
        page.drawing(vec![format!("  in use  {}", sparkline(&self.curve_bytes))]);
        page.table(groups(&self.live_at_peak, ["live at peak", "largest"]));
        page.table(groups(&self.leaks, [if self.tensors { "left at end" } else { kept }, "largest"]));
        page.table(groups(&self.churn, ["churn", "each"]));
        page.table(
            Table::listing(&self.largest)
                .bytes("largest", |row| row.bytes)
                .figure("at", |row| moment(row.start_ns, self.origin_ns))
                .figure("lives", |row| row.lifetime_ns.map_or_else(|| "to the end".to_owned(), time))
                .gpu(|row| row.gpu)
                .site(|row| &row.site),
        );
        page.note(format!(
            "{}, {} of them freed.",
            counted(self.allocations, "allocation"),
            count(self.frees)
        ));
        if self.earlier_bytes > 0 {
            page.note(format!(
                "{} of the peak was allocated before the trace began.",
                bytes(self.earlier_bytes)
            ));
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.largest)
    }
}
