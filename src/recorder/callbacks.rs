//! What CUPTI calls: around each traced call, and to get and give back the buffers for its records.

use crate::abi::{CallData, ResourceData, callback, domain};
use crate::format::{put_record, tag};
use crate::recorder::Recorder;
use crate::{calls, guarded, locked, os};
use std::ffi::c_void;
use std::sync::atomic::Ordering;

/// About 4,000 launches with their calls.
const BUFFER_BYTES: usize = 1 << 20;

pub unsafe extern "C" fn on_call(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    guarded((), || {
        let recorder = Recorder::existing()?;
        // SAFETY: CUPTI passes the data that belongs to the domain.
        unsafe {
            match (domain, id) {
                (domain::RESOURCE, callback::CONTEXT_CREATED) => recorder.write(tag::CONTEXT, &[], b""),
                (domain::RESOURCE, _) => {
                    calls::on_graph_node(recorder, id, data.cast::<ResourceData>().as_ref()?)?
                }
                // At their entry and at their exit, to the same effect.
                (domain::DRIVER, callback::PROFILER_START) => recorder.ask(true),
                (domain::DRIVER, callback::PROFILER_STOP) => recorder.ask(false),
                _ => calls::on_call(recorder, id, data.cast::<CallData>().as_ref()?)?,
            }
        }
        Some(())
    });
}

pub unsafe extern "C" fn on_request(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let memory = os::calloc(BUFFER_BYTES, 1);
    if let Some(recorder) = Recorder::existing() {
        recorder.lent_buffers.fetch_add((!memory.is_null()).into(), Ordering::Relaxed);
    }
    // SAFETY: CUPTI passes three pointers to fill. Given no memory, it drops records and counts them.
    unsafe {
        *buffer = memory;
        *size = if memory.is_null() { 0 } else { BUFFER_BYTES };
        *most_records = 0;
    }
}

pub unsafe extern "C" fn on_complete(
    context: *mut c_void,
    stream: u32,
    buffer: *mut u8,
    _: usize,
    filled: usize,
) {
    guarded((), || {
        let recorder = Recorder::existing()?;
        recorder.lent_buffers.fetch_sub((!buffer.is_null()).into(), Ordering::Relaxed);
        let cupti = recorder.cupti()?;
        let mut encoder = locked(&recorder.encoder);
        // SAFETY: these are this callback's arguments, and the buffer lives until it is freed below.
        let dropped = unsafe {
            cupti.records(buffer, filled).for_each(|record| encoder.encode(cupti, record));
            cupti.dropped(context, stream)
        };
        if dropped > 0 {
            put_record(&mut encoder.out, tag::DROPPED, &[dropped], b"");
        }
        locked(&recorder.outlet).append(&encoder.out);
        encoder.out.clear();
        Some(())
    });
    // SAFETY: the buffer came from `on_request`, and CUPTI has given it back.
    unsafe { os::free(buffer) };
}
