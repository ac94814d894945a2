//! The fields of a record as text, read through its JSON form without building a tree.

use anyhow::Result;
use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter, Serializer};
use std::cell::RefCell;
use std::io::{self, Write};
use std::ops::Range;

/// Holds one record at a time, and keeps its memory for the next.
#[derive(Default)]
pub struct Fields {
    text: String,
    spans: Vec<Span>,
}

/// Where a field's name and value are in the text.
struct Span {
    name: Range<usize>,
    value: Range<usize>,
    is_text: bool,
}

impl Fields {
    pub fn read(&mut self, record: &impl Serialize) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.clear();
        self.spans.clear();
        let bytes = RefCell::new(bytes);
        let splitter = Splitter { bytes: &bytes, spans: &mut self.spans, depth: 0 };
        record.serialize(&mut Serializer::with_formatter(Shared(&bytes), splitter))?;
        self.text = String::from_utf8(bytes.into_inner())?;
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.spans.iter().map(|span| &self.text[span.name.clone()])
    }

    /// The value, and whether it is a string. It is empty if null or absent, and JSON if a list or an object.
    pub fn get(&self, name: &str, likely_at: usize) -> (&str, bool) {
        let mut spans = self.spans.get(likely_at).into_iter().chain(&self.spans);
        let span = spans.find(|span| self.text.as_bytes()[span.name.clone()] == *name.as_bytes());
        span.map_or(("", false), |span| (&self.text[span.value.clone()], span.is_text))
    }
}

/// Lets the splitter see how much has been written.
struct Shared<'a>(&'a RefCell<Vec<u8>>);

impl Write for Shared<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.borrow_mut().write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes the outermost object's names and values bare, and whatever lies deeper as JSON.
struct Splitter<'a> {
    bytes: &'a RefCell<Vec<u8>>,
    spans: &'a mut Vec<Span>,
    depth: u32,
}

impl Splitter<'_> {
    /// Writes `syntax` inside a value. Between the record's own fields, lets `mark` note the position instead.
    #[inline]
    fn put(&mut self, syntax: &[u8], mark: impl FnOnce(&mut Span, usize)) -> io::Result<()> {
        let mut bytes = self.bytes.borrow_mut();
        match self.spans.last_mut() {
            _ if self.depth > 1 => bytes.extend_from_slice(syntax),
            Some(span) => mark(span, bytes.len()),
            None => {}
        }
        Ok(())
    }

    fn open(&mut self, bracket: &[u8]) -> io::Result<()> {
        self.depth += 1;
        self.put(bracket, |_, _| {})
    }

    fn close(&mut self, bracket: &[u8]) -> io::Result<()> {
        self.put(bracket, |_, _| {})?;
        self.depth -= 1;
        Ok(())
    }
}

impl Formatter for Splitter<'_> {
    fn begin_object<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.open(b"{")
    }

    fn end_object<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.close(b"}")
    }

    fn begin_array<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.open(b"[")
    }

    fn end_array<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.close(b"]")
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, _: &mut W, is_first: bool) -> io::Result<()> {
        if self.depth == 1 {
            self.spans.push(Span { name: 0..0, value: 0..0, is_text: false });
        }
        self.put(if is_first { b"" } else { b"," }, |span, at| span.name.start = at)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.put(b":", |span, at| (span.name.end, span.value.start, span.is_text) = (at, at, false))
    }

    fn end_object_value<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.put(b"", |span, at| span.value.end = at)
    }

    fn begin_string<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.put(b"\"", |span, _| span.is_text = true)
    }

    fn end_string<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.put(b"\"", |_, _| {})
    }

    fn write_null<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.put(b"null", |_, _| {})
    }

    fn write_char_escape<W: ?Sized + Write>(&mut self, out: &mut W, escape: CharEscape) -> io::Result<()> {
        let byte = match escape {
            _ if self.depth > 1 => return CompactFormatter.write_char_escape(out, escape),
            CharEscape::Quote => b'"',
            CharEscape::ReverseSolidus => b'\\',
            CharEscape::Solidus => b'/',
            CharEscape::Backspace => 8,
            CharEscape::FormFeed => 12,
            CharEscape::LineFeed => b'\n',
            CharEscape::CarriageReturn => b'\r',
            CharEscape::Tab => b'\t',
            CharEscape::AsciiControl(byte) => byte,
        };
        out.write_all(&[byte])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    proptest::proptest! {
        #[test]
        fn a_string_comes_back_as_it_was_and_deeper_values_as_json(text in "(?s).*", number: i64) {
            let deep = json!([number, null, {"a": text, "b": {}}]);
            let mut fields = Fields::default();
            fields.read(&json!({"gone": 1})).unwrap();
            fields.read(&json!({"text": text, "deep": deep, "none": null, "a \"b\"": number})).unwrap();
            assert_eq!(Vec::from_iter(fields.names()), ["text", "deep", "none", "a \"b\""]);
            assert_eq!(fields.get("text", 0), (text.as_str(), true));
            assert_eq!(fields.get("deep", 0), (deep.to_string().as_str(), false));
            assert_eq!(fields.get("a \"b\"", 9), (number.to_string().as_str(), false));
            assert_eq!([fields.get("none", 2), fields.get("gone", 0)], [("", false); 2]);
        }
    }
}
