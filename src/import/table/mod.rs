//! Tables, as CSV or in printed columns, among other text: a tool's log lines, the program's output, a spreadsheet's title.
//! A table starts at a header that is known by its column names, and its reader tells its rows from the rest.

pub mod columns;
mod header;
mod lines;
pub mod number;
pub mod total;

pub use header::{Header, is_in, opening};
pub use lines::{DELIMITERS, Lines, split};

use super::{Writer, truncation};
use crate::limits;
use crate::model::{Diagnostic, Warning};
use crate::units::counted;
use anyhow::Result;
use columns::{Columns, spaced};
use header::Layout;
use rustc_hash::FxHashMap;
use std::io::{Cursor, Read};

/// Every known table has at least this many columns. A line with fewer is no row of one, damaged or not.
const FEWEST_COLUMNS: usize = 3;
/// A quoted cell that runs over more lines than this is a stray quote.
const MOST_LINES_IN_A_CELL: usize = 50;

/// Another process's output can come between a printed header and its rule, and so can doubled line ends.
const MOST_LINES_TO_A_RULE: usize = 3;

pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    /// Empty where the table or the row lacks the column.
    pub fn get(&self, column: Option<usize>) -> &str {
        column.and_then(|at| self.cells.get(at)).map_or("", String::as_str)
    }
}

pub enum Item {
    Header(Header),
    /// A line under a header with enough cells to be a row.
    Row(Row),
    Other(String),
}

/// The rows of one tool's tables that could not be read.
struct Damage {
    rows: u64,
    first_line: u64,
}

pub struct Tables<R> {
    lines: Lines<R>,
    /// Lines that were read ahead, the next one last.
    ahead: Vec<(u64, String)>,
    layout: Option<Layout>,
    /// Of the line last given out.
    line_number: u64,
    /// Whether that line was a printed header or row.
    is_in_body: bool,
    /// Of the last header.
    writer: Option<Writer>,
    damage: FxHashMap<Option<Writer>, Damage>,
    /// Whether nothing has followed the last damaged row.
    ends_damaged: bool,
}

impl<R: Read> Tables<R> {
    pub fn new(source: R) -> Self {
        Self {
            lines: Lines::new(source),
            ahead: Vec::new(),
            layout: None,
            line_number: 0,
            is_in_body: false,
            writer: None,
            damage: FxHashMap::default(),
            ends_damaged: false,
        }
    }

    fn line(&mut self) -> Result<Option<(u64, String)>> {
        match self.ahead.pop() {
            Some(line) => Ok(Some(line)),
            None => Ok(self.lines.read()?.map(|text| (self.lines.number, text))),
        }
    }

    /// The cells of a row whose quoted cell goes on in the next lines, if it is closed there.
    fn continued(&mut self, start: &str, delimiter: char) -> Result<Option<Vec<String>>> {
        let mut text = start.to_owned();
        let mut taken = Vec::new();
        while taken.len() < MOST_LINES_IN_A_CELL && text.len() < limits::NAME_BYTES {
            let Some((number, line)) = self.line()? else { break };
            let after_quote = line.replace("\"\"", "").split_once('"').map(|(_, after)| after.chars().next());
            text.push('\n');
            text.push_str(&line);
            taken.push((number, line));
            match after_quote {
                None => continue,
                Some(next) if next.is_none_or(|next| next == delimiter) => {
                    if let (cells, false) = split(&text, delimiter) {
                        return Ok(Some(cells));
                    }
                }
                Some(_) => break,
            }
        }
        self.ahead.extend(taken.into_iter().rev());
        Ok(None)
    }

    fn header(&mut self, line: &str) -> Result<Option<Header>> {
        match Header::parse(line) {
            None => self.printed_header(line),
            delimited => Ok(delimited),
        }
    }

    /// The header in `line`, if a rule follows it. The rule is then passed.
    fn printed_header(&mut self, line: &str) -> Result<Option<Header>> {
        if !["Total Time", "Duration"].iter().any(|title| opening(line).contains(title)) {
            return Ok(None);
        }
        let mut taken = Vec::new();
        let mut header = None;
        while taken.len() < MOST_LINES_TO_A_RULE
            && let Some((number, next)) = self.line()?
        {
            if let Some(columns) = Columns::of_rule(&next) {
                header = Header::printed(line, columns);
                if header.is_none() {
                    taken.push((number, next));
                }
                break;
            }
            taken.push((number, next));
        }
        self.ahead.extend(taken.into_iter().rev());
        Ok(header)
    }

