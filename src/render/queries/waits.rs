//! `steps`, `warmup` and `critical-path`.

use super::parts::{NOTHING_MATCHES, moment, text, within};
use crate::derive::Considered;
use crate::query::timeline::critical_path::CriticalPath;
use crate::query::timeline::steps::StepList;
use crate::query::timeline::warmup::Warmup;
use crate::render::findings::steps_phrase;
use crate::render::{Page, Records, Report, Table, records};
use crate::units::{counted, percent, time};

fn explain(page: &mut Page, candidates: &[Considered]) {
    page.headline(match candidates.iter().find(|candidate| candidate.chosen) {
        Some(chosen) => format!(
            "The steps are {}: {}. That was chosen because {}.",
            chosen.steps, chosen.rule, chosen.reason
        ),
        None if candidates.is_empty() => {
            "There are no steps: no region, optimizer or token marks any, and the launches do not repeat."
                .to_owned()
        }
        None => "There are no steps: nothing that repeats holds most of the GPU's work.".to_owned(),
    });
    page.table(
        Table::of(candidates)
            .word("detector", |row| row.detector.to_owned())
            .name("steps", |row| row.steps.clone())
            .figure("trust", |row| format!("{:.2}", row.trust))
            .percent("work in them", |row| row.share_pct)
            .figure("score", |row| format!("{:.2}", row.score))
            .word("", |row| row.chosen.then(|| "chosen".to_owned())),
    );
    for other in candidates.iter().filter(|candidate| !candidate.chosen) {
        page.note(format!("Not {}: {}, but {}.", other.detector, other.rule, other.reason));
    }
}

impl Report for StepList {
    fn present(&self, page: &mut Page) {
        if let Some(candidates) = &self.candidates {
            return explain(page, candidates);
        }
        let Some(first) = self.steps.first() else { return page.text(NOTHING_MATCHES) };
        page.headline(match self.summary.as_ref().zip(self.slowest.as_ref()) {
            Some((summary, slowest)) => format!(
                "{}. A steady step takes {}{}, with {} of GPU work. The slowest, step {}, takes {}.",
                steps_phrase(summary),
                time(summary.wall_ns),
                if summary.gpu_ns > summary.wall_ns { " on the host, which runs ahead" } else { "" },
                time(summary.gpu_ns),
                slowest.step,
                time(slowest.length_ns)
            ),
            None => format!("{}, and none is steady.", counted(self.steps.total(), "step")),
        });
        let has_ranks = self.steps.iter().any(|row| row.rank != first.rank);
        let has_kinds = self.steps.iter().any(|row| row.kind != first.kind);
        let has_processes = !has_ranks && self.steps.iter().any(|row| row.pid != first.pid);
        page.table(
            Table::listing(&self.steps)
                .count("rank", |row| if has_ranks { row.rank.map(u64::from) } else { None })
                .figure("pid", |row| has_processes.then(|| row.pid.to_string()))
                .name("kind", |row| has_kinds.then(|| row.kind.clone()))
                .count("step", |row| u64::from(row.step))
                .figure("at", |row| moment(row.start_ns, self.origin_ns))
                .time("length", |row| row.wall_ns)
                .time("GPU work", |row| row.gpu_ns)
                .count("kernels", |row| row.launches)
                .bytes("copied", |row| Some(row.transfer_bytes).filter(|bytes| *bytes > 0))
                .count("syncs", |row| row.syncs)
                .word("", |row| (!row.steady).then(|| row.state.to_string())),
        );
        if self.steps.iter().any(|row| row.steady && row.gpu_ns > row.wall_ns) {
            page.note("Lengths are the host's. It runs ahead of the GPU in some steps, and waits for it in later ones.");
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.steps)
    }
}

impl Report for Warmup {
    fn present(&self, page: &mut Page) {
        let steps = match (self.warm_up_steps, self.excess_ns) {
            (Some(0), _) => "The steps are steady from the first. ".to_owned(),
            (Some(count), Some(0)) => {
                format!("Warm-up lasts {}, at no extra cost. ", counted(count as u64, "step"))
            }
            (Some(count), Some(ns)) => {
                format!("Warm-up lasts {}, and costs {} extra. ", counted(count as u64, "step"), time(ns))
            }
            _ => String::new(),
        };
        page.headline(match self.kernels.total() {
            0 => format!("{steps}No kernel's first launch is slower than its later ones."),
            count => format!(
                "{steps}The first launches of {} cost {} extra.",
                counted(count, "kernel"),
                time(self.first_launch_excess_ns)
            ),
        });
        page.table(
            Table::listing(&self.kernels)
                .time("extra", |row| row.excess_ns)
                .time("first call", |row| row.first_call_ns)
                .time("later", |row| row.usual_call_ns)
                .time("first run", |row| row.first_ns)
                .time("later", |row| row.usual_ns)
                .name("kernel", |row| row.short_name.clone()),
        );
        if !self.kernels.is_empty() {
            page.note("call: the launch call on the host, which loads the kernel's code the first time. run: on the GPU.");
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.kernels)
    }
}

impl Report for CriticalPath {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.path.first() else { return page.text(NOTHING_MATCHES) };
        let kinds: Vec<_> = self
            .kinds
            .iter()
            .filter(|part| part.share_pct >= 0.5)
            .map(|part| format!("{} {}", part.kind, percent(part.share_pct)))
            .collect();
        page.headline(format!(
            "The critical path{} takes {}: {}. The largest single item is {}{}.",
            self.rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default(),
            time(self.length_ns),
            kinds.join(", "),
            text(&top.short_name).unwrap_or_else(|| format!("{} time", top.kind)),
            within(&top.region)
        ));
        page.table(
            Table::listing(&self.path)
                .time("on path", |row| row.total_ns)
                .percent("share", |row| row.share_pct)
                .word("kind", |row| row.kind.to_string())
                .name("region", |row| text(&row.region))
                .name("work", |row| text(&row.short_name)),
        );
        if self.off_path_ns > 0 {
            page.note(format!(
                "{} of GPU work is off the path: making it faster would not end the run sooner.",
                time(self.off_path_ns)
            ));
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.path)
    }
}
