//! `timeline`, `launches`, `streams`, `stream-graph`, `overlap`, `concurrency` and `hotspot`.

use super::parts::{NOTHING_MATCHES, decimal, gpu_name, moment, sides, text, within};
use crate::query::Listing;
use crate::query::piece::Gpu;
use crate::query::timeline::concurrency::Concurrency;
use crate::query::timeline::hotspot::Hotspot;
use crate::query::timeline::list::{Entry, Launches, Timeline};
use crate::query::timeline::overlap::{Overlap, OverlapRow};
use crate::query::timeline::streams::{LaneRow, Load, StreamGraph, Streams};
use crate::render::{Page, Records, Report, Table, long_records, records};
use crate::units::{counted, percent, share, time};

const SHADES: [char; 4] = ['░', '▒', '▓', '█'];

fn entries(entries: &Listing<Entry>, origin_ns: i64) -> Table<'_, Entry> {
    Table::listing(entries)
        .figure("at", |row| moment(row.piece.start_ns, origin_ns))
        .time("time", |row| row.piece.duration_ns)
        .time("idle before", |row| row.idle_before_ns)
        .gpu(|row| row.piece.gpu)
        .figure("stream", |row| row.piece.stream.to_string())
}

impl Report for Timeline {
    fn present(&self, page: &mut Page) {
        if self.events.len() == 0 {
            return page.text(NOTHING_MATCHES);
        }
        let count = counted(self.events.total(), "event");
        page.headline(format!("{count}: {} of GPU work over {}.", time(self.total_ns), time(self.span_ns)));
        let origin_ns = self.origin_ns;
        page.long_table(&self.events, move |events| {
            entries(events, origin_ns)
                .name("region", |row| text(&row.piece.site.region))
                .name("work", |row| row.piece.short_name.to_string())
        });
        if self.events.more > 0 {
            page.note("--from TIME and --to TIME move the window.");
        }
    }

    fn records(&self) -> Records<'_> {
        long_records(&self.events)
    }
}

impl Report for Launches {
    fn present(&self, page: &mut Page) {
        if self.launches.len() == 0 {
            return page.text(NOTHING_MATCHES);
        }
        let count = self.launches.total();
        let is_wide = page.is_wide();
        page.headline(format!(
            "{}: {} of {} on average.",
            self.short_name,
            counted(count, "launch"),
            time(self.total_ns / count as i64)
        ));
        let origin_ns = self.origin_ns;
        page.long_table(&self.launches, move |launches| {
            entries(launches, origin_ns)
                .time("queued", |row| if is_wide { row.piece.queued_ns } else { None })
                .count("step", |row| if is_wide { row.piece.step.map(u64::from) } else { None })
                .figure("grid", |row| sides(row.piece.grid))
                .figure("block", |row| sides(row.piece.block))
                .name("from", |row| text(&row.piece.site.operator).or(text(&row.piece.site.region)))
        });
    }

    fn records(&self) -> Records<'_> {
        long_records(&self.launches)
    }
}

impl Report for Streams {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.streams.first() else { return page.text(NOTHING_MATCHES) };
        page.headline(match self.streams.total() {
            1 => format!(
                "All work runs on stream {}, which is busy {} of the time.",
                top.stream,
                percent(top.busy_pct)
            ),
            count => format!(
                "{count} streams. The busiest, {}, works {} of the time.",
                top.stream,
                percent(top.busy_pct)
            ),
        });
        let has_processes = self.streams.iter().any(|row| row.gpu == top.gpu && row.pid != top.pid);
        page.table(
            Table::listing(&self.streams)
                .gpu(|row| row.gpu)
                .figure("pid", |row| has_processes.then(|| row.pid.to_string()))
                .figure("stream", |row| row.stream.to_string())
                .time("busy", |row| row.busy_ns)
                .percent("of span", |row| row.busy_pct)
                .count("launches", |row| row.launches)
                .count("transfers", |row| row.transfers)
                .name("largest", |row| row.largest.clone()),
        );
    }

    fn records(&self) -> Records<'_> {
        records(&self.streams)
    }
}

impl StreamGraph {
    fn marks(&self, lane: &LaneRow) -> String {
        let mark = |(load, busy_ns): (&Option<Load>, &i64)| match load {
            None => ' ',
            Some(Load::Compute) => SHADES[((busy_ns * 4 / self.column_ns) as usize).min(3)],
            Some(Load::Comm) => '~',
            Some(Load::ToDevice) => '>',
            Some(Load::ToHost) => '<',
            Some(Load::Copy) => '=',
        };
        lane.columns.iter().zip(&lane.columns_busy_ns).map(mark).collect()
    }
}

