//! The lines of a text and the cells of a line. A CSV parser would let one stray quote in a
//! program's output swallow the table after it, so each line stands for itself here.

use crate::limits;
use anyhow::Result;
use std::io::{BufRead, BufReader, ErrorKind, Read};

pub const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// Starts a terminal's codes for colour and the like.
const ESCAPE: char = '\x1b';

pub struct Lines<R> {
    source: BufReader<R>,
    after_return: bool,
    /// Of the line last read, counted from 1.
    pub number: u64,
    /// Whether the line last read had a line end.
    pub is_ended: bool,
    /// Whether an archive ended in the middle of its content.
    pub cut: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(source: R) -> Self {
        Self {
            source: BufReader::with_capacity(64 << 10, source),
            after_return: false,
            number: 0,
            is_ended: false,
            cut: false,
        }
    }

    /// A line ends with LF, CRLF or CR.
    pub fn read(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        while !self.cut {
            let buffer = match self.source.fill_buf() {
                Ok([]) => break,
                Ok(buffer) => buffer,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.cut = true;
                    return Ok(None);
                }
                Err(error) => return Err(error.into()),
            };
            let skip = usize::from(std::mem::take(&mut self.after_return) && buffer[0] == b'\n');
            let end = memchr::memchr2(b'\n', b'\r', &buffer[skip..]).map(|end| end + skip);
            line.extend_from_slice(&buffer[skip..end.unwrap_or(buffer.len())]);
            self.after_return = end.is_some_and(|end| buffer[end] == b'\r');
            let used = end.map_or(buffer.len(), |end| end + 1);
            self.source.consume(used);
            if line.len() > limits::EVENT_BYTES {
                let what = format!("the length of line {}", self.number + 1);
                return Err(limits::too_large(&what, limits::EVENT_BYTES));
            }
            self.is_ended = end.is_some();
            if self.is_ended {
                return Ok(Some(self.counted(line)));
            }
        }
        Ok((!line.is_empty()).then(|| self.counted(line)))
    }

    /// What has not been read.
    pub fn into_rest(self) -> impl Read {
        self.source
    }

    fn counted(&mut self, line: Vec<u8>) -> String {
        self.number += 1;
        let text = String::from_utf8(line)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        // Text that was copied from a web page is aligned with no-break spaces.
        let text = if text.contains('\u{a0}') { text.replace('\u{a0}', " ") } else { text };
        if text.contains(ESCAPE) { anstream::adapter::strip_str(&text).to_string() } else { text }
    }
}

/// The trimmed cells of a line, and whether its last cell's quote is still open.
pub fn split(line: &str, delimiter: char) -> (Vec<String>, bool) {
    let mut cells = Vec::new();
    let mut rest = line;
    while cells.len() < limits::COLUMNS {
        let mut cell = String::new();
        if let Some(quoted) = rest.trim_start_matches(' ').strip_prefix('"') {
            rest = quoted;
            loop {
                let Some((text, after)) = rest.split_once('"') else {
                    cells.push(cell + rest);
                    return (cells, true);
                };
                cell.push_str(text);
                rest = after;
                let Some(after_escape) = after.strip_prefix('"') else { break };
                cell.push('"');
                rest = after_escape;
            }
        }
        let end = rest.split_once(delimiter);
        cell.push_str(end.map_or(rest, |end| end.0));
        cells.push(if cell.trim().len() == cell.len() { cell } else { cell.trim().to_owned() });
        let Some((_, after)) = end else { break };
        rest = after;
    }
    (cells, false)
}
