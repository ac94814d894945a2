//! `top-ops`, `compare-ops`, `trace`, `hotpath` and `idle-between`.

use super::parts::{NOTHING_MATCHES, decimal, moment};
use super::totals::range_table;
use crate::query::Listing;
use crate::query::operator::between::Between;
use crate::query::operator::tree::{HotPath, Node, Trace};
use crate::query::ranges::{HostAgainstGpu, TopOps};
use crate::render::{Page, Records, Report, Table, records};
use crate::units::{counted, percent, time};

/// Deeper levels are not indented further, so that their names keep some room.
const DEEPEST_INDENT: usize = 10;

impl Report for TopOps {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.ops.first() else { return page.text(NOTHING_MATCHES) };
        page.headline(format!(
            "{} holds the most GPU work: {} ({}).",
            top.name,
            time(top.total_ns),
            percent(top.share_pct)
        ));
        page.table(range_table(&self.ops, "operator", page));
        page.note("An operator's total includes those inside it, so the shares overlap.");
    }

    fn records(&self) -> Records<'_> {
        records(&self.ops)
    }
}

impl Report for HostAgainstGpu {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.ops.first() else { return page.text(NOTHING_MATCHES) };
        page.headline(match top.excess_host_ns {
            ..=0 => "Every operator takes longer on the GPU than on the host.".to_owned(),
            ns => format!(
                "{} takes {} longer on the host than on the GPU, the most of any operator.",
                top.range.name,
                time(ns)
            ),
        });
        page.table(
            Table::listing(&self.ops)
                .time("host", |row| row.range.host_ns)
                .time("GPU", |row| row.range.total_ns)
                .figure("host/GPU", |row| {
                    Some(decimal(row.range.host_ns? as f64 / row.range.total_ns as f64))
                })
                .count("calls", |row| row.range.calls)
                .name("operator", |row| row.range.name.clone()),
        );
        page.note("Host time includes the operators inside, and any wait for the GPU.");
        if self.host_inflated {
            page.note("Recording operators slows the host down, so it is also inflated.");
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.ops)
    }
}

fn tree_table(tree: &Listing<Node>, marks_hot: bool) -> Table<'_, Node> {
    Table::listing(tree)
        .time("GPU", |row| row.total_ns)
        .percent("share", |row| row.share_pct)
        .time("host", |row| row.host_ns)
        .count("calls", |row| row.calls)
        .word("", |row| (marks_hot && row.hot).then(|| "*".to_owned()))
        .name("name", |row| format!("{}{}", "  ".repeat(row.depth.min(DEEPEST_INDENT)), row.name))
}

impl Report for Trace {
    fn present(&self, page: &mut Page) {
        page.headline(match self.total_ns {
            0 => format!("{} launches no selected GPU work.", self.name),
            ns => format!(
                "{} leads to {} and {} of GPU work.",
                self.name,
                counted(self.launches, "launch"),
                time(ns)
            ),
        });
        page.table(tree_table(&self.tree, false));
    }

    fn records(&self) -> Records<'_> {
        records(&self.tree)
    }
}

impl Report for HotPath {
    fn present(&self, page: &mut Page) {
        let Some((last, outer)) = self.path.split_last() else { return page.text(NOTHING_MATCHES) };
        let inside = outer.last().map(|range| format!(" in {range}")).unwrap_or_default();
        page.headline(format!(
            "The hot path ends at {last}{inside}: {}, {} of GPU work.",
            time(self.path_ns),
            percent(self.path_pct)
        ));
        page.table(tree_table(&self.tree, true));
        page.note("* follows the most GPU time at each level. Other branches under 5% are left out.");
    }

    fn records(&self) -> Records<'_> {
        records(&self.tree)
    }
}

impl Report for Between {
    fn present(&self, page: &mut Page) {
        let from = &self.from;
        let to = &self.to;
        let Some(median_ns) = self.median_idle_ns else {
            return page.text(format!("No selected work of {to} follows work of {from}."));
        };
        page.headline(format!(
            "From {from} to {to} the GPU typically idles for {}: {} in {}.",
            time(median_ns),
            time(self.idle_ns),
            counted(self.intervals.total(), "interval")
        ));
        page.table(
            Table::listing(&self.intervals)
                .time("idle", |row| row.idle_ns)
                .time("of", |row| row.duration_ns)
                .figure("at", |row| moment(row.start_ns, self.origin_ns))
                .gpu(|row| row.gpu)
                .count("step", |row| row.step.map(u64::from))
                .name("after", |row| row.before.to_string())
                .name("until", |row| row.after.to_string()),
        );
    }

    fn records(&self) -> Records<'_> {
        records(&self.intervals)
    }
}
