//! One table of GPU work, and what has been read of it.

use super::HINT;
use super::measure::Measure;
use super::report::Report;
use super::starts::Starts;
use crate::error::problem;
use crate::import::table::total::{self, Listed};
use crate::import::table::{Header, Row, number};
use crate::ingest::Builder;
use crate::limits;
use crate::model::*;
use crate::units::time;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The table names no process.
const PID: u32 = 0;
/// Rounding that can change the total by more than this share could trip the gate.
const ROUNDING_SHARE: f64 = 0.01;
/// What ends a cell that did not fit its column: as written, as typed, and after two wrong encodings.
const ELLIPSES: [&str; 4] = ["…", "...", "â€¦", "\u{fffd}"];

/// What is left of a cell that was cut.
fn before_ellipsis(cell: &str) -> Option<&str> {
    ELLIPSES.iter().find_map(|ellipsis| cell.strip_suffix(ellipsis))
}

/// A copy or a memset, from a name like `[CUDA memcpy Host-to-Device]` or `[CUDA memcpy HtoD]`.
fn memory_operation(name: &str, memories: [&str; 2], bytes: Option<u64>) -> Activity {
    use CopyKind::*;
    /// The words for a direction, and its kind for ordinary and for unified memory.
    const DIRECTIONS: [(&[&str], CopyKind, CopyKind); 5] = [
        (&["host-to-device", "htod", "host-to-array", "htoa"], HostToDevice, UnifiedToDevice),
        (&["device-to-host", "dtoh", "array-to-host", "atoh"], DeviceToHost, UnifiedToHost),
        (&["device-to-device", "dtod"], DeviceToDevice, UnifiedPeer),
        (&["host-to-host", "htoh"], HostToHost, Unknown),
        (&["peer-to-peer", "ptop"], Peer, UnifiedPeer),
    ];
    let name = name.to_lowercase();
    if name.contains("memset") {
        return Activity::Memset { bytes };
    }
    let kind = match DIRECTIONS.iter().find(|(words, ..)| words.iter().any(|word| name.contains(word))) {
        Some((_, _, unified)) if name.contains("unified") => *unified,
        Some((_, plain, _)) => *plain,
        None => Unknown,
    };
    let is_pageable = memories.contains(&"Pageable");
    let is_stated = is_pageable || memories.contains(&"Pinned");
    Activity::Copy { kind, pageable: is_stated.then_some(is_pageable), bytes }
}

/// A summary's row for a kernel whose name was cut.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CutRow {
    count: u64,
    total_ns: Ns,
}

pub struct Sheet {
    report: Report,
    pub header: Header,
    name: Option<usize>,
    start: Measure,
    /// The duration in a trace, and the total in a summary.
    time: Measure,
    bytes: Measure,
    static_shared: Measure,
    dynamic_shared: Measure,
    builder: Builder,
    devices: FxHashMap<String, u32>,
    starts: Starts,
    listed: Listed,
    all_ns: Ns,
    /// The sum of all rows' times, and the most by which rounding can have changed it.
    listed_ns: f64,
    rounding_ns: f64,
    /// The least that this sum should be, going by each row's share of it.
    implied_ns: f64,
    has_cut_names: bool,
    cut_rows: BTreeMap<(String, Shape), Vec<CutRow>>,
    /// The totals that are not of kernels, for a summary of the kernels to take over.
    copies: Vec<(Activity, Total)>,
}

impl Sheet {
    pub fn new(report: Report, header: Header) -> Result<Self> {
        let measure = |name| Measure::new(&header, name);
        Ok(Self {
            report,
            name: header.column("name").or(header.column("operation")),
            start: measure("start")?,
            time: measure(if report == Report::Trace { "duration" } else { "totaltime" })?,
            bytes: measure("bytes")?,
            static_shared: measure("stcsmem")?,
            dynamic_shared: measure("dymsmem")?,
            header,
            builder: Builder::default(),
            devices: FxHashMap::default(),
            starts: Starts::default(),
            listed: Listed::default(),
            all_ns: 0,
            listed_ns: 0.0,
            rounding_ns: 0.0,
            implied_ns: 0.0,
            has_cut_names: false,
            cut_rows: BTreeMap::new(),
            copies: Vec::new(),
        })
    }

