//! The CSV of rocprofv3, of `rocpd convert`, and of the two rocprofs before them.

use super::counters::Key;
use super::files;
use super::host::Span;
use super::processes::Processes;
use super::recording::Recording;
use super::records::{self, Agent, Allocation, Block, Job};
use super::sheet::{Kind, Row, Sheet, canonical};
use super::summary::Summaries;
use crate::import::table::number::{Convention, Reading};
use crate::import::table::{Lines, total};
use crate::import::{Input, Origin, Trace, truncation};
use crate::limits;
use crate::model::{Diagnostic, Warning};
use crate::units::counted;
use anyhow::{Context, Result};
use std::io::Read;

/// In a row for each dispatch, any other column whose title starts with a capital is a counter.
const NO_COUNTERS: [&str; 22] = [
    "dispatchid",
    "agentid",
    "queueid",
    "queueindex",
    "processid",
    "threadid",
    "correlationid",
    "kernelid",
    "kernelname",
    "gridsize",
    "workgroupsize",
    "ldsblocksize",
    "scratchperworkitem",
    "vgprcount",
    "accumvgprcount",
    "sgpr",
    "wavesize",
    "dispatchns",
    "starttimestamp",
    "endtimestamp",
    "completens",
    "durationns",
];

pub fn is_header(line: &str) -> bool {
    !line.starts_with('{') && Sheet::of(line).is_some()
}

/// `2`, `Agent 2`, `GPU 0` or `CPU 0`.
fn agent(row: &Row, column: &str) -> Option<Agent> {
    match row.text(column).split_once(' ') {
        Some(("GPU", number)) => number.parse().ok().map(Agent::Gpu),
        Some(("CPU", _)) => Some(Agent::Cpu),
        Some(("Agent", number)) => number.parse().ok().map(Agent::Listed),
        _ => row.integer(column).map(Agent::Listed),
    }
}

fn span(row: &Row) -> Result<Option<Span>> {
    let times = row.time("starttimestamp")?.zip(row.time("endtimestamp")?);
    Ok(times.map(|(start, end)| Span {
        tid: row.integer("threadid").unwrap_or(0) as u64,
        start,
        end,
        correlation: row.integer("correlationid").unwrap_or(0) as u32,
    }))
}

/// Some tables give only the product of a size's three sides.
fn sides(row: &Row, whole: &str, each: [&str; 3]) -> [Option<i64>; 3] {
    match row.integer(whole) {
        Some(product) => [Some(product), Some(1), Some(1)],
        None => each.map(|side| row.integer(side)),
    }
}

fn dispatch(row: &Row, recording: &mut Recording) -> Result<Option<Job>> {
    let untimed = Span { tid: 0, start: 0, end: 0, correlation: 0 };
    let span = if row.sheet.column("starttimestamp").is_some() { span(row)? } else { Some(untimed) };
    let (Some(span), Some(agent)) = (span, agent(row, "agentid")) else { return Ok(None) };
    let registers = row.integer("vgprcount");
    let shape = records::shape(
        sides(row, "gridsize", ["gridsizex", "gridsizey", "gridsizez"]),
        sides(row, "workgroupsize", ["workgroupsizex", "workgroupsizey", "workgroupsizez"]),
        registers.map(|plain| plain.saturating_add(row.integer("accumvgprcount").unwrap_or(0))),
        row.integer("ldsblocksize"),
    );
    Ok(Some(Job {
        activity: recording.kernel(row.text("kernelname"), shape)?,
        agent,
        target: None,
        queue: row.integer("queueid"),
        stream: row.integer("streamid"),
        start: span.start,
        end: span.end,
        correlation: span.correlation,
    }))
}

fn copy(row: &Row) -> Result<Option<Job>> {
    let (Some(span), Some(source)) = (span(row)?, agent(row, "sourceagentid")) else { return Ok(None) };
    Ok(Some(Job {
        activity: records::copy(row.text("direction"), row.integer("bytes").or(row.integer("size"))),
        agent: source,
        target: agent(row, "destinationagentid"),
        queue: None,
        stream: row.integer("streamid"),
        start: span.start,
        end: span.end,
        correlation: span.correlation,
    }))
}

