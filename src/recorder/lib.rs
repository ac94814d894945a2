//! The library that the CUDA driver and NVTX load into the target. It appends compact records to a
//! file per process, flushes on a timer, and leaves all interpretation to `collect`.
//!
//! It must never harm the target: it prints nothing, catches its own panics, keeps no file open,
//! takes no signals, and gives up quietly (noting why in its spool) when anything fails.
#![allow(unsafe_code, reason = "it lives between two C interfaces")]
#![deny(clippy::indexing_slicing)]

mod abi;
mod activity;
mod api;
mod autograd;
mod bells;
mod callbacks;
mod calls;
mod cupti;
mod doze;
mod driver;
mod format;
mod hash;
mod hook;
mod imports;
mod ledger;
mod life;
mod native;
mod nccl;
mod nvtx;
mod operators;
mod orders;
mod os;
mod outlet;
mod pace;
mod peek;
mod python;
mod recall;
mod recorder;
mod records;
mod ring;
mod sampler;
mod settings;
mod sites;
mod spool;
mod takes;
mod tensors;
mod thread;
mod toll;
mod torch;
mod window;

use recorder::Recorder;
use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` so that no panic reaches the C caller.
fn guarded<T>(fallback: T, work: impl FnOnce() -> Option<T>) -> T {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok().flatten().unwrap_or(fallback)
}

/// Called by the CUDA driver when it starts, through `CUDA_INJECTION64_PATH`.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    guarded((), || Recorder::get().map(Recorder::start_cuda));
    1
}

/// Called by each copy of NVTX in the target at its first use, through `NVTX_INJECTION64_PATH`.
///
/// # Safety
/// `export_table` must be NVTX's `GetExportTable`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(export_table: nvtx::GetExportTable) -> c_int {
    // SAFETY: the caller's promise is passed on.
    guarded(0, || Recorder::get().and_then(|_| unsafe { nvtx::attach(export_table) }).map(|()| 1))
}

/// Called by each of NVTX's extensions at its first use. NVTX makes no-ops of the functions that are left out.
///
/// # Safety
/// `extension` must be NVTX's description of that extension.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtxExtension(extension: *const nvtx::Extension) -> c_int {
    // SAFETY: the caller's promise is passed on.
    guarded((), || Recorder::get().and_then(|_| unsafe { nvtx::attach_extension(extension) }));
    1
}
