//! The headers of the tables of ncu and `nsys stats`, known by their column names.

use super::columns::{Columns, spaced};
use super::lines::{DELIMITERS, split};
use crate::import::Writer;

/// As much of a line as it takes to tell a header or a log line. nsys's headers are the longest, at 250 bytes.
pub fn opening(line: &str) -> &str {
    (1021..=1024).find_map(|end| line.get(..end)).unwrap_or(line)
}

#[derive(Clone)]
pub(super) enum Layout {
    Delimited(char),
    Printed(Columns),
}

pub struct Header {
    pub writer: Writer,
    /// As written.
    pub titles: Vec<String>,
    /// In lower case, without spaces, punctuation or a unit in brackets.
    pub names: Vec<String>,
    pub(super) layout: Layout,
}

impl Header {
    pub(super) fn parse(line: &str) -> Option<Self> {
        // A program's last words may lack their newline, and so stand before the header.
        let line =
            memchr::memmem::find(line.as_bytes(), b"\"ID\",\"Process ID\"").map_or(line, |at| &line[at..]);
        let start = opening(line).to_ascii_lowercase();
        let is_likely = ["name", "operation", "range"].iter().any(|word| start.contains(word));
        let mut delimiters =
            DELIMITERS.into_iter().filter(|delimiter| is_likely && line.contains(*delimiter));
        delimiters.find_map(|delimiter| Self::known(split(line, delimiter).0, Layout::Delimited(delimiter)))
    }

    /// The header that `nsys stats` prints above these columns.
    pub(super) fn printed(line: &str, columns: Columns) -> Option<Self> {
        let titles = columns.cells(line).unwrap_or_else(|| spaced(line));
        if titles.len() != columns.spans().len() {
            return None;
        }
        Self::known(titles, Layout::Printed(columns)).filter(|header| header.writer == Writer::Nsys)
    }

    fn known(titles: Vec<String>, layout: Layout) -> Option<Self> {
        let name = |title: &String| {
            let letters = title.chars().take_while(|c| !"([".contains(*c)).filter(|c| c.is_alphanumeric());
            letters.flat_map(char::to_lowercase).collect()
        };
        let names: Vec<String> = titles.iter().map(name).collect();
        let has = |any: &[&str]| names.iter().any(|name| any.contains(&name.as_str()));
        let has_metrics =
            has(&["metricname", "metricvalue"]) || titles.iter().any(|title| title.contains("__"));
        let is_summary =
            has(&["instances", "numcalls", "count", "operations"]) && has(&["totaltime", "total"]);
        let is_trace = has(&["start", "startns"]) && has(&["duration", "durationns"]);
        let has_launches = has(&["kernelname"]) || (has(&["processid"]) && has(&["id"]));
        let writer = if has_launches && has_metrics {
            Writer::Ncu
        } else if has(&["name", "operation", "range"]) && (is_summary || is_trace) {
            Writer::Nsys
        } else {
            return None;
        };
        Some(Self { writer, titles, names, layout })
    }

    pub fn is_printed(&self) -> bool {
        matches!(self.layout, Layout::Printed(_))
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name)
    }
}

/// Whether the start of a text has a known header, or the tools' log lines.
pub fn is_in(head: &[u8]) -> bool {
    let mut lines =
        head.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii_start().starts_with(b"{"));
    lines.any(|line| {
        line.starts_with(b"==PROF==")
            || line.starts_with(b"Processing [")
            || line.trim_ascii().starts_with(b"Metric Name ")
            || line.trim_ascii_end().ends_with(b"' stats report")
            || (line.starts_with(b"\"ID\"") && Header::parse(&String::from_utf8_lossy(line)).is_some())
    })
}