fn allocation(row: &Row, pid: u32) -> Result<Option<Allocation>> {
    let address = u64::from_str_radix(row.text("address").trim_start_matches("0x"), 16).ok();
    let (Some(span), Some(address)) = (span(row)?, address) else { return Ok(None) };
    let block = agent(row, "agentid").zip(row.integer("allocationsize"));
    let block = match block {
        _ if row.text("operation").ends_with("FREE") => None,
        Some((agent, bytes)) => Some(Block { agent, bytes: bytes as u64 }),
        None => return Ok(None),
    };
    Ok(Some(Allocation { span: Span { tid: pid.into(), ..span }, address, block }))
}

/// One table while it is read.
struct Table {
    sheet: Sheet,
    /// The columns that are counters.
    counters: Vec<usize>,
    /// Whether its rows name their process, and not only its UUID or nothing, as rocprofv3's do.
    is_by_pid: bool,
}

impl Table {
    fn new(sheet: Sheet) -> Self {
        let is_by_pid = sheet.kind == Kind::Kernels && sheet.column("gridsize").is_some();
        let is_counter = |at: &usize| {
            let title = &sheet.titles[*at];
            is_by_pid
                && title.starts_with(char::is_uppercase)
                && !NO_COUNTERS.contains(&canonical(title).as_str())
        };
        Self { counters: (0..sheet.titles.len()).filter(is_counter).collect(), is_by_pid, sheet }
    }

    /// Whether a line that cannot be read was meant as a row. Otherwise it is some other output.
    fn is_damaged(&self, cells: &[String]) -> bool {
        let has_number = cells.iter().any(|cell| cell.parse::<u64>().is_ok());
        let is_marked = ["KERNEL_DISPATCH", "MEMORY_COPY"].iter().any(|kind| cells[0] == *kind);
        is_marked || (has_number && 2 * cells.len() >= self.sheet.titles.len() && !total::is_labelled(cells))
    }
}

/// Rows that could not be read.
#[derive(Default)]
struct Damage {
    of_work: u64,
    of_others: u64,
    /// The kind of the last row, if that is one of them.
    at_end: Option<Kind>,
}

impl Damage {
    fn count(&mut self, kind: Kind) -> &mut u64 {
        match kind {
            Kind::Kernels | Kind::Counters | Kind::Copies | Kind::Stats => &mut self.of_work,
            Kind::Calls | Kind::Allocations | Kind::Agents => &mut self.of_others,
        }
    }
}

struct Reader {
    processes: Processes<String>,
    convention: Convention,
    damage: Damage,
    summaries: Summaries,
    rows: i64,
}

impl Reader {
    /// rocprof writes six decimals or more, so a number like `10.625` has been through a spreadsheet.
    fn counter_value(convention: &mut Convention, cell: &str, delimiter: char) -> Option<f64> {
        match convention.read(cell)? {
            Reading::Sure(value) => Some(value),
            Reading::Either { whole, mark } => {
                let decimal_mark = if delimiter == ';' { ',' } else { '.' };
                let groups = convention.groups(mark).unwrap_or(mark != decimal_mark);
                Some(if groups { whole } else { whole / 1000.0 })
            }
        }
    }

