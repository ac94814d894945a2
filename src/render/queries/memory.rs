//! `memory` and `transfers`.

use super::parts::{NOTHING_MATCHES, code, gpu_name, line, moment, sparkline, text, within};
use crate::query::Listing;
use crate::query::memory::{Group, Memory, Tensors};
use crate::query::piece::Site;
use crate::query::transfers::{Flow, Transfers};
use crate::render::{Page, Records, Report, Table, records, tensors};
use crate::units::{bandwidth, bytes, count, counted, mean_count, percent, share, time};

/// The most exact that is known of a site.
fn place(site: &Site) -> Option<String> {
    line(&site.source_line).or(text(&site.region)).or(text(&site.operator))
}

/// `total` and `size` are the headers for a group's bytes and for its largest block.
fn groups<'a>(groups: &'a Listing<Group>, total: &str, size: &str) -> Table<'a, Group> {
    Table::listing(groups)
        .bytes(total, |row| row.bytes)
        .count("blocks", |row| row.blocks)
        .bytes(size, |row| row.largest_bytes)
        .site(|row| &row.site)
}

impl Memory {
    fn present_growth(&self, page: &mut Page) {
        page.table(
            Table::listing(&self.inside.growth)
                .bytes("grows a step", |row| row.bytes_per_step)
                .bytes("up to", |row| row.bytes)
                .word("what", |row| row.cause.to_string())
                .gpu(|row| row.gpu)
                .name("line", |row| place(&row.site))
                .name("code", |row| code(&row.text)),
        );
    }

    /// Both curves have the reserve's scale.
    fn present_curves(&self, page: &mut Page) {
        let Tensors { tensor_curve_bytes: used, reserved_curve_bytes: reserved, .. } = &self.inside;
        let drawn: Vec<char> = sparkline(&[&used[..], reserved].concat()).chars().collect();
        let (used, reserved) = drawn.split_at(used.len());
        let rows =
            [("tensors", used), ("reserve", reserved)].into_iter().filter(|(_, curve)| !curve.is_empty());
        page.drawing(rows.map(|(name, curve)| format!("  {name}  {}", String::from_iter(curve))).collect());
    }

    fn present_tensors(&self, page: &mut Page, peak_bytes: u64) {
        let inside = &self.inside;
        let moment = inside.tensor_peak.as_ref().map(|peak| {
            let gpu = peak.gpu.rank.map(|_| format!(" on {}", gpu_name(peak.gpu))).unwrap_or_default();
            let step = peak.step.map_or_else(|| within(&peak.site.region), |step| format!(" in step {step}"));
            let line = line(&peak.site.source_line).map(|line| format!(" ({line})")).unwrap_or_default();
            [gpu, step, line].concat()
        });
        let reserve = tensors::reserve(inside.reserved_peak_bytes);
        let peak = format!("Tensors peak at {}{}{reserve}.", bytes(peak_bytes), moment.unwrap_or_default());
        match &inside.out_of_memory {
            Some(shortage) => {
                page.headline(tensors::out_of_memory(shortage));
                page.text(peak);
            }
            None => page.headline(peak),
        }
        self.present_curves(page);
        page.table(tensors::holders(Table::listing(&inside.holders), "at the peak"));
        self.present_growth(page);
        if !self.tensors {
            page.table(groups(&self.churn, "from the driver again", "each"));
        }
        if !inside.roles.is_empty() {
            page.note(format!("At the peak: {}", tensors::roles(&inside.roles)));
        }
        let recovered = inside.failed_requests.saturating_sub(inside.out_of_memory.is_some().into());
        if recovered > 0 {
            page.note(format!(
                "{} ran out of memory, and the program went on.",
                counted(recovered, "request")
            ));
        }
        if self.allocations > 0
            && !self.tensors
            && Some(bytes(self.peak_bytes)) != inside.reserved_peak_bytes.map(bytes)
        {
            page.note(format!(
                "With other libraries' blocks, the driver gave out up to {}.",
                bytes(self.peak_bytes)
            ));
        }
    }

