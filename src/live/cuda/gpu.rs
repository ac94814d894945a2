//! One GPU's context and stream, and a ledger of the memory and transfers that go through them.

use super::status::{NOT_READY, Status, text_in};
use crate::error::problem;
use crate::model::{CopyKind, Device, Diagnostic, MemoryKind, Ns};
use crate::toolkit::Driver;
use crate::units;
use anyhow::Result;
use cudarc::driver::sys::{self, CUdevice_attribute::*};
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

/// A wait spins for so long, and then sleeps between looks.
const SPIN: Duration = Duration::from_millis(5);
const NAP: Duration = Duration::from_micros(200);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub device: Device,
    pub uuid: String,
    pub l2_bytes: usize,
    pub driver_version: Option<String>,
    pub cuda_version: u32,
}

/// Times are on `Gpu::now`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Entry {
    Memory { time: Ns, is_alloc: bool, kind: MemoryKind, address: u64, bytes: u64 },
    Transfer { start: Ns, duration: Ns, kind: CopyKind, bytes: u64 },
}

pub struct Gpu {
    pub card: Card,
    handle: sys::CUdevice,
    pub(super) stream: sys::CUstream,
    origin: Instant,
    /// A kernel outlasted its time. Whatever is freed now would wait for it.
    is_hung: Cell<bool>,
    ledger: RefCell<Vec<Entry>>,
}

fn attribute(handle: sys::CUdevice, which: sys::CUdevice_attribute) -> Result<u32, Status> {
    let mut value = 0;
    // SAFETY: the driver writes one integer.
    unsafe { cu!(cuDeviceGetAttribute(&raw mut value, which, handle)) }.map(|()| value.unsigned_abs())
}

fn describe(driver: &Driver, handle: sys::CUdevice, index: u32) -> Result<Card> {
    let mut name = [0_u8; 256];
    let mut uuid = sys::CUuuid { bytes: [0; 16] };
    let mut memory = 0;
    // SAFETY: each call writes to a live variable, and no more than the length that it is given.
    unsafe {
        cu!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, handle))?;
        cu!(cuDeviceGetUuid_v2(&raw mut uuid, handle))?;
        cu!(cuDeviceTotalMem_v2(&raw mut memory, handle))?;
    }
    let needed = |which| attribute(handle, which);
    let known = |which| needed(which).ok().filter(|value| *value > 0);
    let hertz = |which| known(which).map(|khz| u64::from(khz) * 1000);
    let memory_bus =
        hertz(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE).zip(known(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH));
    let warp_size = known(CU_DEVICE_ATTRIBUTE_WARP_SIZE);
    let device = Device {
        index,
        name: Some(text_in(&name)),
        sm_count: Some(needed(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?),
        compute_capability: Some((
            needed(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            needed(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        )),
        clock_hz: hertz(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
        memory_bytes: Some(memory as u64),
        // Memory transfers on both edges of its clock.
        memory_bytes_per_s: memory_bus.map(|(hertz, bits)| 2 * hertz * u64::from(bits) / 8),
        warp_size,
        max_warps_per_sm: known(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)
            .zip(warp_size)
            .map(|(threads, warp)| threads / warp),
        max_blocks_per_sm: known(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
        registers_per_sm: known(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
        shared_bytes_per_sm: known(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
        ..Device::default()
    };
    Ok(Card {
        device,
        uuid: uuid.bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        l2_bytes: needed(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
        driver_version: driver.version(),
        cuda_version: driver.cuda_version,
    })
}

impl Card {
    pub fn cuda_major(&self) -> u32 {
        self.cuda_version / 1000
    }

    /// 90 for compute capability 9.0.
    pub fn architecture(&self) -> u32 {
        self.device.compute_capability.map_or(0, |(major, minor)| major * 10 + minor)
    }

    pub fn name(&self) -> &str {
        self.device.name.as_deref().unwrap_or_default()
    }
}

impl Gpu {
    pub fn open(driver: &Driver, index: u32) -> Result<Self> {
        let mut handle = 0;
        let mut context = std::ptr::null_mut();
        let mut stream = std::ptr::null_mut();
        let ordinal = i32::try_from(index).unwrap_or(i32::MAX);
        // SAFETY: each call writes to a live variable, or takes a handle that the call before it gave.
        unsafe {
            cu!(cuInit(0)).map_err(|status| status.about("starting CUDA"))?;
            cu!(cuDeviceGet(&raw mut handle, ordinal))
                .map_err(|status| status.about(&format!("opening GPU {index}")))?;
            cu!(cuDevicePrimaryCtxRetain(&raw mut context, handle))?;
            cu!(cuCtxSetCurrent(context))?;
            cu!(cuStreamCreate(&raw mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        }
        let card = describe(driver, handle, index)?;
        Ok(Self {
            card,
            handle,
            stream,
            origin: Instant::now(),
            is_hung: Cell::new(false),
            ledger: RefCell::default(),
        })
    }

    /// The host's clock, since the GPU was opened.
    pub fn now(&self) -> Ns {
        self.origin.elapsed().as_nanos() as Ns
    }

    pub fn free_bytes(&self) -> Result<usize> {
        let mut free = 0;
        let mut total = 0;
        // SAFETY: the driver writes two sizes.
        unsafe { cu!(cuMemGetInfo_v2(&raw mut free, &raw mut total)) }?;
        Ok(free)
    }

    /// Waits for work that is known to end.
    pub fn finish(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        Ok(unsafe { cu!(cuStreamSynchronize(self.stream)) }?)
    }

    /// Waits for launches of the user's kernel, which may not end. `timeout` is for each.
    pub fn finish_within(&self, timeout: Duration, launches: u32) -> Result<()> {
        let start = Instant::now();
        let patience = timeout.saturating_mul(launches);
        loop {
            // SAFETY: the stream lives as long as `self`.
            match unsafe { cu!(cuStreamQuery(self.stream)) } {
                Err(Status { code: Some(NOT_READY), .. }) if start.elapsed() > patience => break,
                Err(Status { code: Some(NOT_READY), .. }) if start.elapsed() > SPIN => {
                    std::thread::sleep(NAP)
                }
                Err(Status { code: Some(NOT_READY), .. }) => std::hint::spin_loop(),
                done => return done.map_err(|status| status.about("the kernel")),
            }
        }
        self.is_hung.set(true);
        let message = format!("the kernel was still running after {}", units::time(timeout.as_nanos() as Ns));
        Err(problem(Diagnostic::Timeout, message, "Look for a loop that does not end, or raise --timeout."))
    }

    pub(super) fn is_hung(&self) -> bool {
        self.is_hung.get()
    }

    /// After a fault or a timeout, CUDA cannot be used again in this process.
    pub fn is_lost(&self) -> bool {
        self.is_hung() || self.finish().is_err()
    }

    pub(super) fn note(&self, entry: Entry) {
        self.ledger.borrow_mut().push(entry);
    }

    pub fn take_ledger(&self) -> Vec<Entry> {
        self.ledger.take()
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if !self.is_hung() {
            // SAFETY: all that uses the stream or the context borrows `self`, and so is gone. After a fault
            // these calls fail, and the end of the process releases both.
            let _ = unsafe {
                (cu!(cuStreamDestroy_v2(self.stream)), cu!(cuDevicePrimaryCtxRelease_v2(self.handle)))
            };
        }
    }
}
