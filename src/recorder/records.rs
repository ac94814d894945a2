//! The way of the recorder's own records to the outlet. Most wait for the next flush, so that no launch waits for a file.

use crate::format::{put_record, tag};
use crate::recorder::Recorder;
use crate::thread::Shared;
use crate::{cupti, locked, orders, os};
use std::cell::Cell;
use std::sync::{Arc, Mutex};

/// Calls and ranges are written by their own thread once this many bytes wait, which bounds memory without a timer.
const MOST_PENDING_BYTES: usize = 4 << 20;

thread_local! {
    /// This thread's id, and the recorder under which it was looked up: a fork changes both.
    static THREAD: Cell<(*const Recorder, u64)> = const { Cell::new((std::ptr::null(), 0)) };
}

/// Records of the target's threads that are not written yet.
#[derive(Default)]
pub struct Pending {
    filling: Mutex<Vec<u8>>,
    writing: Mutex<Vec<u8>>,
}

impl Recorder {
    /// Moves every thread's calls to the records that the next flush writes.
    pub fn gather_calls(&self, threads: &[Arc<Shared>]) {
        threads.iter().for_each(|thread| thread.calls.empty(self, thread.id));
    }

    /// Writes a record at once.
    pub fn write(&self, tag: u8, fields: &[u64], text: &[u8]) {
        let mut record = Vec::new();
        put_record(&mut record, tag, fields, text);
        locked(&self.outlet).append(&record);
    }

    pub fn fail(&self, (what, status): cupti::Failure) {
        self.write(tag::FAILED, &[status.unsigned_abs().into()], what.as_bytes());
    }

    /// Notes an NVTX event of the calling thread.
    pub fn mark(&self, tag: u8, id: u64, name: &[u8]) {
        if THREAD.get().0 != self {
            THREAD.set((self, os::thread_id()));
        }
        self.note(tag, &[self.now(), THREAD.get().1, id], name);
    }

    /// Adds a record to those that the next flush writes. The sites must not be locked.
    pub fn note(&self, tag: u8, fields: &[u64], text: &[u8]) {
        let mut records = locked(&self.pending.filling);
        put_record(&mut records, tag, fields, text);
        if records.len() > MOST_PENDING_BYTES {
            drop(records);
            self.write_pending();
            // A process that has ranges and no CUDA has no timer either.
            if self.cupti().is_none() && orders::is_stopped(&self.settings.folder) {
                self.set_listening(false);
            }
        }
    }

    pub fn write_pending(&self) {
        // Taking the spool first keeps the records in order.
        let mut spool = locked(&self.outlet);
        // The two buffers change places, so that the target's threads write to memory that is mapped already.
        let mut records = locked(&self.pending.writing);
        std::mem::swap(&mut *records, &mut *locked(&self.pending.filling));
        let definitions = std::mem::take(&mut locked(&self.sites).out);
        spool.append(&definitions);
        spool.append(&records);
        records.clear();
    }
}
