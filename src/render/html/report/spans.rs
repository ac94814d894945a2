//! Rows of spans, packed for the page within a budget. Where they do not fit, neighbouring spans
//! that are shorter than some resolution are merged, and longer ones stay as they are.

use crate::model::Ns;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::ZlibEncoder};
use std::io::{self, Write};

/// The resolution at which merging starts. No GPU event is much shorter.
const FINEST_NS: Ns = 1_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: Ns,
    pub end: Ns,
    /// Its place in the legend, or a gauge's value.
    pub entry: u32,
}

/// A span, or several that are merged.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Run {
    start: Ns,
    end: Ns,
    /// That of the longest.
    entry: u32,
    count: u32,
    /// The time between them.
    empty_ns: Ns,
}

#[derive(Clone, Copy)]
pub struct Budget {
    pub spans: usize,
    pub bytes: usize,
}

impl Budget {
    /// For rows that must not be merged.
    pub const ANY: Self = Self { spans: usize::MAX, bytes: usize::MAX };
}

pub struct Packed {
    pub text: String,
    /// 0 where nothing was merged.
    pub resolution_ns: Ns,
}

fn packer() -> ZlibEncoder<Vec<u8>> {
    ZlibEncoder::new(Vec::new(), Compression::new(4))
}

/// Deflated, then as Base64.
pub fn deflated(bytes: &[u8]) -> io::Result<String> {
    let mut packer = packer();
    packer.write_all(bytes)?;
    Ok(BASE64_STANDARD.encode(packer.finish()?))
}

fn merged(row: &[Span], resolution_ns: Ns) -> impl Iterator<Item = Run> {
    let mut spans = row.iter().peekable();
    std::iter::from_fn(move || {
        let &Span { start, end, entry } = spans.next()?;
        let mut run = Run { start, end, entry, count: 1, empty_ns: 0 };
        let mut longest_ns = end - start;
        while let Some(span) = spans.next_if(|span| span.end - start < resolution_ns) {
            if span.end - span.start > longest_ns {
                longest_ns = span.end - span.start;
                run.entry = span.entry;
            }
            run.count += 1;
            run.empty_ns += span.start - run.end;
            run.end = span.end;
        }
        Some(run)
    })
}

/// Seven bits a byte, lowest first.
fn put(bytes: &mut Vec<u8>, number: i64) {
    let mut rest = number.max(0);
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
}

/// For each row: its length, then one field of all its runs after the other, which deflates best.
/// `readRows` in spans.js is the other half.
fn encoded(rows: &[&[Span]], origin: Ns, resolution_ns: Ns) -> io::Result<String> {
    let mut packer = packer();
    for row in rows {
        let mut columns: [Vec<u8>; 5] = Default::default();
        let mut count = 0;
        let mut before = origin;
        for run in merged(row, resolution_ns) {
            let fields =
                [run.start - before, run.end - run.start, run.entry.into(), run.count.into(), run.empty_ns];
            columns.iter_mut().zip(fields).for_each(|(column, field)| put(column, field));
            count += 1;
            before = run.end;
        }
        let mut length = Vec::new();
        put(&mut length, count);
        packer.write_all(&length)?;
        columns.iter().try_for_each(|column| packer.write_all(column))?;
    }
    Ok(BASE64_STANDARD.encode(packer.finish()?))
}

/// Each row is in order of time, without overlaps, and starts at `origin` or later.
pub fn pack(rows: &[&[Span]], origin: Ns, budget: Budget) -> io::Result<Packed> {
    let mut resolution_ns = 0;
    loop {
        let runs: usize = rows.iter().map(|row| merged(row, resolution_ns).count()).sum();
        if runs <= budget.spans.max(rows.len()) {
            let text = encoded(rows, origin, resolution_ns)?;
            if text.len() <= budget.bytes || resolution_ns == Ns::MAX {
                return Ok(Packed { text, resolution_ns });
            }
        }
        resolution_ns = resolution_ns.saturating_mul(2).max(FINEST_NS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_keeps_long_spans_and_the_count_and_busy_time_of_short_ones() {
        let row = [(0, 2, 1), (3, 8, 2), (9, 10, 3), (10, 500, 4), (501, 502, 5)]
            .map(|(start, end, entry)| Span { start, end, entry });
        let alone = row.map(|Span { start, end, entry }| Run { start, end, entry, count: 1, empty_ns: 0 });
        let run = Run { start: 0, end: 10, entry: 2, count: 3, empty_ns: 2 };
        assert_eq!(Vec::from_iter(merged(&row, 100)), [run, alone[3], alone[4]]);
        assert_eq!(Vec::from_iter(merged(&row, 0)), alone);
    }

    #[test]
    fn detail_is_reduced_only_as_far_as_the_budget_demands() {
        let span = |at: i64| Span {
            start: at * 5_000 + at * at % 997,
            end: at * 5_000 + 1_000 + at * at % 2_999,
            entry: 0,
        };
        let row: Vec<Span> = (0..20_000).map(span).collect();
        let packed = |spans, bytes| pack(&[&row], 0, Budget { spans, bytes }).unwrap();
        assert_eq!(packed(20_000, usize::MAX).resolution_ns, 0);
        assert_eq!(packed(10_000, usize::MAX).resolution_ns, 16_000);
        let small = packed(20_000, 2_000);
        assert!(small.text.len() <= 2_000 && small.resolution_ns < 1_000_000, "{}", small.resolution_ns);
    }
}
