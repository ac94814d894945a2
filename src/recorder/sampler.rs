//! Looks at the threads that use the GPU, a thousand times a second, to tell what they do between their calls.
//!
//! It sends no signal and takes no lock of the program's. It reads their frames through the kernel, so a stack
//! that changes meanwhile costs a sample and nothing else.

use crate::format::tag;
use crate::hash::Map;
use crate::peek::Guarded;
use crate::python::Python;
use crate::recorder::Recorder;
use crate::sites::Site;
use crate::thread::Shared;
use crate::{locked, os};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub const PERIOD: Duration = Duration::from_millis(1);
/// While nothing is recorded.
pub const IDLE_PERIOD: Duration = Duration::from_millis(10);
/// A thread that is making calls is looked at only this often, since each look takes cache lines from it.
const BUSY_PERIOD_NS: u64 = 4_000_000;
/// One that runs for this long without a call has stopped feeding the GPU.
const STALL_NS: u64 = 2_000_000;
/// A thread that has made no call for long is looked at less often: this many times in as long again. A minute of
/// compiling would otherwise leave 60,000 different stacks.
const LOOKS_PER_SILENCE: u64 = 50;
const LONGEST_PERIOD_NS: u64 = 50_000_000;
/// A stretch is written when it is this long, so that a process that is killed loses no more.
const LONGEST_STRETCH_NS: u64 = 200_000_000;
const MOST_NAME_BYTES: usize = 256;

/// Looks that all found the same.
#[derive(Clone, Copy)]
struct Stretch {
    start: u64,
    end: u64,
    site: Site,
    is_running: bool,
    /// Whether it was making calls at the last look.
    is_busy: bool,
    /// The thread's processor time at `end`.
    cpu_ns: u64,
}

#[derive(Default)]
pub struct Sampler {
    /// By thread.
    open: Map<u64, Stretch>,
    has_stopped: bool,
}

fn site_of(recorder: &Recorder, thread: &Shared) -> Option<Site> {
    let started = thread.operators_started.load(Relaxed);
    let stop = thread.stop.load(Relaxed);
    let shown = thread.first_shown.load(Relaxed)..thread.depth.load(Relaxed).min(thread.names.len());
    let names = thread.names.get(shown).unwrap_or_default();
    let addresses: Vec<usize> = names.iter().map(|name| name.load(Relaxed)).collect();
    // Between two nodes the engine finishes the last. When it has nothing open, it waits for the next pass.
    let base = match thread.base.load(Relaxed) {
        0 if !addresses.is_empty() || thread.is_in_call.load(Relaxed) => thread.last_base.load(Relaxed),
        base => base,
    };
    let stack = Python::get()?.other_site(recorder, thread.python_state.load(Relaxed), base, stop)?;
    let mut memory = Guarded::default();
    let mut names: Vec<Vec<u8>> =
        addresses.iter().map_while(|name| memory.text(*name, MOST_NAME_BYTES)).collect();
    // The names of PyTorch's own operators live for good. Others may have been freed if the thread has moved on.
    if started != thread.operators_started.load(Relaxed) || addresses.len() > thread.depth.load(Relaxed) {
        names.retain(|name| name.starts_with(b"aten::"));
    }
    let mut sites = locked(&recorder.sites);
    // While operators are not reported, an instruction is taken to be in the operator that it called before.
    if names.is_empty() && !recorder.pace.is_learning() {
        return Some(sites.callees.get(&stack).copied().unwrap_or(stack));
    }
    Some(names.iter().fold(stack, |site, name| sites.operator(site, name, &[])))
}

fn write(recorder: &Recorder, thread: u64, stretch: Stretch) {
    if stretch.end > stretch.start {
        let fields =
            [stretch.start, stretch.end - stretch.start, thread, stretch.site, stretch.is_running.into()];
        recorder.note(tag::SAMPLE, &fields, b"");
    }
}

impl Sampler {
    fn look_at(&mut self, recorder: &Recorder, thread: &Shared, now: u64) -> Option<()> {
        let last = self.open.get(&thread.id).copied();
        let last_call = thread.last_call.load(Relaxed);
        let silence = now.saturating_sub(last_call);
        let is_busy = silence < PERIOD.as_nanos() as u64 / 2;
        let period =
            if is_busy { BUSY_PERIOD_NS } else { (silence / LOOKS_PER_SILENCE).min(LONGEST_PERIOD_NS) };
        // After a long silence, the first call ends the stretch at once.
        let has_woken = last.is_some_and(|last| !last.is_busy && is_busy);
        if !has_woken && last.is_some_and(|last| now.saturating_sub(last.end) < period) {
            return None;
        }
        let cpu_ns = os::cpu_time(thread.id)?;
        let mut last =
            last.unwrap_or(Stretch { start: now, end: now, site: 0, is_running: false, is_busy, cpu_ns: 0 });
        let is_running = 2 * cpu_ns.saturating_sub(last.cpu_ns) > now.saturating_sub(last.end);
        let site = if cpu_ns == last.cpu_ns {
            last.site
        } else {
            site_of(recorder, thread).or_else(|| site_of(recorder, thread)).unwrap_or(0)
        };
        // What this look finds began after the last call. And a silence lasted until about now.
        if last.is_busy && !is_busy {
            last.end = last.end.max(last_call).min(now);
        } else if has_woken {
            last.end = last.end.max(now.saturating_sub(PERIOD.as_nanos() as u64 / 2));
        }
        let is_same = site == last.site && is_running == last.is_running;
        let goes_on = is_same && now.saturating_sub(last.start) < LONGEST_STRETCH_NS;
        if !goes_on {
            write(recorder, thread.id, last);
        }
        let start = if goes_on { last.start } else { last.end };
        self.open.insert(thread.id, Stretch { start, end: now, site, is_running, is_busy, cpu_ns });
        Some(())
    }

    fn look(&mut self, recorder: &Recorder, threads: &[Arc<Shared>]) {
        let now = recorder.now();
        let mut is_stalled = false;
        for thread in threads.iter().filter(|thread| thread.last_call.load(Relaxed) != 0) {
            if !thread.has_ended.load(Relaxed) {
                self.look_at(recorder, thread, now);
                is_stalled |= self.open.get(&thread.id).is_some_and(|own| own.is_running)
                    && now.saturating_sub(thread.last_call.load(Relaxed)) > STALL_NS
                    && !thread.is_in_call.load(Relaxed);
            } else if let Some(last) = self.open.remove(&thread.id) {
                write(recorder, thread.id, last);
            }
        }
        // Once Python shuts down, PyTorch may be taking its callbacks apart.
        if Python::get().is_some() && recorder.pace.set_stalled(is_stalled) {
            recorder.watch_operators();
        }
    }

    fn write_all(&mut self, recorder: &Recorder) {
        self.open.drain().for_each(|(thread, last)| write(recorder, thread, last));
    }

    /// Returns whether to go on.
    pub fn tick(&mut self, recorder: &Recorder) -> bool {
        let threads = locked(&recorder.threads).clone();
        recorder.gather_calls(&threads);
        if recorder.is_recording() && !self.has_stopped {
            self.look(recorder, &threads)
        } else {
            self.write_all(recorder)
        }
        !self.has_stopped
    }

    /// Writes the calls and the samples that are still waiting.
    pub fn finish(&mut self, recorder: &Recorder) {
        let threads = locked(&recorder.threads).clone();
        recorder.gather_calls(&threads);
        self.write_all(recorder);
    }

    pub fn stop(&mut self) {
        self.has_stopped = true;
    }
}
