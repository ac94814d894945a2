//! Scans one event. Bare words, missing values, control bytes and bad UTF-8 are always accepted;
//! quotes inside strings and commas in bare arguments only in repair mode, which is slower and is tried when the
//! plain scan fails.

use super::event::Event;
use crate::limits;
use memchr::{memchr, memchr2};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// The text ends inside the event.
    Incomplete,
    Damaged,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Plain,
    Repair,
}

/// The keys of an event itself, as opposed to those of its arguments.
pub const EVENT_KEYS: [&[u8]; 8] = [b"ph", b"cat", b"name", b"pid", b"tid", b"ts", b"dur", b"args"];

/// How far the end of JSON inside a string is looked for, so that braces that never close cost little.
const INNER_JSON_BYTES: usize = 4096;

/// A 1 in each byte.
const ONES: u64 = u64::from_ne_bytes([1; 8]);

const ENDS_BARE_VALUE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = matches!(byte as u8, b',' | b'}' | b']' | b'"' | b'{' | b'\n');
        byte += 1;
    }
    table
};

struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    mode: Mode,
}

/// Scans the event that `text` starts with, and returns its length.
pub fn scan<'a>(text: &'a [u8], mode: Mode, event: &mut Event<'a>) -> Result<usize, Stop> {
    let mut scanner = Scanner { text, at: 0, mode };
    scanner.members(|scanner, key| {
        if key == b"args" && scanner.peek()? == b'{' {
            return scanner.members(|scanner, key| {
                event.args.set(key, if mode == Mode::Plain { scanner.value(1) } else { scanner.argument() }?);
                Ok(())
            });
        }
        event.set(key, scanner.value(0)?);
        Ok(())
    })?;
    Ok(scanner.at)
}

/// The key that `text` starts with, in the form `"key":`.
pub fn leading_key(text: &[u8]) -> Option<&[u8]> {
    let rest = text.trim_ascii_start().strip_prefix(b"\"")?;
    let end = memchr(b'"', &rest[..rest.len().min(64)])?;
    rest[end + 1..].trim_ascii_start().starts_with(b":").then_some(&rest[..end])
}

/// Whether `rest` could follow a value at this depth.
fn ends_value(rest: &[u8], depth: usize) -> bool {
    match (rest.trim_ascii_start().split_first(), depth) {
        (Some((b',', rest)), 0) => leading_key(rest).is_some_and(|key| EVENT_KEYS.contains(&key)),
        (Some((b',', rest)), 1) => leading_key(rest).is_some(),
        (Some((b'}', rest)), 0) => matches!(rest.trim_ascii_start().first(), None | Some(b',' | b']')),
        (Some((b'}', rest)), 1) => matches!(rest.trim_ascii_start().first(), Some(b',' | b'}')),
        (Some((b',' | b']' | b'}', _)), 2..) => true,
        _ => false,
    }
}

/// The offsets of the bytes of `text` that no brace is open before.
fn outside_braces(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut open = 0_usize;
    (0..text.len()).filter(move |at| {
        let is_outside = open == 0;
        open = (open + usize::from(text[*at] == b'{')).saturating_sub(usize::from(text[*at] == b'}'));
        is_outside
    })
}