impl Report for StreamGraph {
    fn present(&self, page: &mut Page) {
        let Some(first) = self.lanes.first() else { return page.text(NOTHING_MATCHES) };
        page.headline(format!(
            "{} over {}, at {} a column.",
            counted(self.lanes.total(), "stream"),
            time(self.end_ns - self.start_ns),
            time(self.column_ns)
        ));
        let has_gpus = self.lanes.iter().any(|lane| lane.stream.gpu != first.stream.gpu);
        let mut lines = Vec::new();
        let mut gpu = None;
        for lane in self.lanes.iter() {
            if gpu.replace(lane.stream.gpu) != Some(lane.stream.gpu) && has_gpus {
                lines.push(gpu_name(lane.stream.gpu));
            }
            lines.push(format!(
                "{:>7} │{}│ {:>4}",
                lane.stream.stream,
                self.marks(lane),
                percent(lane.stream.busy_pct)
            ));
        }
        let [from, to] = [self.start_ns, self.end_ns].map(|ns| moment(ns, self.origin_ns));
        lines.push(format!(
            " stream {from} {to:>room$}",
            room = (first.columns.len() + 1).saturating_sub(from.len())
        ));
        page.drawing(lines);
        if self.lanes.more > 0 {
            page.note(format!("and {} that are less busy; --limit 0 shows all", self.lanes.more));
        }
        page.note("░▒▓█ kernels, by how busy   ~ collective   > upload   < download   = other copy");
        page.note("--from TIME and --to TIME zoom in.");
    }

    fn records(&self) -> Records<'_> {
        records(&self.lanes)
    }
}

impl Report for Overlap {
    fn present(&self, page: &mut Page) {
        if self.devices.is_empty() {
            return page.text(NOTHING_MATCHES);
        }
        let sum = |part: fn(&OverlapRow) -> i64| self.devices.iter().map(part).sum::<i64>();
        let sentence = |what: &str, cover: &str, ns: i64, exposed_ns: i64| {
            let hidden = percent(share(ns - exposed_ns, ns));
            (ns > 0).then(|| format!("Of {} of {what}, {hidden} runs beside {cover}.", time(ns)))
        };
        let sentences = [
            sentence(
                "communication",
                "compute",
                sum(|row| row.comm_ns),
                sum(|row| row.split.exposed_comm_ns),
            ),
            sentence("copying", "kernels", sum(|row| row.copy_ns), sum(|row| row.split.exposed_copy_ns)),
        ];
        let answer = Vec::from_iter(sentences.into_iter().flatten()).join(" ");
        page.headline(if answer.is_empty() {
            "There are no copies or collectives to overlap.".to_owned()
        } else {
            answer
        });
        page.table(
            Table::listing(&self.devices)
                .gpu(|row| Gpu::from(&row.split))
                .time("compute", |row| row.split.compute_ns)
                .time("comm", |row| row.hidden_comm_pct.and(Some(row.comm_ns)))
                .percent("hidden", |row| row.hidden_comm_pct)
                .time("exposed", |row| row.hidden_comm_pct.and(Some(row.split.exposed_comm_ns)))
                .time("copies", |row| row.hidden_copy_pct.and(Some(row.copy_ns)))
                .percent("hidden", |row| row.hidden_copy_pct)
                .time("exposed", |row| row.hidden_copy_pct.and(Some(row.split.exposed_copy_ns))),
        );
    }

    fn records(&self) -> Records<'_> {
        records(&self.devices)
    }
}

impl Report for Concurrency {
    fn present(&self, page: &mut Page) {
        let Some(most) = self.devices.iter().map(|row| row.most_at_once).max() else {
            return page.text(NOTHING_MATCHES);
        };
        let together_ns: i64 = self.devices.iter().map(|row| row.two_ns + row.more_ns).sum();
        let busy_ns = self.devices.iter().map(|row| row.span_ns - row.idle_ns).sum();
        page.headline(match together_ns {
            0 => "Only one piece of work runs at a time.".to_owned(),
            _ => format!(
                "Work overlaps for {} of the busy time, up to {most} pieces at once.",
                percent(share(together_ns, busy_ns))
            ),
        });
        page.table(
            Table::listing(&self.devices)
                .gpu(|row| row.gpu)
                .count("streams", |row| row.streams as u64)
                .time("idle", |row| row.idle_ns)
                .time("one running", |row| row.one_ns)
                .time("two", |row| row.two_ns)
                .time("more", |row| row.more_ns)
                .figure("mean while busy", |row| decimal(row.mean_at_once)),
        );
    }

    fn records(&self) -> Records<'_> {
        records(&self.devices)
    }
}

impl Report for Hotspot {
    fn present(&self, page: &mut Page) {
        let (Some(start_ns), Some(gpu)) = (self.start_ns, self.gpu) else {
            return page.text(NOTHING_MATCHES);
        };
        page.headline(format!(
            "The busiest {} starts at {}{}, and {} works for {} of it.",
            time(self.window_ns),
            moment(start_ns, self.origin_ns),
            self.work.first().map(|top| within(&top.region)).unwrap_or_default(),
            gpu_name(gpu),
            percent(self.busy_pct)
        ));
        page.table(
            Table::listing(&self.work)
                .time("time", |row| row.total_ns)
                .percent("of window", |row| row.share_pct)
                .count("count", |row| row.count)
                .name("region", |row| text(&row.region))
                .name("work", |row| row.short_name.to_string()),
        );
    }

    fn records(&self) -> Records<'_> {
        records(&self.work)
    }
}
