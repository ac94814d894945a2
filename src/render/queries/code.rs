//! `lines` and `modules`.

use super::parts::{NOTHING_MATCHES, OF_LIMIT, code};
use crate::model::{Line, Ns};
use crate::query::code::lines::Lines;
use crate::query::code::modules::{ModuleRow, Modules};
use crate::render::{Page, Records, Report, Table, records};
use crate::units::{percent, share, time};

/// Idle time outside the steady steps is worth a note from this share of the GPU's time.
const NOTABLE_PCT: f64 = 10.0;

fn some<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

fn note_unsteady(page: &mut Page, unsteady_idle_ns: Ns, gpu_ns: Ns) {
    if share(unsteady_idle_ns, gpu_ns) >= NOTABLE_PCT {
        let idle = time(unsteady_idle_ns);
        page.note(format!("{idle} of the idle time is start-up or one-off. --steady leaves that out."));
    }
}

impl Report for Lines {
    fn present(&self, page: &mut Page) {
        match self.lines.first() {
            Some(top) => page.headline(format!(
                "{} costs the most: the GPU works for {} and idles for {} ({} of all).",
                Line::link(&top.source_line),
                time(top.gpu_ns),
                time(top.idle_ns),
                percent(top.share_pct)
            )),
            None => page.text(NOTHING_MATCHES),
        }
        let is_wide = page.is_wide();
        page.table(
            Table::listing(&self.lines)
                .time("GPU", |row| row.gpu_ns)
                .time("backward", |row| if is_wide { some(row.backward_ns) } else { None })
                .time("idle", |row| row.idle_ns)
                .count("launches", |row| row.launches)
                .count("syncs", |row| some(row.syncs))
                .name("line", |row| Line::link(&row.source_line))
                .name("code", |row| code(&row.text)),
        );
        let mut coverage = format!("{} of the GPU time has a line.", percent(self.attributed_pct));
        if self.unplaced_gpu_ns + self.unplaced_idle_ns > 0 {
            let work = time(self.unplaced_gpu_ns);
            let idle = time(self.unplaced_idle_ns);
            coverage += &format!(" Without one: {work} of work, and {idle} of idle time.");
        }
        page.note(coverage);
        note_unsteady(page, self.unsteady_idle_ns, self.gpu_ns);
        if self.is_mostly_libraries {
            page.note("Most of it runs in installed packages. --library shows their lines.");
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.lines)
    }
}

impl Modules {
    /// A row beneath its parent shows only what its path adds.
    fn tree_names(&self) -> Vec<String> {
        let mut above: Vec<&ModuleRow> = Vec::new();
        let mut names = Vec::new();
        for row in self.modules.iter() {
            above.retain(|outer| outer.depth < row.depth);
            let inner = above.last().and_then(|outer| row.path.strip_prefix(&outer.path)?.strip_prefix('.'));
            let is_beneath = inner.is_some() || above.last().is_some_and(|outer| outer.depth == 0);
            if !is_beneath {
                above.retain(|outer| outer.depth + 1 == row.depth);
            }
            let count = if row.instances > 1 { format!(" x{}", row.instances) } else { String::new() };
            names.push(format!("{}{}{count}", "· ".repeat(above.len()), inner.unwrap_or(&row.path)));
            above.push(row);
        }
        names
    }
}

impl Report for Modules {
    fn present(&self, page: &mut Page) {
        match &self.busiest {
            Some(top) => page.headline(format!(
                "{} ({}) launches the most GPU work itself: {}, {} of all.",
                top.path,
                top.class,
                time(top.self_ns),
                percent(share(top.self_ns, self.gpu_ns))
            )),
            None => page.text(NOTHING_MATCHES),
        }
        let rows = self.modules.iter().zip(self.tree_names()).collect();
        let rows = crate::query::Listing { rows, more: self.modules.more };
        let is_sampled =
            self.modules.iter().filter_map(|row| row.loads).any(|loads| loads.dram_pct.is_some());
        let is_wide = if is_sampled { page.width >= 120 } else { page.is_wide() };
        // The paths need the room of one of the two columns.
        let has_limits = self.modules.iter().any(|row| row.rates.limit_pct.is_some());
        let shows_launches = if has_limits { page.width >= 120 } else { is_wide };
        page.table(
            Table::listing(&rows)
                .time("total", |(row, _)| row.total_ns)
                .percent("share", |(row, _)| row.share_pct)
                .time("forward", |(row, _)| row.forward_ns)
                .time("backward", |(row, _)| some(row.backward_ns))
                .time("idle", |(row, _)| is_wide.then_some(row.idle_ns))
                .count("launches", |(row, _)| shows_launches.then_some(row.launches))
                .percent("of limit", |(row, _)| row.rates.limit_pct)
                .percent("DRAM", |(row, _)| row.loads?.dram_pct)
                .percent("tensor", |(row, _)| row.loads?.tensor_pct)
                .name("module", |(_, name)| name.clone())
                .name("class", |(row, _)| row.class.clone()),
        );
        let mut note = format!("{} of the GPU time is in a module.", percent(self.attributed_pct));
        if let Some(line) = &self.outside_line {
            note += &format!(
                " Lines outside all modules take {}, above all {}.",
                time(self.outside_ns),
                Line::link(line)
            );
        }
        if self.unplaced_ns > 0 {
            note += &format!(" Work without a stack takes {}.", time(self.unplaced_ns));
        }
        page.note(note);
        if has_limits {
            page.note(OF_LIMIT);
        }
        if is_sampled {
            page.note("DRAM and tensor: how busy the memory and the tensor cores are while its work runs, as sampled.");
        }
        if is_wide {
            note_unsteady(page, self.unsteady_idle_ns, self.gpu_ns);
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.modules)
    }
}