impl<'a> Scanner<'a> {
    /// Moves to the next byte that is not white space, and returns it.
    #[inline(always)]
    fn peek(&mut self) -> Result<u8, Stop> {
        while let Some(&byte) = self.text.get(self.at) {
            if byte > b' ' {
                return Ok(byte);
            }
            self.at += 1;
        }
        Err(Stop::Incomplete)
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<(), Stop> {
        if self.peek()? != byte {
            return Err(Stop::Damaged);
        }
        self.at += 1;
        Ok(())
    }

    /// Passes Kineto's usual separator in one step.
    #[inline(always)]
    fn skip(&mut self, separator: &[u8; 2]) -> bool {
        let is_next = self.text.get(self.at..self.at + 2) == Some(separator);
        self.at += 2 * usize::from(is_next);
        is_next
    }

    #[inline(always)]
    fn members(
        &mut self,
        mut member: impl FnMut(&mut Self, &'a [u8]) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.expect(b'{')?;
        while self.peek()? != b'}' {
            self.expect(b'"')?;
            let key = self.string()?;
            if !self.skip(b": ") {
                self.expect(b':')?;
            }
            member(self, key)?;
            if !self.skip(b", ") && self.peek()? != b'}' {
                self.expect(b',')?;
            }
        }
        self.at += 1;
        Ok(())
    }

    /// The offset of the next quote or backslash. Most strings are so short that looking at eight
    /// bytes at a time beats a call to `memchr2`.
    #[inline(always)]
    fn next_special(&self, mut from: usize) -> Result<usize, Stop> {
        let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
        for _ in 0..3 {
            let Some(word) = self.word_at(from) else { break };
            let found =
                zero_bytes(word ^ (ONES * u64::from(b'"'))) | zero_bytes(word ^ (ONES * u64::from(b'\\')));
            if found != 0 {
                return Ok(from + found.trailing_zeros() as usize / 8);
            }
            from += 8;
        }
        self.text
            .get(from..)
            .and_then(|rest| memchr2(b'"', b'\\', rest))
            .map(|at| from + at)
            .ok_or(Stop::Incomplete)
    }

    /// Passes what lies between `.` and `9`, eight bytes at a time. Most of a trace's values are numbers.
    #[inline(always)]
    fn pass_digits(&mut self) {
        while let Some(word) = self.word_at(self.at) {
            let is_below = word.wrapping_sub(ONES * u64::from(b'.'));
            let is_above = word.wrapping_add(ONES * u64::from(0x7f - b'9'));
            let others = (is_below | is_above | word) & (ONES << 7);
            self.at += others.trailing_zeros() as usize / 8;
            if others != 0 {
                return;
            }
        }
    }

    #[inline(always)]
    fn word_at(&self, at: usize) -> Option<u64> {
        Some(u64::from_le_bytes(*self.text.get(at..)?.first_chunk()?))
    }

    /// The rest of a string whose opening quote has been passed.
    #[inline(always)]
    fn string(&mut self) -> Result<&'a [u8], Stop> {
        let mut end = self.next_special(self.at)?;
        while self.text[end] == b'\\' {
            end = self.next_special(end + 2)?;
        }
        let content = &self.text[self.at..end];
        self.at = end + 1;
        Ok(content)
    }

    /// The rest of a string that was written without escapes: it ends at the first quote that what
    /// follows could come after. JSON inside it has such quotes too, but within its braces.
    #[cold]
    fn raw_string(&mut self, depth: usize) -> Result<&'a [u8], Stop> {
        let rest = &self.text[self.at..];
        let is_end = |at: &usize| rest[*at] == b'"' && ends_value(&rest[at + 1..], depth);
        let mut end = memchr::memchr_iter(b'"', rest).find(is_end).ok_or(Stop::Incomplete)?;
        if memchr::memmem::find(&rest[..end], b"{\"").is_some() {
            let near = &rest[..rest.len().min(end + INNER_JSON_BYTES)];
            end = outside_braces(near).find(is_end).unwrap_or(end);
        }
        self.at += end + 1;
        Ok(&rest[..end])
    }

    /// An argument's value in repair mode. What is no value, such as Python's `(1, 2)`, reaches to the next argument.
    #[cold]
    fn argument(&mut self) -> Result<&'a [u8], Stop> {
        let start = self.peek().map(|_| self.at)?;
        let value = self.value(1);
        if self.text[start] == b'"' || (value.is_ok() && ends_value(&self.text[self.at..], 1)) {
            return value;
        }
        let rest = &self.text[start..];
        let is_end = |at: &usize| b",}".contains(&rest[*at]) && ends_value(&rest[*at..], 1);
        let Some(end) = outside_braces(rest).find(is_end) else { return Err(Stop::Damaged) };
        self.at = start + end;
        Ok(&rest[..end])
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<&'a [u8], Stop> {
        let first = self.peek()?;
        let start = self.at;
        match first {
            b'"' => {
                self.at += 1;
                return if self.mode == Mode::Plain { self.string() } else { self.raw_string(depth) };
            }
            b'[' | b'{' => self.nested(depth + 1)?,
            _ => {
                self.pass_digits();
                let is_end = |byte: &u8| ENDS_BARE_VALUE[usize::from(*byte)];
                self.at += self.text[self.at..].iter().position(is_end).ok_or(Stop::Incomplete)?;
                return Ok(self.text[start..self.at].trim_ascii_end());
            }
        }
        Ok(&self.text[start..self.at])
    }

    fn nested(&mut self, depth: usize) -> Result<(), Stop> {
        if depth > limits::JSON_DEPTH {
            return Err(Stop::Damaged);
        }
        if self.peek()? == b'{' {
            return self.members(|scanner, _| scanner.value(depth.max(2)).map(drop));
        }
        // Most lists hold only numbers and lists of them, which need no more than their brackets counted.
        let mut open = 0;
        for (offset, byte) in self.text[self.at..].iter().enumerate() {
            match byte {
                b'0'..=b'9' | b',' | b' ' => {}
                b'[' if depth + open <= limits::JSON_DEPTH => open += 1,
                b']' if open > 1 => open -= 1,
                b']' => {
                    self.at += offset + 1;
                    return Ok(());
                }
                _ => break,
            }
        }
        self.at += 1;
        while self.peek()? != b']' {
            self.value(depth.max(2))?;
            if self.peek()? != b']' {
                self.expect(b',')?;
            }
        }
        self.at += 1;
        Ok(())
    }
}
