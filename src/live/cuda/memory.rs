//! Device memory and mapped host memory that free themselves, and copies to and from them.

use super::{Entry, Gpu};
use crate::model::{CopyKind, MemoryKind};
use crate::units;
use anyhow::{Result, ensure};
use cudarc::driver::sys;
use std::ffi::c_void;
use std::ops::Range;

/// The smallest page of any host.
const PAGE_BYTES: usize = 4096;

pub struct Memory<'g> {
    gpu: &'g Gpu,
    address: u64,
    /// Null for device memory.
    host: *mut c_void,
    bytes: usize,
}

/// A part of an allocation.
#[derive(Clone, Copy)]
pub struct Span<'m> {
    memory: &'m Memory<'m>,
    offset: usize,
    pub bytes: usize,
}

impl<'g> Memory<'g> {
    /// `pinned` memory is the host's, mapped into the GPU's address space.
    pub fn new(gpu: &'g Gpu, bytes: usize, pinned: bool) -> Result<Self> {
        let mut address = 0;
        let mut host = std::ptr::null_mut();
        // SAFETY: each call writes one pointer to a live variable.
        let allocated = unsafe {
            if pinned {
                cu!(cuMemHostAlloc(&raw mut host, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP))
                    .and_then(|()| cu!(cuMemHostGetDevicePointer_v2(&raw mut address, host, 0)))
            } else {
                cu!(cuMemAlloc_v2(&raw mut address, bytes))
            }
        };
        allocated.map_err(|status| {
            let place = match gpu.free_bytes() {
                _ if pinned => " of pinned memory".to_owned(),
                Ok(free) => format!(", with {} free,", units::bytes(free as u64)),
                Err(_) => String::new(),
            };
            status.about(&format!("allocating {}{place}", units::bytes(bytes as u64)))
        })?;
        let memory = Self { gpu, address, host, bytes };
        memory.note(true);
        Ok(memory)
    }

    fn note(&self, is_alloc: bool) {
        let kind = if self.host.is_null() { MemoryKind::Device } else { MemoryKind::Pinned };
        let time = self.gpu.now();
        let address = self.address;
        let bytes = self.bytes as u64;
        self.gpu.note(Entry::Memory { time, is_alloc, kind, address, bytes });
    }

    /// The range is cut to the allocation.
    pub fn span(&self, range: Range<usize>) -> Span<'_> {
        let end = range.end.min(self.bytes);
        let offset = range.start.min(end);
        Span { memory: self, offset, bytes: end - offset }
    }

    pub fn all(&self) -> Span<'_> {
        self.span(0..self.bytes)
    }
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        if self.gpu.is_hung() {
            return;
        }
        // SAFETY: the allocation is this value's own, and freeing waits for the work that uses it.
        let freed = unsafe {
            if self.host.is_null() { cu!(cuMemFree_v2(self.address)) } else { cu!(cuMemFreeHost(self.host)) }
        };
        if freed.is_ok() {
            self.note(false);
        }
    }
}

impl Span<'_> {
    pub fn address(self) -> u64 {
        self.memory.address + self.offset as u64
    }

    /// Queues a memset.
    pub fn fill(self, byte: u8) -> Result<()> {
        // SAFETY: the span lies within a live allocation.
        Ok(unsafe { cu!(cuMemsetD8Async(self.address(), byte, self.bytes, self.memory.gpu.stream)) }?)
    }

    /// Queues a copy, which is not entered in the ledger.
    pub fn copy_from(self, source: Span) -> Result<()> {
        ensure!(self.bytes == source.bytes, "a copy's two sides differ in size");
        // SAFETY: both spans lie within live allocations, and are of one size.
        Ok(unsafe {
            cu!(cuMemcpyAsync(self.address(), source.address(), self.bytes, self.memory.gpu.stream))
        }?)
    }

    /// # Safety
    /// Each address must be valid for `self.bytes` bytes.
    unsafe fn transfer(self, to: u64, from: u64, kind: CopyKind) -> Result<()> {
        let gpu = self.memory.gpu;
        gpu.finish()?;
        let start = gpu.now();
        // SAFETY: the caller vouches for the addresses, and the copy is over before this returns. Host and
        // device share one address space on every 64-bit system.
        unsafe { cu!(cuMemcpyAsync(to, from, self.bytes, gpu.stream)) }?;
        gpu.finish()?;
        let kind = if self.memory.host.is_null() { kind } else { CopyKind::HostToHost };
        gpu.note(Entry::Transfer { start, duration: gpu.now() - start, kind, bytes: self.bytes as u64 });
        Ok(())
    }

    pub fn write(self, bytes: &[u8]) -> Result<()> {
        ensure!(self.bytes == bytes.len(), "a copy's two sides differ in size");
        // SAFETY: the span and the slice are live, and of one size.
        unsafe { self.transfer(self.address(), bytes.as_ptr() as u64, CopyKind::HostToDevice) }
    }

    pub fn read_into(self, bytes: &mut [u8]) -> Result<()> {
        ensure!(self.bytes == bytes.len(), "a copy's two sides differ in size");
        // SAFETY: the span and the slice are live, and of one size.
        unsafe { self.transfer(bytes.as_mut_ptr() as u64, self.address(), CopyKind::DeviceToHost) }
    }

    pub fn read(self) -> Result<Vec<u8>> {
        let mut bytes = crate::live::data::zeroed(self.bytes)?;
        // New pages are faulted in here, so that this does not count as the transfer's time.
        bytes.iter_mut().step_by(PAGE_BYTES).for_each(|byte| *byte = 1);
        self.read_into(&mut bytes)?;
        Ok(bytes)
    }
}
