//! The stacks of C++ and Rust programs, as addresses within their files. `collect` finds the names.
//!
//! Unwinding takes several times as long as a launch. So each stack is unwound once, noting where on the thread's
//! stack each return address lay. Later calls only read those places, which leads through a tree to the site.

use crate::format::entry;
use crate::hash::{Cache, mix};
use crate::locked;
use crate::os;
use crate::recorder::Recorder;
use crate::sites::{Entry, Site};
use std::ffi::c_int;

const MOST_FRAMES: usize = 128;
const GO_ON: c_int = 0;
const STOP: c_int = 5;

#[allow(improper_ctypes, reason = "the unwinder only passes the vector on")]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(usize, &mut Vec<Frame>) -> c_int,
        frames: &mut Vec<Frame>,
    ) -> c_int;
    fn _Unwind_GetIP(context: usize) -> usize;
    fn _Unwind_GetCFA(context: usize) -> usize;
}

#[derive(Clone, Copy)]
struct Frame {
    /// Where it goes on when its call returns.
    address: usize,
    /// Its stack pointer at that call. The callee keeps `address` somewhere below.
    stack: usize,
}

#[derive(Clone, Copy)]
enum Step {
    Read(usize),
    Found(Site),
}

impl Default for Step {
    fn default() -> Self {
        Self::Found(0)
    }
}

/// One thread's stacks.
#[derive(Default)]
pub struct Stacks(Cache<Step>);

extern "C" fn visit(context: usize, frames: &mut Vec<Frame>) -> c_int {
    // SAFETY: the unwinder passes a live context.
    let frame = unsafe { Frame { address: _Unwind_GetIP(context), stack: _Unwind_GetCFA(context) } };
    if frame.address == 0 || frames.len() == MOST_FRAMES {
        return STOP;
    }
    frames.push(frame);
    GO_ON
}

/// # Safety
/// `place` must lie on the calling thread's stack, above its stack pointer.
unsafe fn read(place: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (place as *const usize).read_volatile() }
}

fn intern(recorder: &Recorder, frames: &[Frame]) -> Site {
    // The loader's lock is taken first, and on its own.
    let places: Vec<_> = frames.iter().rev().filter_map(|frame| os::file_at(frame.address)).collect();
    let mut sites = locked(&recorder.sites);
    places.iter().fold(0, |site, (path, at)| {
        let what = sites.text(path);
        sites.child(site, Entry { kind: entry::NATIVE, what, at: *at as u64 })
    })
}

fn backtrace() -> Vec<Frame> {
    let mut frames = Vec::with_capacity(MOST_FRAMES);
    // SAFETY: `visit` has the signature that the unwinder calls, and gets the vector that is passed here.
    unsafe { _Unwind_Backtrace(visit, &mut frames) };
    frames
}

/// The files of the calling thread's frames, innermost first.
pub fn callers() -> impl Iterator<Item = Vec<u8>> {
    backtrace().into_iter().filter_map(|frame| Some(os::file_at(frame.address)?.0))
}

impl Stacks {
    #[inline(never)]
    pub fn site(&mut self, recorder: &Recorder) -> Site {
        let anchor = 0_usize;
        let bottom = std::hint::black_box(&raw const anchor) as usize;
        let mut key = mix(0, bottom as u64);
        while let Some(step) = self.0.get(key) {
            match step {
                // SAFETY: the place held a return address when this thread last had its stack pointer here.
                Step::Read(place) => key = mix(key, unsafe { read(place) } as u64),
                Step::Found(site) => return site,
            }
        }
        self.unwind(recorder, bottom)
    }

    #[inline(never)]
    fn unwind(&mut self, recorder: &Recorder, bottom: usize) -> Site {
        let mut frames = backtrace();
        frames.retain(|frame| frame.stack > bottom);
        let site = intern(recorder, &frames);
        let mut key = mix(0, bottom as u64);
        let mut callee = bottom;
        for frame in &frames {
            // No frame is this large, so the thread has changed stacks. What lies between them may not be readable.
            if frame.stack.wrapping_sub(callee) > 1 << 20 {
                break;
            }
            // SAFETY: these places are the frame of a function that is running.
            let holds_address = |place: &usize| unsafe { read(*place) } == frame.address;
            let Some(place) = (callee..frame.stack).step_by(8).rev().find(holds_address) else { return site };
            self.0.insert(key, Step::Read(place));
            key = mix(key, frame.address as u64);
            callee = frame.stack;
        }
        self.0.insert(key, Step::Found(site));
        site
    }
}
