//! Marks the pauses of Python's garbage collector, from a function in `gc.callbacks`.

use super::Python;
use super::gil::{Function, Gil, Object, answer};
use crate::format::pause;
use crate::recorder::Recorder;
use crate::{guarded, thread};
use std::cell::Cell;
use std::ffi::{c_int, c_long};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// From 3.12 on, Python may keep some hundred immortal objects among the frozen ones. A bare interpreter has 5,000 objects.
const MOST_FROZEN_BY_PYTHON: c_long = 2_000;

static ON_COLLECTION: Function = Function::new(c"dbg_gpu_on_collection", on_collection);
/// `gc.get_freeze_count`, of which we keep a reference for good. It is set once our function has been added.
static FREEZE_COUNT: OnceLock<Object> = OnceLock::new();
static HAS_FROZEN: AtomicBool = AtomicBool::new(false);

thread_local! {
    static COLLECTING_SINCE: Cell<u64> = const { Cell::new(0) };
}

/// Whether the program has called `gc.freeze()`. Counting walks all frozen objects, so a yes is kept.
fn has_frozen(gil: &Gil) -> Option<bool> {
    if !HAS_FROZEN.load(Relaxed) {
        // SAFETY: our reference keeps it alive.
        let function = unsafe { gil.hold(*FREEZE_COUNT.get()?) }?;
        HAS_FROZEN.store(gil.number(&gil.call(&function)?) > MOST_FROZEN_BY_PYTHON, Relaxed);
    }
    Some(HAS_FROZEN.load(Relaxed))
}

/// The collector passes "start" or "stop", and a dict of facts.
unsafe extern "C" fn on_collection(_: Object, arguments: Object) -> Object {
    answer(|api| {
        let recorder = Recorder::existing()?;
        let gil = Gil::take(api);
        // SAFETY: the arguments live as long as this call.
        let arguments = unsafe { gil.hold(arguments) }?;
        if gil.text(&gil.item(&arguments, 0)?) == "start" {
            COLLECTING_SINCE.set(recorder.now());
            return None;
        }
        let pause = COLLECTING_SINCE.replace(0)..recorder.now();
        if pause.start == 0 || !recorder.is_recording() {
            return None;
        }
        let generation = gil.number(&gil.entry(&gil.item(&arguments, 1)?, c"generation")?);
        let is_frozen = generation > 0 && has_frozen(&gil) == Some(true);
        let reason = format!("generation {generation}{}", if is_frozen { ", after gc.freeze()" } else { "" });
        thread::pause(recorder, pause::COLLECTION, pause, reason.as_bytes());
        Some(())
    })
}

pub fn add_callback(gil: &Gil) -> Option<()> {
    if FREEZE_COUNT.get().is_some() {
        return None;
    }
    let collector = gil.import(c"gc")?;
    let freeze_count = gil.attribute(&collector, c"get_freeze_count")?;
    FREEZE_COUNT.set(freeze_count.object).ok()?;
    std::mem::forget(freeze_count);
    gil.append(&gil.attribute(&collector, c"callbacks")?, &gil.function(&ON_COLLECTION, 0)?);
    Some(())
}

/// Has the main thread add our function to `gc.callbacks`, when it next runs Python.
pub fn watch_collections() {
    extern "C" fn on_main_thread(_: usize) -> c_int {
        guarded((), || add_callback(&Gil::take(&Python::get()?.api)));
        0
    }
    if let Some(python) = Python::get() {
        (python.api.add_pending_call)(on_main_thread, 0);
    }
}