    /// A printed table lasts until the next rule, whatever is printed between its rows.
    fn printed_row(&mut self, line: u64, text: String) -> Item {
        let was_in_body = std::mem::take(&mut self.is_in_body);
        let Some(Layout::Printed(columns)) = &self.layout else { return Item::Other(text) };
        if Columns::of_rule(&text).is_some() {
            self.layout = None;
            return Item::Other(text);
        }
        let width = columns.spans().len();
        let cells = columns.cells(&text).or_else(|| Some(spaced(&text)).filter(|cells| cells.len() == width));
        let is_number = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
        match cells {
            Some(cells) if cells.iter().filter(|cell| !cell.is_empty()).count() >= FEWEST_COLUMNS => {
                self.is_in_body = true;
                return Item::Row(Row { line, cells });
            }
            None if was_in_body && text.split_ascii_whitespace().filter(is_number).count() > width / 2 => {
                self.is_in_body = true;
                self.drop_row(line);
            }
            _ => {}
        }
        Item::Other(text)
    }

    pub fn read(&mut self) -> Result<Option<Item>> {
        let Some((line, text)) = self.line()? else { return Ok(None) };
        self.line_number = line;
        self.ends_damaged &= text.is_empty();
        let starts_with_number = text.trim_start_matches('"').starts_with(|c: char| c.is_ascii_digit());
        let is_csv_row = starts_with_number && matches!(self.layout, Some(Layout::Delimited(_)));
        let header = if is_csv_row { None } else { self.header(&text)? };
        if let Some(header) = header {
            if header.names.len() >= limits::COLUMNS {
                return Err(limits::exceeded("the number of columns", limits::COLUMNS));
            }
            self.layout = Some(header.layout.clone());
            self.writer = Some(header.writer);
            self.is_in_body = header.is_printed();
            return Ok(Some(Item::Header(header)));
        }
        let Some(Layout::Delimited(delimiter)) = self.layout else {
            return Ok(Some(self.printed_row(line, text)));
        };
        let cells = match split(&text, delimiter) {
            (cells, _) if cells.len() < FEWEST_COLUMNS || cells.iter().all(String::is_empty) => None,
            // One of Nsight Compute's log lines, with delimiters in it.
            (cells, false) if cells[0].starts_with("==") => return Ok(Some(Item::Other(cells.join(", ")))),
            (cells, false) => Some(cells),
            (_, true) if starts_with_number => self.continued(&text, delimiter)?.or_else(|| {
                self.drop_row(line);
                None
            }),
            (_, true) => None,
        };
        Ok(Some(cells.map_or(Item::Other(text), |cells| Item::Row(Row { line, cells }))))
    }

    /// The text from `last`, the line last given out, on: for a reader with tables of its own.
    pub fn into_rest(self, last: String) -> impl Read {
        let ahead = self.ahead.into_iter().rev().map(|(_, line)| line);
        let lines: String = std::iter::once(last).chain(ahead).map(|line| line + "\n").collect();
        Cursor::new(lines).chain(self.lines.into_rest())
    }

    /// Whose table the last row is of.
    pub fn writer(&self) -> Option<Writer> {
        self.writer
    }

    pub fn line_number(&self) -> u64 {
        self.line_number
    }

    /// Whether an archive ended in the middle of the text.
    pub fn is_cut(&self) -> bool {
        self.lines.cut
    }

    /// Counts a row that is of the table, but cannot be read.
    pub fn drop_row(&mut self, line: u64) {
        self.damage.entry(self.writer).or_insert(Damage { rows: 0, first_line: line }).rows += 1;
        self.ends_damaged = true;
    }

    /// Those about the tables of `writer`.
    pub fn warnings(&self, writer: Writer) -> Vec<Warning> {
        let is_last = self.writer == Some(writer);
        let mut warnings = Vec::new();
        // One damaged row at the very end is the cut itself.
        if let Some(Damage { rows, first_line }) = self.damage.get(&Some(writer))
            && *rows > u64::from(is_last && self.ends_damaged)
        {
            let rows = counted(*rows, "row");
            let message = format!("{rows} dropped as too damaged to read, the first in line {first_line}.");
            warnings.push(Warning::new(Diagnostic::LostGpuEvents, message));
        }
        if is_last && (self.ends_damaged || self.lines.cut) {
            warnings.push(truncation("rows"));
        }
        warnings
    }
}
