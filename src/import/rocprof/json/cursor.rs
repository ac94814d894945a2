//! Steps through JSON that is too large to hold. Only the values that are asked for are parsed, one at a time.

use crate::limits;
use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use std::io::{self, BufRead, BufReader, Read};

pub struct Cursor<R> {
    source: BufReader<R>,
    value: Vec<u8>,
}

/// Where a value's text has got to.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    /// How much of `text` is left of the value, if it ends there.
    fn end_in(&mut self, text: &[u8]) -> Option<usize> {
        for (at, byte) in text.iter().enumerate() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.is_escaped = *byte == b'\\',
                b',' | b':' | b'}' | b']' if self.depth == 0 => return Some(at),
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth == 1 => return Some(at + 1),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}

impl<R: Read> Cursor<R> {
    pub fn new(source: R) -> Self {
        Self { source: BufReader::with_capacity(256 << 10, source), value: Vec::new() }
    }

    fn ahead(source: &mut BufReader<R>) -> Result<&[u8]> {
        match source.fill_buf()? {
            [] => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
            text => Ok(text),
        }
    }

    /// Passes white space, and then `mark` if that comes next.
    fn take(&mut self, mark: u8) -> Result<bool> {
        loop {
            let text = Self::ahead(&mut self.source)?;
            let blank = text.len() - text.trim_ascii_start().len();
            let is_there = text.get(blank).map(|next| *next == mark);
            self.source.consume(blank + usize::from(is_there == Some(true)));
            if let Some(is_there) = is_there {
                return Ok(is_there);
            }
        }
    }

    fn expect(&mut self, mark: u8) -> Result<()> {
        if !self.take(mark)? {
            bail!("its JSON lacks a `{}`", char::from(mark));
        }
        Ok(())
    }

    fn pass_value(&mut self, keep: bool) -> Result<()> {
        self.value.clear();
        let mut nesting = Nesting::default();
        loop {
            let text = Self::ahead(&mut self.source)?;
            let end = nesting.end_in(text);
            let used = end.unwrap_or(text.len());
            if keep {
                self.value.extend_from_slice(&text[..used]);
            }
            self.source.consume(used);
            if self.value.len() > limits::ROCPROF_RECORD_BYTES {
                return Err(limits::too_large("the size of one record", limits::ROCPROF_RECORD_BYTES));
            }
            if end.is_some() {
                return Ok(());
            }
        }
    }

    pub fn skip(&mut self) -> Result<()> {
        self.pass_value(false)
    }

    /// The next value, or `None` if it is no `T`.
    pub fn value<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        self.pass_value(true)?;
        let repaired = |_| serde_json::from_str(&String::from_utf8_lossy(&self.value));
        Ok(serde_json::from_slice(&self.value).or_else(repaired).ok())
    }

    /// Calls `visit` before each item of a list, which must then read or skip it.
    pub fn items(&mut self, visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.between(*b"[]", visit)
    }

    /// The same for the values of an object.
    pub fn fields(&mut self, mut visit: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        self.between(*b"{}", |cursor| {
            let Some(key) = cursor.value::<String>()? else { bail!("its JSON lacks a key") };
            cursor.expect(b':')?;
            visit(cursor, &key)
        })
    }

    fn between(
        &mut self,
        [open, close]: [u8; 2],
        mut visit: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        if self.take(close)? {
            return Ok(());
        }
        loop {
            visit(self)?;
            if !self.take(b',')? {
                return self.expect(close);
            }
        }
    }
}
