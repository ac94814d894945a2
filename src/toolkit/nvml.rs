//! NVML, the driver's library for watching cards. It needs no permission, and is only read from.
#![allow(unsafe_code)]

use super::{Issue, Library};
use crate::model::{Diagnostic, Reasons, Vitals};
use std::ffi::CStr;
use std::ptr::null_mut;

const SM_CLOCK: u32 = 1;
const MEMORY_CLOCK: u32 = 2;
const DIE_SENSOR: u32 = 0;
const INSUFFICIENT_SIZE: u32 = 7;
/// What NVML itself answers for a function that its driver lacks.
const FUNCTION_NOT_FOUND: u32 = 13;
/// `NVML_DEVICE_UUID_V2_BUFFER_SIZE`
const UUID_BYTES: usize = 96;
/// Room for the entries that come between asking for a list's length and asking for the list.
const SPARE_ENTRIES: u32 = 16;

/// `nvmlProcessInfo_v2_t`
#[repr(C)]
#[derive(Clone, Default)]
struct ProcessInfo {
    pid: u32,
    bytes: u64,
    instances: [u32; 2],
}

/// `nvmlProcessUtilizationSample_t`
#[repr(C)]
#[derive(Clone, Default)]
pub struct ProcessLoad {
    pub pid: u32,
    pub unix_us: u64,
    pub sm_pct: u32,
    other_units_pct: [u32; 3],
}

/// Calls one of NVML's functions for its status. The caller vouches for the types.
macro_rules! nvml {
    ($library:expr, $name:expr, fn($($type:ty),*), $($argument:expr),*) => {
        $library.get::<unsafe extern "C" fn($($type),*) -> u32>($name)
            .map_or(FUNCTION_NOT_FOUND, |function| function($($argument),*))
    };
}

/// One whole card, whatever CUDA_VISIBLE_DEVICES says.
pub struct Gauges {
    library: &'static libloading::Library,
    handle: usize,
    /// As nvidia-smi writes it.
    pub uuid: String,
}

/// A list that NVML gives by `ask(entries, count)`, first asked for its length.
fn list<T: Clone + Default>(ask: impl Fn(*mut T, *mut u32) -> u32) -> Option<Vec<T>> {
    let mut count = 0;
    if ![0, INSUFFICIENT_SIZE].contains(&ask(null_mut(), &raw mut count)) {
        return None;
    }
    if count == 0 {
        return Some(Vec::new());
    }
    count = count.saturating_add(SPARE_ENTRIES);
    let mut entries = vec![T::default(); count as usize];
    let status = ask(entries.as_mut_ptr(), &raw mut count);
    entries.truncate(count as usize);
    (status == 0).then_some(entries)
}

impl Gauges {
    pub fn of_all_cards() -> Result<Vec<Self>, Issue> {
        let loaded = Library::Nvml.load(None, None)?;
        let library = loaded.library;
        let mut count = 0;
        // SAFETY: the signatures are those of nvml.h, and the pointer is to a live local.
        let status = unsafe {
            match nvml!(library, "nvmlInit_v2", fn(),) {
                0 => nvml!(library, "nvmlDeviceGetCount_v2", fn(*mut u32), &raw mut count),
                status => status,
            }
        };
        if status != 0 {
            let message = format!("{} does not start: NVML error {status}", loaded.path.display());
            return Err(Issue::new(Diagnostic::NvmlBroken, message, "Check that `nvidia-smi` works."));
        }
        // A job may be shut out of some cards.
        Ok((0..count).filter_map(|index| Self::open(library, index)).collect())
    }

    fn open(library: &'static libloading::Library, index: u32) -> Option<Self> {
        let mut handle = 0;
        let mut uuid = [0_u8; UUID_BYTES];
        let room = UUID_BYTES as u32;
        // SAFETY: the signatures are those of nvml.h, and NVML writes no more than the room that it is given.
        let is_open = unsafe {
            nvml!(library, "nvmlDeviceGetHandleByIndex_v2", fn(u32, *mut usize), index, &raw mut handle) == 0
                && nvml!(
                    library,
                    "nvmlDeviceGetUUID",
                    fn(usize, *mut u8, u32),
                    handle,
                    uuid.as_mut_ptr(),
                    room
                ) == 0
        };
        let uuid = CStr::from_bytes_until_nul(&uuid).ok()?.to_string_lossy().into_owned();
        is_open.then_some(Self { library, handle, uuid })
    }

    /// # Safety
    /// The function must take a card, and a pointer to a `T` that it fills.
    unsafe fn value<T: Default>(&self, name: &str) -> Option<T> {
        let mut value = T::default();
        // SAFETY: the caller's promise.
        let status = unsafe { nvml!(self.library, name, fn(usize, *mut T), self.handle, &raw mut value) };
        (status == 0).then_some(value)
    }

    /// # Safety
    /// The function must take a card, an enum, and a pointer to a number that it fills.
    unsafe fn value_of(&self, name: &str, which: u32) -> Option<u32> {
        let mut value = 0;
        // SAFETY: the caller's promise.
        let status = unsafe {
            nvml!(self.library, name, fn(usize, u32, *mut u32), self.handle, which, &raw mut value)
        };
        (status == 0 && value > 0).then_some(value)
    }

    pub fn vitals(&self) -> Vitals {
        let watts = |milliwatts: u32| milliwatts.saturating_add(500) / 1000;
        // SAFETY: each function has that form in nvml.h.
        unsafe {
            let reasons = self
                .value("nvmlDeviceGetCurrentClocksEventReasons")
                .or_else(|| self.value("nvmlDeviceGetCurrentClocksThrottleReasons"));
            Vitals {
                sm_mhz: self.value_of("nvmlDeviceGetClockInfo", SM_CLOCK),
                top_sm_mhz: self.value_of("nvmlDeviceGetMaxClockInfo", SM_CLOCK),
                memory_mhz: self.value_of("nvmlDeviceGetClockInfo", MEMORY_CLOCK),
                power_w: self.value("nvmlDeviceGetPowerUsage").map(watts),
                power_limit_w: self.value("nvmlDeviceGetEnforcedPowerLimit").map(watts),
                default_power_limit_w: self.value("nvmlDeviceGetPowerManagementDefaultLimit").map(watts),
                temperature_c: self.value_of("nvmlDeviceGetTemperature", DIE_SENSOR),
                reasons: reasons.map(Reasons),
            }
        }
    }

    /// The processes with a CUDA context. In a container, their ids may be the host's.
    pub fn processes(&self) -> Option<Vec<u32>> {
        let ask = |name: &str| {
            // SAFETY: both versions have this signature, and `list` gives room for `count` entries.
            list(|entries, count| unsafe {
                nvml!(self.library, name, fn(usize, *mut u32, *mut ProcessInfo), self.handle, count, entries)
            })
        };
        let processes = ask("nvmlDeviceGetComputeRunningProcesses_v3")
            .or_else(|| ask("nvmlDeviceGetComputeRunningProcesses_v2"))?;
        Some(processes.iter().map(|process| process.pid).collect())
    }

    /// The processes that have worked since a time. `None` if none has, or the driver does not tell.
    pub fn loads_since(&self, unix_us: u64) -> Option<Vec<ProcessLoad>> {
        let name = "nvmlDeviceGetProcessUtilization";
        // SAFETY: that is its signature, and `list` gives room for `count` entries.
        list(|entries, count| unsafe {
            nvml!(
                self.library,
                name,
                fn(usize, *mut ProcessLoad, *mut u32, u64),
                self.handle,
                entries,
                count,
                unix_us
            )
        })
    }
}
