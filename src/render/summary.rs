//! The summary: the answer, then where, then what to do, then the next command.

use super::findings::{self, steps_phrase};
use super::{Page, Records, Report, Table, tensors};
use crate::analysis::conditions::Clocks;
use crate::analysis::overview::KindSummary;
use crate::model::{Kind, Ns};
use crate::query::summary::{Part, Summary};
use crate::units::{bytes, counted, mean_count, percent, share, time};

const LEAST_MARKED_PCT: f64 = 1.0;
const MOST_PHASES: usize = 10;
const MOST_CLASSES: usize = 5;
const MOST_DEVICES: usize = 8;

fn shares<'a>(parts: impl IntoIterator<Item = &'a Part>) -> String {
    parts
        .into_iter()
        .map(|part| format!("{} {}", part.name, percent(part.share_pct)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// What a median of prefills hides.
fn spread(prefills: &KindSummary) -> String {
    let mut words = String::new();
    if prefills.longest_ns > 2 * prefills.shortest_ns {
        words += &format!(
            " Steady prefills take from {} to {}.",
            time(prefills.shortest_ns),
            time(prefills.longest_ns)
        );
    }
    if let Some(ns) = prefills.longest_one_off_ns {
        words +=
            &format!(" Those that compile or load code ({}) take up to {}.", prefills.one_offs, time(ns));
    }
    words
}

fn card_note(clocks: &Clocks) -> String {
    let limit = clocks.power_limit_w.map(|limit| format!(" of {limit} W")).unwrap_or_default();
    let held = if clocks.throttled_by.is_empty() {
        String::new()
    } else {
        format!(" ({} in {} of the readings)", clocks.throttle_words(), percent(clocks.throttled_pct))
    };
    let parts = [
        Some(format!("SM clock {:.0} MHz{held}", clocks.sm_mhz)),
        clocks.power_w.map(|watts| format!("{watts:.0} W{limit}")),
        clocks.temperature_c.map(|degrees| format!("up to {degrees} °C")),
    ];
    format!("The card: {}", Vec::from_iter(parts.into_iter().flatten()).join(", "))
}

impl Summary {
    fn title(&self) -> String {
        let gpus = match (self.devices.len(), self.gpus.join(", ")) {
            (count @ 2.., names) if names.is_empty() => format!("{count} GPUs"),
            (count @ 2.., names) => format!("{count} x {names}"),
            (_, names) => names,
        };
        let parts = [
            self.target.clone().unwrap_or_else(|| self.session.clone()),
            gpus,
            self.steps.as_ref().map(steps_phrase).unwrap_or_default(),
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("    ")
    }

    fn loads(&self) -> Option<String> {
        let loads = self.sampled?.loads;
        let units = [("the tensor cores", loads.tensor_pct), ("the memory", loads.dram_pct)];
        let known =
            units.into_iter().filter_map(|(name, pct)| Some(format!("{name} {} busy", percent(pct?))));
        let known = Vec::from_iter(known).join(" and ");
        let over = if self.judged.per_step { "a step" } else { "the run" };
        (!known.is_empty()).then(|| format!("Over {over}, sampled counters have {known}."))
    }

    fn present_kinds(&self, page: &mut Page) {
        if self.step_kinds.len() > 1 {
            page.table(
                Table::of(&self.step_kinds)
                    .name("kind", |kind| kind.name.clone())
                    .count("steps", |kind| kind.count as u64)
                    .count("steady", |kind| kind.steady as u64)
                    .time("a step", |kind| kind.wall_ns.max(kind.gpu_ns))
                    .time("its GPU work", |kind| kind.gpu_ns)
                    .time("GPU work in all", |kind| kind.total_gpu_ns),
            );
        }
        if let Some(generation) = &self.generation {
            let first = generation.first_token_ns.map(|ns| format!("{} to the first token", time(ns)));
            let each = generation.per_token_ns.map(|ns| format!("{} per token", time(ns)));
            let times: Vec<String> = first.into_iter().chain(each).collect();
            let prefills = self.step_kinds.iter().find(|kind| kind.name == Kind::PREFILL);
            page.text(format!(
                "Generation takes {}.{}",
                times.join(", and "),
                prefills.map(spread).unwrap_or_default()
            ));
        }
    }

    /// The rest of a summary that leads with memory.
    fn present_memory(&self, page: &mut Page) {
        let mut about_memory = self.findings.clone();
        about_memory.rows.retain(|finding| finding.code.is_about_memory());
        findings::present(page, &about_memory, self.is_partial, false);
        if self.steps.is_some() {
            page.note(format!("Before that: {}", self.pace()));
        }
        page.note("Next: dbg gpu memory, or dbg gpu suggest");
    }

    fn present_phases(&self, page: &mut Page) {
        let mut phases: Vec<_> = self.phases.iter().enumerate().collect();
        phases.sort_by_key(|(_, phase)| std::cmp::Reverse(phase.total_ns()));
        // Libraries such as NCCL mark their own calls, in a program that may have marked nothing.
        let marked_ns: i64 = self.phases.iter().map(|phase| phase.total_ns()).sum();
        if share(marked_ns, self.judged.total_ns()) < LEAST_MARKED_PCT {
            phases.clear();
        }
        phases.truncate(MOST_PHASES);
        phases.sort_by_key(|(at, _)| *at);
        let has_timeline = !self.devices.is_empty();
        page.table(
            Table::of(&phases)
                .name(if self.judged.per_step { "per step" } else { "region" }, |(_, phase)| {
                    phase.name.clone()
                })
                .time("host", |(_, phase)| phase.host_ns)
                .time("GPU work", |(_, phase)| phase.gpu_ns)
                .time("GPU idle", |(_, phase)| phase.host_ns.and(has_timeline.then_some(phase.idle_ns)))
                .figure("kernels", |(_, phase)| mean_count(phase.launches))
                .figure("syncs", |(_, phase)| phase.host_ns.map(|_| mean_count(phase.syncs))),
        );
        let in_phases_ns: i64 = self.phases.iter().map(|phase| phase.gpu_ns).sum();
        if !phases.is_empty() && 2 * in_phases_ns < self.judged.busy_ns {
            page.text("Most of the GPU work is in none of these regions.");
        }
    }

    fn present_devices(&self, page: &mut Page) {
        if (2..=MOST_DEVICES).contains(&self.devices.len()) {
            page.table(
                Table::of(&self.devices)
                    .count("rank", |split| split.rank.map(u64::from))
                    .count("GPU", |split| u64::from(split.device))
                    .time("span", |split| split.span_ns)
                    .time("compute", |split| split.compute_ns)
                    .time("exposed comm", |split| split.exposed_comm_ns)
                    .time("exposed copies", |split| split.exposed_copy_ns)
                    .time("idle", |split| split.idle_ns),
            );
        }
    }

    fn present_classes(&self, page: &mut Page) {
        let named: Vec<&Part> = self
            .classes
            .iter()
            .filter(|class| class.name != "other" && class.share_pct >= 0.5)
            .take(MOST_CLASSES)
            .collect();
        let other_pct = 100.0 - named.iter().map(|class| class.share_pct).sum::<f64>();
        if other_pct < 50.0 {
            let other = (other_pct >= 0.05).then(|| format!(", other {}", percent(other_pct)));
            page.note(format!("GPU work: {}{}", shares(named), other.unwrap_or_default()));
        } else if !self.top_kernels.is_empty() {
            page.note(format!("GPU work: {}", shares(&self.top_kernels)));
        }
    }

    /// The faint lines at the end.
    fn present_notes(&self, page: &mut Page) {
        if !self.devices.is_empty() {
            page.note(self.split());
        }
        self.present_classes(page);
        page.note(format!(
            "In all: {} of {} ({}), {} ({}), {}",
            counted(self.launches, "launch"),
            counted(self.unique_kernels as u64, "kernel"),
            time(self.kernel_ns),
            counted(self.transfers, "transfer"),
            bytes(self.transfer_bytes),
            counted(self.memsets, "memset")
        ));
        if let Some(peak) = self.tensor_peak() {
            page.note(peak);
        }
        if let Some(clocks) = self.conditions.as_ref().and_then(|own| own.clocks.as_ref()) {
            page.note(card_note(clocks));
        }
        if self.unjudged_work_ns > self.judged_work_ns {
            page.note(format!(
                "The steady steps leave out {} of GPU work, {} of all: see dbg gpu kernels, transfers and warmup.",
                time(self.unjudged_work_ns),
                percent(share(self.unjudged_work_ns, self.unjudged_work_ns + self.judged_work_ns))
            ));
        }
        if let Some(assumptions) = self.utilization.assumptions()
            && !self.is_partial
        {
            page.note(assumptions);
        }
        if self.host_inflated {
            page.note("Recording operators slows the host down, so host and idle times are inflated.");
        }
        let missing: Vec<&str> =
            self.missing.iter().copied().filter(|what| *what != "operators" || self.is_pytorch).collect();
        if !missing.is_empty() {
            page.note(format!("Not in this session: {}", missing.join(", ")));
        }
        page.note(self.next());
    }

    fn split(&self) -> String {
        let judged = &self.judged;
        let parts = [
            ("compute", judged.compute_ns),
            ("exposed communication", judged.exposed_comm_ns),
            ("exposed copies", judged.exposed_copy_ns),
            ("idle", judged.idle_ns),
        ];
        let parts =
            parts.into_iter().filter(|(_, ns)| *ns > 0).map(|(name, ns)| format!("{name} {}", time(ns)));
        let rank = match self.slowest_rank {
            Some(rank) if self.ranks > 1 => format!(" on rank {rank}"),
            _ => String::new(),
        };
        // The headline has the median step, and the findings' shares are of the mean.
        let is_skewed = |step_ns: Ns| 10 * (judged.total_ns() - step_ns).abs() > step_ns;
        let subject = match self.step_ns() {
            _ if !judged.per_step => "Time".to_owned(),
            Some(step_ns) if !self.is_partial && is_skewed(step_ns) => {
                format!("Mean step ({})", time(judged.total_ns()))
            }
            _ => "Mean step".to_owned(),
        };
        let gpu = if self.devices.len() > self.ranks.max(1) { " of an average GPU" } else { "" };
        format!("{subject}{gpu}{rank}: {}", parts.collect::<Vec<_>>().join(", "))
    }

    fn next(&self) -> String {
        let first = if !self.findings.is_empty() {
            "dbg gpu suggest"
        } else if self.ranks > 1 {
            "dbg gpu ranks"
        } else {
            "dbg gpu kernels"
        };
        let lacks = |what| self.missing.contains(&what);
        let second = match () {
            _ if self.is_amd && lacks("timeline") => "rocprofv3 --kernel-trace for a timeline",
            _ if lacks("timeline") => "collect -- COMMAND for a timeline",
            _ if self.has_stacks && self.judged.per_step => "dbg gpu lines --steady",
            _ if self.has_stacks => "dbg gpu lines",
            _ if self.is_amd => "dbg gpu gaps",
            _ if lacks("operators") && self.is_pytorch => "collect --ops for operator names",
            _ if lacks("counters") => "collect --counters for what bounds the kernels",
            _ => "dbg gpu roofline",
        };
        format!("Next: {first}, or {second}")
    }
}

impl Report for Summary {
    fn present(&self, page: &mut Page) {
        page.text(self.title());
        page.headline(self.answer());
        if let Some(shortage) = &self.out_of_memory {
            page.table(tensors::holders(Table::of(&shortage.holders), "held"));
        }
        if self.out_of_memory.is_some() || self.is_about_memory() {
            return self.present_memory(page);
        }
        if !self.is_partial {
            for words in [self.utilization.words(), self.loads()].into_iter().flatten() {
                page.text(words);
            }
        }
        self.present_kinds(page);
        self.present_phases(page);
        self.present_devices(page);
        findings::present(page, &self.findings, self.is_partial, false);
        if !self.devices.is_empty() && !self.is_partial && self.findings.is_empty() {
            page.text("Nothing to suggest: none of the known causes of lost time shows here.");
        }
        self.present_notes(page);
    }

    /// One row of the totals and the step, without the lists.
    fn records(&self) -> Records<'_> {
        let row = serde_json::to_value(self).map(|mut summary| {
            if let Some(fields) = summary.as_object_mut() {
                fields.retain(|key, value| {
                    !value.is_array()
                        && !value.is_object()
                        && !["steps", "out_of_memory", "conditions", "sampled"].contains(&key.as_str())
                });
                let steps = self.steps.as_ref();
                fields.insert("steps".into(), steps.map(|steps| steps.count).into());
                fields.insert("step_gpu_ns".into(), steps.map(|steps| steps.gpu_ns).into());
                fields.insert("step_wall_ns".into(), steps.map(|steps| steps.wall_ns).into());
            }
            summary
        });
        super::made_records([row])
    }
}
