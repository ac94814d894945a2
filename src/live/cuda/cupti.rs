//! The start and end of each kernel of this process, as the GPU itself stamps them.

use super::Gpu;
use crate::abi::{self, ANOTHER_SUBSCRIBER, FLUSH_FORCED, kind::CONCURRENT_KERNEL};
use crate::model::Ns;
use crate::toolkit::{Issue, Library};
use anyhow::{Result, bail};
use std::ffi::{CStr, c_void};
use std::sync::{Mutex, OnceLock, PoisonError};

/// Room for about a thousand records, which is many batches.
const BUFFER_WORDS: usize = 32 << 10;

static LIBRARY: OnceLock<&libloading::Library> = OnceLock::new();
static RECORDS: Mutex<Vec<Record>> = Mutex::new(Vec::new());

pub struct Record {
    pub start: Ns,
    pub end: Ns,
    pub symbol: String,
}

pub struct Cupti {
    library: &'static libloading::Library,
    /// CUPTI's clock minus `Gpu::now`.
    offset: Ns,
}

extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}

unsafe extern "C" fn request(buffer: *mut *mut u8, bytes: *mut usize, most_records: *mut usize) {
    let words = Box::into_raw(vec![0_u64; BUFFER_WORDS].into_boxed_slice());
    // SAFETY: CUPTI passes three places to write to.
    unsafe {
        *buffer = words.cast();
        *bytes = BUFFER_WORDS * size_of::<u64>();
        *most_records = 0;
    }
}

unsafe extern "C" fn complete(_: *mut c_void, _: u32, buffer: *mut u8, _: usize, filled: usize) {
    let Some(library) = LIBRARY.get() else { return };
    if buffer.is_null() {
        return;
    }
    let mut records = RECORDS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut record = std::ptr::null_mut();
    // SAFETY: the buffer came from `request`, and CUPTI is done with it. Each record that it steps to is whole,
    // and a kernel's name stays valid for the life of the process.
    unsafe {
        while foreign!(library, cuptiActivityGetNextRecord(buffer => *mut u8, filled => usize, &raw mut record => *mut *mut u8)).is_ok() {
            if record.cast::<u32>().read_unaligned() == CONCURRENT_KERNEL {
                let kernel = record.cast::<abi::Kernel>().read_unaligned();
                let symbol = if kernel.name.is_null() { c"" } else { CStr::from_ptr(kernel.name) };
                let symbol = symbol.to_string_lossy().into_owned();
                records.push(Record { start: kernel.start.cast_signed(), end: kernel.end.cast_signed(), symbol });
            }
        }
        drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer.cast::<u64>(), BUFFER_WORDS)));
    }
}

impl Cupti {
    pub fn start(gpu: &Gpu) -> Result<Self> {
        let loaded = Library::Cupti.load(None, Some(gpu.card.cuda_major())).map_err(Issue::briefly)?;
        let library = *LIBRARY.get_or_init(|| loaded.library);
        let mut subscriber = std::ptr::null_mut();
        let mut now = 0;
        // SAFETY: the signatures are the documented ones, and the callbacks live as long as the process.
        unsafe {
            match foreign!(library, cuptiSubscribe(&raw mut subscriber => *mut *mut c_void, ignore => abi::OnCall, std::ptr::null() => *const c_void))
            {
                Err(status) if status.code == Some(ANOTHER_SUBSCRIBER) => {
                    bail!("another profiler is using CUPTI")
                }
                subscribed => subscribed?,
            }
            foreign!(library, cuptiActivityRegisterCallbacks(request => abi::OnRequest, complete => abi::OnComplete))?;
            foreign!(library, cuptiActivityEnable(CONCURRENT_KERNEL => u32))?;
            foreign!(library, cuptiGetTimestamp(&raw mut now => *mut Ns))?;
        }
        Ok(Self { library, offset: now - gpu.now() })
    }

    /// The kernels since the last call, in order and on `Gpu::now`. None may still be running.
    /// One whose times CUPTI lost is left out.
    pub fn take(&self) -> Result<Vec<Record>> {
        // SAFETY: the signature is the documented one.
        unsafe { foreign!(self.library, cuptiActivityFlushAll(FLUSH_FORCED => u32)) }?;
        let mut records = std::mem::take(&mut *RECORDS.lock().unwrap_or_else(PoisonError::into_inner));
        records.retain(|record| 0 < record.start && record.start <= record.end);
        records.sort_by_key(|record| record.start);
        for record in &mut records {
            record.start -= self.offset;
            record.end -= self.offset;
        }
        Ok(records)
    }
}

impl Drop for Cupti {
    fn drop(&mut self) {
        // SAFETY: the signature is the documented one. If it fails, records go on being collected and are not read.
        let _ = unsafe { foreign!(self.library, cuptiActivityDisable(CONCURRENT_KERNEL => u32)) };
    }
}