    /// Returns whether the row could be read.
    fn add(&mut self, table: &Table, row: &Row) -> Result<bool> {
        self.rows += 1;
        let process = row.text(if table.is_by_pid { "processid" } else { "guid" });
        let recording = self.processes.get(process.to_owned())?;
        if let Some(pid) = row.integer("processid") {
            recording.pid = pid as u32;
        }
        let mut value = |cell| Self::counter_value(&mut self.convention, cell, table.sheet.delimiter);
        match table.sheet.kind {
            Kind::Kernels => {
                let Some(job) = dispatch(row, recording)? else { return Ok(false) };
                let key = Key { dispatch: self.rows, start: job.start };
                let mut is_counted = false;
                for at in &table.counters {
                    if let Some(value) = value(&row.cells[*at]) {
                        recording.counters.add(key, job, &table.sheet.titles[*at], value)?;
                        is_counted = true;
                    }
                }
                if !is_counted || table.sheet.column("starttimestamp").is_some() {
                    recording.jobs.push(job);
                }
            }
            Kind::Counters => {
                let Some(value) = value(row.text("countervalue")) else { return Ok(false) };
                let Some(id) = row.integer("dispatchid") else { return Ok(false) };
                let Some(job) = dispatch(row, recording)? else { return Ok(false) };
                let key = Key { dispatch: id, start: job.start };
                recording.counters.add(key, job, row.text("countername"), value)?;
            }
            Kind::Copies => {
                let Some(job) = copy(row)? else { return Ok(false) };
                recording.jobs.push(job);
            }
            Kind::Calls => {
                let Some(span) = span(row)? else { return Ok(false) };
                recording.add_host(row.text("domain"), row.text("function"), span)?;
            }
            Kind::Allocations => {
                let Some(allocation) = allocation(row, recording.pid)? else { return Ok(false) };
                recording.allocations.push(allocation);
            }
            Kind::Agents => {
                let Some(id) = row.integer("logicalnodeid").or(row.integer("nodeid")) else {
                    return Ok(false);
                };
                let property = |name: &str| Some(row.text(&canonical(name)).to_owned());
                let device =
                    (row.text("agenttype") == "GPU").then(|| records::gpu(recording.gpus(), property));
                recording.add_agent(id, device);
            }
            Kind::Stats => return self.summaries.add(row, recording),
        }
        Ok(true)
    }

    fn read(&mut self, source: impl Read) -> Result<()> {
        let mut lines = Lines::new(source);
        let mut table: Option<Table> = None;
        while let Some(line) = lines.read()? {
            let mut is_damaged = false;
            if let Some(table) = &table {
                let cells = match table.sheet.row(&line) {
                    Ok(row) if self.add(table, &row)? => {
                        self.damage.at_end = None;
                        continue;
                    }
                    Ok(row) => row.cells,
                    Err(cells) => cells,
                };
                // A row that is cut inside its first name has no other cell.
                is_damaged = table.is_damaged(&cells) || (line.starts_with('"') && !lines.is_ended);
            }
            if let Some(sheet) = Sheet::of(&line) {
                if sheet.titles.len() >= limits::COLUMNS {
                    return Err(limits::exceeded("the number of columns", limits::COLUMNS));
                }
                table = Some(Table::new(sheet));
                self.summaries.begin_table();
            } else if let Some(table) = &table
                && is_damaged
            {
                *self.damage.count(table.sheet.kind) += 1;
                self.damage.at_end = Some(table.sheet.kind);
            }
        }
        // A damaged row at the very end is the cut itself.
        let last = self.damage.at_end.take();
        if let Some(kind) = last {
            *self.damage.count(kind) -= 1;
        }
        if last.is_some() || lines.cut {
            self.processes.warnings.push(truncation("rows"));
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Trace> {
        for (code, count) in [
            (Diagnostic::LostGpuEvents, self.damage.of_work),
            (Diagnostic::DamagedEvents, self.damage.of_others),
        ] {
            if count > 0 {
                let message = format!("{} dropped as too damaged to read.", counted(count, "row"));
                self.processes.warnings.push(Warning::new(code, message));
            }
        }
        self.processes.finish("this table of rocprof's")
    }
}

/// Reads `source`, and those files of its run that lie beside it.
pub fn read(source: impl Read, origin: Origin) -> Result<Trace> {
    let mut reader = Reader {
        processes: Processes::new(),
        convention: Convention::default(),
        damage: Damage::default(),
        summaries: Summaries::default(),
        rows: 0,
    };
    if !files::is_of_host(origin.path) {
        reader.read(source)?;
    }
    let siblings = files::read_with(origin.path);
    for path in &siblings {
        let sibling = Origin { path, ..origin };
        let read = sibling.open().and_then(Input::into_text).and_then(|input| reader.read(input));
        read.with_context(|| format!("in {}, which belongs to it", sibling.shown().display()))?;
    }
    if !siblings.is_empty() {
        reader.processes.forget_other_runs();
    }
    reader.finish()
}
