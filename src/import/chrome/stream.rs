//! Walks the list of events. A damaged event is repaired or skipped, and costs no other.

use super::event::Event;
use super::scan::{EVENT_KEYS, Mode, Stop, leading_key, scan};
use super::window::Window;
use crate::import::not_a_trace;
use anyhow::Result;
use memchr::memmem;
use std::io::Read;

#[derive(Default)]
pub struct Outcome {
    /// The text before and after the list.
    pub outside_events: Vec<u8>,
    pub truncated: bool,
    pub repaired: u64,
    pub lost_gpu: u64,
    pub lost_host: u64,
}

/// The offset just inside the list of events: that of `traceEvents`, or a bare list at the start of a line.
fn list_start(text: &[u8]) -> Option<usize> {
    let keyed = memmem::find(text, b"\"traceEvents\"")
        .map(|key| memchr::memchr(b'[', &text[key..]).map(|at| key + at));
    let bracket = keyed.unwrap_or_else(|| {
        let brace = memchr::memchr(b'{', text)?;
        Some(text[..brace].trim_ascii_end().strip_suffix(b"[")?.len())
    });
    bracket.map(|at| at + 1)
}

/// The offset of the first event that starts after the first byte.
fn next_event(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'{', text).find(|&at| {
        let before = text[..at].trim_ascii_end();
        let is_listed =
            before.ends_with(b",") || before.ends_with(b"}") || text[before.len()..at].contains(&b'\n');
        at > 0
            && is_listed
            && !before.ends_with(b":")
            && leading_key(&text[at + 1..]).is_some_and(|key| EVENT_KEYS.contains(&key))
    })
}

/// The offset of the bracket that closes the list, in text that holds no further event.
fn list_end(text: &[u8]) -> Option<usize> {
    let follows_object = |at: &usize| text[..*at].trim_ascii_end().ends_with(b"}");
    let starts_line = |at: &usize| text[text[..*at].trim_ascii_end().len()..*at].contains(&b'\n');
    // An indented event has brackets of its own at the start of a line.
    let mut open = 0_usize;
    let mut unmatched = memchr::memchr2_iter(b'[', b']', text).filter(|at| {
        let is_unmatched = text[*at] == b']' && open == 0;
        open = if text[*at] == b'[' { open + 1 } else { open.saturating_sub(1) };
        is_unmatched
    });
    unmatched
        .find(|at| follows_object(at) || starts_line(at))
        .or_else(|| memchr::memchr_iter(b']', text).find(follows_object))
}

/// Hands over events from the front of `text` while they scan plainly; returns the bytes used, and why it stopped.
fn plain_run(
    text: &[u8],
    at_end: bool,
    visit: &mut impl FnMut(&Event) -> Result<()>,
) -> Result<(usize, Stop)> {
    let mut used = 0;
    loop {
        used += text[used..].iter().take_while(|byte| **byte <= b' ' || **byte == b',').count();
        let mut event = Event::default();
        let length = match scan(&text[used..], Mode::Plain, &mut event) {
            Ok(length) => length,
            Err(stop) => return Ok((used, stop)),
        };
        // A quote and a brace inside a name can make an event seem to end early.
        match text[used + length..].trim_ascii_start().first() {
            Some(b',' | b']' | b'{') => {}
            None if at_end => {}
            None => return Ok((used, Stop::Incomplete)),
            Some(_) => return Ok((used, Stop::Damaged)),
        }
        visit(&event)?;
        used += length;
    }
}

impl Outcome {
    /// Gives `text`, which holds one event, a second try. Returns whether it could be read.
    fn repair(&mut self, text: &[u8], visit: &mut impl FnMut(&Event) -> Result<()>) -> Result<bool> {
        let mut event = Event::default();
        let is_repaired = scan(text, Mode::Repair, &mut event).is_ok() && !event.ph.is_empty();
        if is_repaired {
            self.repaired += 1;
            visit(&event)?;
        }
        Ok(is_repaired)
    }

    fn lose(&mut self, text: &[u8]) {
        let marks: [&[u8]; 6] =
            [b"\"kernel\"", b"\"Kernel\"", b"\"gpu_mem", b"\"Memcpy", b"\"Memset", b"\"kernel_details"];
        let is_gpu = marks.iter().any(|mark| memmem::find(text, mark).is_some());
        if is_gpu {
            self.lost_gpu += 1;
        } else {
            self.lost_host += 1;
        }
    }
}

pub fn for_each_event(
    input: impl Read + Send + 'static,
    mut visit: impl FnMut(&Event) -> Result<()>,
) -> Result<Outcome> {
    let mut window = Window::over(input);
    let mut outcome = Outcome::default();
    let start = loop {
        match list_start(window.text()) {
            Some(start) => break start,
            None if window.at_end => return Err(not_a_trace("it is JSON without a list of trace events")),
            None => window.extend()?,
        }
    };
    outcome.outside_events.extend_from_slice(&window.text()[..start]);
    window.consume(start);
    // Where in the input a `ph` key was last seen ahead, so that no stretch is searched twice.
    let mut next_phase = 0;
    loop {
        let (used, stop) = plain_run(window.text(), window.at_end, &mut visit)?;
        window.consume(used);
        let text = window.text();
        let next = if stop == Stop::Incomplete && !window.at_end { None } else { next_event(text) };
        // What follows the list may hold objects with a `name` too, but none with a `ph`.
        let mut is_after_list = next.is_some() && text.starts_with(b"]") && next_phase <= window.passed;
        if is_after_list && let Some(at) = memmem::find(text, b"\"ph\"") {
            next_phase = window.passed + at as u64;
            is_after_list = false;
        }
        match next {
            Some(_) if is_after_list && window.at_end => break,
            Some(_) if is_after_list => window.extend()?,
            Some(next) => {
                if !outcome.repair(&text[..next], &mut visit)? {
                    outcome.lose(&text[..next]);
                }
                window.consume(next);
            }
            None if window.at_end => break,
            None => window.extend()?,
        }
    }
    let text = window.text();
    let end = if text.starts_with(b"]") { Some(0) } else { list_end(text) };
    let last = &text[..end.unwrap_or(text.len())];
    if !last.is_empty() && !outcome.repair(last, &mut visit)? && end.is_some() {
        outcome.lose(last);
    }
    outcome.truncated = end.is_none();
    outcome.outside_events.extend_from_slice(&text[last.len()..]);
    Ok(outcome)
}