    fn present_blocks(&self, page: &mut Page) {
        let Some(at_ns) = self.peak_at_ns else { return page.text(NOTHING_MATCHES) };
        let is_leak = !self.tensors && !self.is_pytorch;
        let kept = if is_leak { "never freed" } else { "still allocated at the end" };
        let leaked = match self.leaked_bytes {
            None => String::new(),
            Some(0) => " Everything allocated is freed.".to_owned(),
            Some(leaked) => format!(" {} is {kept}.", bytes(leaked)),
        };
        page.headline(format!(
            "{} peak at {}{}, at {}.{leaked}",
            if self.tensors { "Tensors" } else { "Device allocations" },
            bytes(self.peak_bytes),
            within(&self.peak_region),
            moment(at_ns, self.origin_ns)
        ));
        page.drawing(vec![format!("  in use  {}", sparkline(&self.curve_bytes))]);
        self.present_growth(page);
        page.table(groups(&self.live_at_peak, "live at peak", "largest"));
        page.table(groups(&self.leaks, if is_leak { kept } else { "left at end" }, "largest"));
        page.table(groups(&self.churn, "churn", "each"));
        page.table(
            Table::listing(&self.largest)
                .bytes("largest", |row| row.bytes)
                .figure("at", |row| moment(row.start_ns, self.origin_ns))
                .figure("lives", |row| row.lifetime_ns.map_or_else(|| "to the end".to_owned(), time))
                .gpu(|row| row.gpu)
                .site(|row| &row.site),
        );
        if self.allocations > 0 {
            page.note(format!(
                "{}, {} of them freed.",
                counted(self.allocations, "allocation"),
                count(self.frees)
            ));
        }
        if self.is_pytorch && !self.tensors {
            let tensors = match self.inside.tensor_peak_bytes {
                Some(peak) => format!(
                    "Those peak at {} in the whole run; `memory` without a filter shows them.",
                    bytes(peak)
                ),
                None => "A plain `dbg gpu collect` records those too.".to_owned(),
            };
            page.note(format!("PyTorch keeps its blocks as a reserve for tensors. {tensors}"));
        }
        if self.static_bytes > 0 {
            page.note(format!("The peak includes {} of static variables.", bytes(self.static_bytes)));
        }
        if self.earlier_bytes > 0 {
            page.note(format!(
                "{} of the peak was allocated before the trace began.",
                bytes(self.earlier_bytes)
            ));
        }
    }
}

impl Report for Memory {
    fn present(&self, page: &mut Page) {
        let has_holders = !self.inside.roles.is_empty() || self.inside.out_of_memory.is_some();
        let has_blocks = self.peak_at_ns.is_some();
        match self.inside.tensor_peak_bytes {
            Some(peak_bytes) if has_holders && !(self.is_partial && has_blocks) => {
                self.present_tensors(page, peak_bytes)
            }
            _ => self.present_blocks(page),
        }
    }

    fn records(&self) -> Records<'_> {
        if self.peak_at_ns.is_some() { records(&self.largest) } else { records(&self.inside.holders) }
    }
}

fn route(flow: &Flow) -> String {
    match flow.pageable {
        Some(pageable) => format!("{} {}", flow.kind, if pageable { "pageable" } else { "pinned" }),
        None => flow.kind.to_string(),
    }
}

impl Report for Transfers {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.routes.first() else { return page.text("There are no transfers here.") };
        let size = if self.routes.iter().any(|flow| flow.bytes.is_some()) {
            format!(" of {} in all", bytes(self.bytes))
        } else {
            String::new()
        };
        page.headline(format!(
            "{}{size}: {}, {} of it for {}.",
            counted(self.count, "transfer"),
            time(self.total_ns),
            percent(share(top.total_ns, self.total_ns)),
            route(top)
        ));
        page.table(
            Table::of(&self.routes)
                .time("total", |row| row.total_ns)
                .count("count", |row| row.count)
                .bytes("bytes", |row| row.bytes)
                .figure("rate", |row| row.gb_s.map(bandwidth))
                .figure("per step", |row| row.count_per_step.map(mean_count))
                .bytes("bytes/step", |row| row.bytes_per_step.map(|bytes| bytes.round() as u64))
                .word("route", route),
        );
        page.table(
            Table::listing(&self.transfers)
                .time("total", |row| row.flow.total_ns)
                .count("count", |row| row.flow.count)
                .bytes("each", |row| row.each_bytes)
                .figure("rate", |row| row.flow.gb_s.map(bandwidth))
                .word("route", |row| route(&row.flow))
                .name("from", |row| place(&row.site)),
        );
    }

    fn records(&self) -> Records<'_> {
        records(&self.transfers)
    }
}