    fn cell<'a>(&self, row: &'a Row, name: &str) -> &'a str {
        row.get(self.header.column(name))
    }

    fn count(&self, row: &Row, name: &str) -> Option<u32> {
        u32::try_from(number::count(self.cell(row, name))?).ok()
    }

    /// The number of a device that is written `NVIDIA H200 (0)`.
    fn device(&mut self, cell: &str) -> u32 {
        if let Some(index) = self.devices.get(cell) {
            return *index;
        }
        let numbered = cell.strip_suffix(')').and_then(|cell| cell.rsplit_once(" ("));
        let (name, index) =
            numbered.and_then(|(name, index)| Some((name, index.parse().ok()?))).unwrap_or((cell, 0));
        let name = (!name.is_empty()).then(|| name.to_owned());
        self.builder.gpu.known_devices.insert(index, Device { index, name, ..Device::default() });
        *self.devices.entry(cell.to_owned()).or_insert(index)
    }

    /// A trace has a column for each side, and a summary one for all three.
    fn sides(&self, row: &Row, apart: [&str; 3], together: &str) -> Option<[u32; 3]> {
        if self.report == Report::Trace {
            let [x, y, z] = apart.map(|name| self.count(row, name));
            return Some([x?, y?, z?]);
        }
        let sides = self.cell(row, together).split_ascii_whitespace().map(|side| side.parse().ok());
        sides.collect::<Option<Vec<u32>>>()?.try_into().ok()
    }

    fn shape(&self, row: &Row) -> Shape {
        // Rounded to kilobytes, a size would put a kernel on the wrong side of an occupancy limit.
        let exact = |size: Measure| {
            if size.factor <= 1024.0 { size.read(row).map(|bytes| bytes as u32) } else { None }
        };
        Shape {
            grid: self.sides(row, ["grdx", "grdy", "grdz"], "gridxyz"),
            block: self.sides(row, ["blkx", "blky", "blkz"], "blockxyz"),
            registers: self.count(row, "regtrd"),
            static_shared_bytes: exact(self.static_shared),
            dynamic_shared_bytes: exact(self.dynamic_shared),
        }
    }

    fn note_time(&mut self, row: &Row, ns: f64) {
        let rounding = self.time.step(row) / 2.0;
        self.listed_ns += ns;
        self.rounding_ns += rounding;
        // A script may have rewritten the shares of a CSV.
        if self.header.is_printed()
            && let Ok(pct) = self.cell(row, "time").replace(',', ".").parse::<f64>()
        {
            // In a locale with a decimal comma, nsys prints 48.9 as `48,0`.
            let step_pct = if pct.fract() == 0.0 { 1.0 } else { 0.1 };
            self.implied_ns = self.implied_ns.max(100.0 * (ns - rounding) / (pct.abs() + step_pct));
        }
    }

    /// Returns false for a row of the table that is damaged. Lines that are no rows are passed over.
    pub fn row(&mut self, row: &Row) -> Result<bool> {
        let is_cut_number =
            |cell: &&str| cell.starts_with(|c: char| c.is_ascii_digit()) && cell.ends_with('…');
        let calls = ["instances", "count", "operations"].iter().find_map(|name| self.header.column(name));
        if let Some(cell) =
            [self.time.column, calls].map(|column| row.get(column)).into_iter().find(is_cut_number)
        {
            let message = format!("line {}: nsys has cut the number {cell} to fit its column", row.line);
            return Err(problem(Diagnostic::AmbiguousNumber, message, HINT));
        }
        // A start time for the trace, and a count for a summary.
        let place = match self.report {
            Report::Trace if is_cut_number(&row.get(self.start.column)) => {
                self.starts.lose();
                Some(0.0)
            }
            Report::Trace => self.start.read(row),
            _ => number::count(row.get(calls)).and_then(|count| u32::try_from(count).ok()).map(f64::from),
        };
        let time = self.time.read(row);
        let name = row.get(self.name);
        let (Some(place), Some(time)) = (place, time) else {
            return Ok((place.is_none() && time.is_none()) || total::is_labelled(&row.cells));
        };
        if self.report != Report::Trace && !self.listed.add(&row.cells, name, place as u64, time) {
            return Ok(true);
        }
        if !name.contains(char::is_alphabetic) {
            return Ok(false);
        }
        self.note_time(row, time);
        let category = self.cell(row, "category");
        if category.contains("API") {
            return Ok(true);
        }
        let is_kernel = match self.report {
            Report::Trace => !number::is_absent(self.cell(row, "grdx")),
            Report::GpuSummary => !category.eq_ignore_ascii_case("MEMORY_OPER"),
            Report::KernelSummary => true,
            Report::CopySummary => false,
        };
        let is_sized = !number::is_absent(row.get(self.bytes.column));
        if self.report == Report::Trace && !is_kernel && !is_sized && !name.starts_with('[') {
            return Ok(false);
        }
        match self.report {
            Report::Trace => self.add_work(row, is_kernel, place as Ns, time as Ns)?,
            _ => self.add_total(row, is_kernel, place as u64, time)?,
        }
        Ok(true)
    }

    fn activity(&mut self, row: &Row, is_kernel: bool) -> Result<Activity> {
        let name = row.get(self.name);
        if !is_kernel {
            let bytes = self.bytes.read(row).filter(|bytes| (0.0..limits::COPY_BYTES as f64).contains(bytes));
            let memories = ["srcmemkd", "dstmemkd"].map(|column| self.cell(row, column));
            return Ok(memory_operation(name, memories, bytes.map(|bytes| bytes as u64)));
        }
        let cut = before_ellipsis(name).map(|start| format!("{start}…"));
        self.has_cut_names |= cut.is_some();
        let kernel = self.builder.gpu.kernel(cut.as_deref().unwrap_or(name).as_bytes())?;
        Ok(Activity::Kernel { kernel, shape: self.shape(row) })
    }

    fn add_work(&mut self, row: &Row, is_kernel: bool, start: Ns, duration: Ns) -> Result<()> {
        if !self.builder.gpu.accepts(start, duration) {
            return Ok(());
        }
        let activity = self.activity(row, is_kernel)?;
        let device = self.device(self.cell(row, "device"));
        let stream = self.count(row, "strm").unwrap_or(0);
        let correlation = self.count(row, "corrid").unwrap_or(0);
        let gpu = &mut self.builder.gpu;
        let variant = gpu.variant(activity);
        let lane = gpu.lane(PID, device, stream.into());
        gpu.work(start, duration, variant, lane, correlation);
        self.starts.note(lane, start, self.start.step(row));
        Ok(())
    }

    fn add_total(&mut self, row: &Row, is_kernel: bool, count: u64, ns: f64) -> Result<()> {
        let total_ns = limits::add_total(&mut self.all_ns, count, ns)?;
        if is_kernel && let Some(start) = before_ellipsis(row.get(self.name)) {
            let key = (format!("{start}…"), self.shape(row));
            self.cut_rows.entry(key).or_default().push(CutRow { count, total_ns });
            self.has_cut_names = true;
            return Ok(());
        }
        let activity = self.activity(row, is_kernel)?;
        let total = self.push_total(activity, count, total_ns);
        if !is_kernel {
            self.copies.push((activity, total));
        }
        Ok(())
    }

    fn push_total(&mut self, activity: Activity, count: u64, total_ns: Ns) -> Total {
        let gpu = &mut self.builder.gpu;
        let total = Total { variant: gpu.variant(activity), device: gpu.device(0), count, total_ns };
        gpu.totals.push(total);
        total
    }

    /// Each row of a summary is a kernel of its own. Those that were cut to one name are numbered by their launches,
    /// an order that holds from run to run better than that of their times.
    fn add_cut_rows(&mut self) -> Result<()> {
        for ((name, shape), mut rows) in std::mem::take(&mut self.cut_rows) {
            rows.sort();
            for (at, row) in rows.iter().rev().enumerate() {
                let own =
                    if rows.len() == 1 { name.clone() } else { crate::names::with_number(&name, at + 1) };
                let kernel = self.builder.gpu.kernel(own.as_bytes())?;
                self.push_total(Activity::Kernel { kernel, shape }, row.count, row.total_ns);
            }
        }
        Ok(())
    }

    pub fn take_over_copies(&mut self, other: Self) -> Result<()> {
        for (activity, total) in other.copies {
            limits::add_total(&mut self.all_ns, total.count, total.total_ns as f64)?;
            self.push_total(activity, total.count, total.total_ns);
        }
        Ok(())
    }

    fn warn(&self, warnings: &mut Vec<Warning>) {
        let missing_ns = self.implied_ns - self.listed_ns - self.rounding_ns;
        if missing_ns > 0.0 && !warnings.iter().any(Warning::loses_work) {
            let message = format!(
                "The table is truncated: going by its percentages, rows with at least {} are missing.",
                time(missing_ns as Ns)
            );
            warnings.push(Warning::new(Diagnostic::Truncated, message));
        }
        if self.rounding_ns > ROUNDING_SHARE * self.listed_ns {
            let message = format!(
                "The times are rounded, so their sum may be off by {}. Write the report without --timeunit.",
                time(self.rounding_ns as Ns)
            );
            warnings.push(Warning::new(Diagnostic::RoundedTimes, message));
        }
        if self.has_cut_names {
            let fate = if self.report == Report::Trace { "count as one" } else { "are numbered" };
            let message = format!(
                "nsys has cut long kernel names, and kernels that differ only further on {fate}. `nsys stats -f csv` keeps whole names."
            );
            warnings.push(Warning::new(Diagnostic::CutNames, message));
        }
        if self.starts.are_rounded() {
            let message = "The start times are rounded, as by a spreadsheet, so there are totals but no timeline. \
                           Import the report, or the CSV as nsys writes it.";
            warnings.push(Warning::new(Diagnostic::RoundedStarts, message));
        }
    }

    pub fn finish(mut self, warnings: Vec<Warning>) -> Result<Layer> {
        self.add_cut_rows()?;
        let mut info = LayerInfo { warnings, ..LayerInfo::new(Source::Nsys) };
        self.warn(&mut info.warnings);
        if self.starts.are_rounded() {
            self.builder.gpu.keep_only_totals()?;
        }
        let mut layer = self.builder.finish(info, "this `nsys stats` report", HINT)?;
        if layer.info.coverage.transfers > 0 {
            let message = "`nsys stats` rounds the sizes of copies, and its summaries have none. The SQLite export is exact.";
            layer.info.warnings.push(Warning::new(Diagnostic::RoundedSizes, message));
        }
        Ok(layer)
    }
}
