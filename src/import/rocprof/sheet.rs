//! The tables that the three generations of rocprof write, each known by its header, and the cells of their rows.

use crate::error::problem;
use crate::import::table::{DELIMITERS, number, split};
use crate::model::{Diagnostic, Ns};
use anyhow::Result;
use rustc_hash::FxHashMap;

/// Every known header has one of these in it, whatever its case. A search for them spares most lines the rest.
const HEADER_WORDS: [&str; 5] = ["timestamp", "duration", "gpu", "counter", "agent"];
/// With fewer, a time such as `1.55015E+15` is off by more than a kernel takes.
const EXACT_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A row for each dispatch. Before rocprofv3, its counters are further columns.
    Kernels,
    /// A row for each counter of each dispatch.
    Counters,
    Copies,
    /// Calls or ranges.
    Calls,
    Allocations,
    Agents,
    /// A row for each name.
    Stats,
}

pub struct Sheet {
    pub kind: Kind,
    pub titles: Vec<String>,
    pub delimiter: char,
    columns: FxHashMap<String, usize>,
}

/// A title in lower case and without punctuation, under the name that rocprofv3 gives it.
pub fn canonical(title: &str) -> String {
    let name: String = title.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase();
    let today = match name.as_str() {
        "index" => "dispatchid",
        "gpuid" => "agentid",
        "pid" => "processid",
        "tid" => "threadid",
        "grd" => "gridsize",
        "wgr" => "workgroupsize",
        "lds" | "ldsperworkgroup" | "groupsegmentsize" => "ldsblocksize",
        "vgpr" | "archvgpr" => "vgprcount",
        "accumvgpr" => "accumvgprcount",
        "beginns" => "starttimestamp",
        "endns" => "endtimestamp",
        "durationnsec" => "totaldurationns",
        _ => return name,
    };
    today.to_owned()
}

impl Sheet {
    pub fn of(line: &str) -> Option<Self> {
        let lower = line.to_ascii_lowercase();
        if !HEADER_WORDS.iter().any(|word| lower.contains(word)) {
            return None;
        }
        DELIMITERS.into_iter().filter(|delimiter| line.contains(*delimiter)).find_map(|delimiter| {
            let (mut titles, _) = split(line, delimiter);
            titles.truncate(titles.iter().rposition(|title| !title.is_empty())? + 1);
            let columns: FxHashMap<String, usize> =
                titles.iter().enumerate().rev().map(|(at, title)| (canonical(title), at)).collect();
            let has = |names: &[&str]| names.iter().all(|name| columns.contains_key(*name));
            let is_timed = has(&["starttimestamp", "endtimestamp"]);
            let is_dispatch = has(&["kernelname", "agentid"]) && (has(&["gridsize"]) || has(&["queueid"]));
            let kind = match () {
                _ if has(&["nodeid", "agenttype", "simdcount"]) => Kind::Agents,
                _ if has(&["kernelname", "dispatchid", "countername", "countervalue"]) => Kind::Counters,
                _ if is_dispatch || (is_timed && has(&["kernelname", "agentid"])) => Kind::Kernels,
                _ if is_timed && has(&["direction", "sourceagentid"]) => Kind::Copies,
                _ if is_timed && has(&["domain", "function", "correlationid"]) => Kind::Calls,
                _ if is_timed && has(&["operation", "allocationsize", "address"]) => Kind::Allocations,
                _ if has(&["name", "calls", "totaldurationns"]) => Kind::Stats,
                _ => return None,
            };
            Some(Self { kind, titles, delimiter, columns })
        })
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.get(name).copied()
    }

    /// rocprof escapes nothing, so a name with quotes in it is what is left between the other cells.
    fn around_name(&self, line: &str) -> Option<Vec<String>> {
        let at = ["kernelname", "function", "name"].iter().find_map(|name| self.column(name))?;
        let mut before: Vec<&str> = line.splitn(at + 1, self.delimiter).collect();
        let mut after: Vec<&str> = before.pop()?.rsplitn(self.titles.len() - at, self.delimiter).collect();
        let name = after.pop()?.strip_prefix('"')?.strip_suffix('"')?;
        let plain = |cell: &str| cell.trim_matches(['"', ' ']).to_owned();
        let cells = before.into_iter().map(plain).chain([name.to_owned()]);
        Some(cells.chain(after.into_iter().rev().map(plain)).collect())
    }

    /// The line as a row, or else the cells that it has.
    pub fn row(&self, line: &str) -> Result<Row<'_>, Vec<String>> {
        let (mut cells, is_open) = split(line, self.delimiter);
        while cells.len() > self.titles.len() && cells.last().is_some_and(String::is_empty) {
            cells.pop();
        }
        if cells.len() == self.titles.len() && !is_open {
            return Ok(Row { sheet: self, cells });
        }
        match self.around_name(line) {
            Some(repaired) if repaired.len() == self.titles.len() => Ok(Row { sheet: self, cells: repaired }),
            _ => Err(cells),
        }
    }
}

pub struct Row<'a> {
    pub sheet: &'a Sheet,
    pub cells: Vec<String>,
}

impl Row<'_> {
    /// Empty where the table lacks the column.
    pub fn text(&self, name: &str) -> &str {
        self.sheet.column(name).map_or("", |at| &self.cells[at])
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        number::count(self.text(name)).map(|number| number as i64)
    }

    /// These count from the machine's start, and have more digits than a float or a spreadsheet keeps.
    pub fn time(&self, name: &str) -> Result<Option<Ns>> {
        let cell = self.text(name);
        if let Ok(ns) = cell.parse() {
            return Ok(Some(ns));
        }
        // rocprof-compute writes the mean over its passes.
        if let Some((whole, fraction)) = cell.split_once('.')
            && let (Ok(ns), Ok(_)) = (whole.parse::<Ns>(), fraction.parse::<u64>())
            && whole.len() > 3
        {
            return Ok(Some(ns.saturating_add(Ns::from(fraction >= "5"))));
        }
        let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
        let Some(nearly) = self.integer(name) else { return Ok(None) };
        if cell.split_once(['e', 'E']).is_some_and(|(mantissa, _)| digits(mantissa).len() < EXACT_DIGITS) {
            return Err(problem(
                Diagnostic::AmbiguousNumber,
                format!("a spreadsheet has rounded the times, such as {cell}, so the durations are lost"),
                "Import the file as rocprof wrote it.",
            ));
        }
        // Where only its thousands are grouped, the digits are the exact number.
        let exact = digits(cell).parse::<Ns>().ok().filter(|exact| *exact as f64 == nearly as f64);
        Ok(exact.or(Some(nearly)))
    }
}
