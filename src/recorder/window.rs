//! The window: the part of a run or a take that is recorded. The clock sets it, and so does the profiler API.

use crate::format::tag;
use crate::recorder::Recorder;
use crate::settings::{Mode, Settings};
use crate::{locked, os};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// What decides whether to record.
struct Terms {
    times: Range<u64>,
    /// What the program last asked for through the profiler API.
    is_wanted: bool,
    has_asked: bool,
    /// What CUPTI was last told.
    is_on: bool,
}

pub struct Window {
    terms: Mutex<Terms>,
    is_listening: AtomicBool,
    is_recording: AtomicBool,
    /// When it last opened or closed.
    switched_at: AtomicU64,
}

impl Terms {
    fn is_open(&self) -> bool {
        self.is_wanted && self.times.contains(&os::unix_ns())
    }
}

impl Window {
    pub fn new(settings: &Settings) -> Self {
        let is_run = settings.mode == Mode::Run;
        let waits = settings.waits_for_profiler_api;
        let terms =
            Terms { times: settings.times.clone(), is_wanted: !waits, has_asked: waits, is_on: false };
        Self {
            is_listening: is_run.into(),
            is_recording: (is_run && terms.is_open()).into(),
            switched_at: 0.into(),
            terms: Mutex::new(terms),
        }
    }
}

impl Recorder {
    /// Whether a run or a take is under way, be its window open or not.
    pub fn is_listening(&self) -> bool {
        self.window.is_listening.load(Ordering::Relaxed)
    }

    pub fn set_listening(&self, is_listening: bool) {
        self.window.is_listening.store(is_listening, Ordering::Relaxed);
        self.update_window();
    }

    pub fn is_recording(&self) -> bool {
        self.window.is_recording.load(Ordering::Relaxed)
    }

    /// Whether a time lies in the window that is open now.
    pub fn is_in_window(&self, time: u64) -> bool {
        self.is_recording() && time >= self.window.switched_at.load(Ordering::Relaxed)
    }

    /// The program has called cudaProfilerStart, or cudaProfilerStop.
    pub fn ask(&self, is_wanted: bool) {
        let mut terms = locked(&self.window.terms);
        terms.is_wanted = is_wanted;
        if !std::mem::replace(&mut terms.has_asked, true) && is_wanted {
            locked(&self.outlet).want_from(self.now());
        }
        self.apply(&mut terms);
    }

    /// Opens or closes the window if its time has come.
    pub fn update_window(&self) {
        self.apply(&mut locked(&self.window.terms));
    }

    fn apply(&self, terms: &mut Terms) {
        let is_open = self.is_listening() && terms.is_open();
        self.window.is_recording.store(is_open, Ordering::Relaxed);
        if is_open != terms.is_on
            && let Some(cupti) = self.cupti()
        {
            terms.is_on = is_open;
            // Switching takes time, which belongs to neither window.
            let before = self.now();
            self.window.switched_at.store(before, Ordering::Relaxed);
            cupti.set_recording(is_open).unwrap_or_else(|failure| self.fail(failure));
            self.watch_operators();
            self.tensors.look_closer(self);
            self.write(tag::WINDOW, &[if is_open { self.now() } else { before }, is_open.into()], b"");
        }
    }
}
