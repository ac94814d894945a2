//! What the Python hook and the package call, through ctypes.

use crate::format::tag;
use crate::os::c_text;
use crate::recorder::Recorder;
use crate::settings::Settings;
use crate::{guarded, life, thread, torch};
use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Before a forked worker leaves through `os._exit`, which runs no exit handlers.
#[unsafe(no_mangle)]
extern "C" fn dbg_gpu_finish() {
    life::on_exit();
}

#[unsafe(no_mangle)]
extern "C" fn dbg_gpu_begin_probe() -> bool {
    guarded(false, || torch::begin_probe().map(|()| true))
}

#[unsafe(no_mangle)]
extern "C" fn dbg_gpu_end_probe() {
    guarded((), || {
        torch::end_probe();
        // Another library may have started CUDA before PyTorch was imported.
        let recorder = Recorder::existing()?;
        recorder.watch_operators();
        recorder.watch_tensors();
        Some(())
    });
}

/// The calling thread has just been held up for `ns`.
///
/// # Safety
/// `reason` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn dbg_gpu_pause(kind: u64, ns: u64, reason: *const c_char) {
    guarded((), || {
        let recorder = Recorder::get()?;
        recorder.find_python();
        let end = recorder.now();
        // SAFETY: the caller's promise.
        thread::pause(recorder, kind, end.saturating_sub(ns)..end, unsafe { c_text(reason) });
        Some(())
    });
}

/// # Safety
/// `description` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn dbg_gpu_generated(description: *const c_char) {
    // SAFETY: the caller's promise.
    let description = unsafe { c_text(description) };
    guarded((), || Recorder::get().map(|recorder| recorder.note(tag::GENERATED, &[], description)));
}

/// # Safety
/// `path` must be a C string.
unsafe fn c_path(path: *const c_char) -> PathBuf {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(unsafe { c_text(path) }).into()
}

/// For `dbg_gpu.record()`, as are the next two. Returns whether CUPTI could be had. If not, the spool says why.
///
/// # Safety
/// Both arguments must be C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn dbg_gpu_attach(folder: *const c_char, cupti: *const c_char) -> bool {
    guarded(false, || {
        // SAFETY: the caller's promise.
        let settings = unsafe { Settings::in_place(c_path(folder), &c_path(cupti)) };
        let recorder = Recorder::existing().or_else(|| Recorder::create(settings))?;
        recorder.start_cuda();
        Some(recorder.cupti().is_some())
    })
}

/// # Safety
/// `folder` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn dbg_gpu_begin_take(folder: *const c_char) {
    // SAFETY: the caller's promise.
    guarded((), || Recorder::existing()?.begin_in_place(unsafe { c_path(folder) }));
}

#[unsafe(no_mangle)]
extern "C" fn dbg_gpu_end_take() {
    guarded((), || Recorder::existing()?.end_in_place());
}
