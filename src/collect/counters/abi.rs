//! The parameters of CUPTI's calls for PM sampling, as CUPTI 12.8 has them. Later versions only add fields at the end.
//!
//! Each begins with its size. That is the end of its last field, without padding.

use std::ffi::c_char;
use std::mem::offset_of;

pub trait Parameters: Default {
    const FUNCTION: &str;
    /// Where the last field ends.
    const SIZE: usize;
    fn set_size(&mut self, size: usize);
}

macro_rules! parameters {
    ($($name:ident for $function:literal { $($field:ident: $type:ty),* })*) => {$(
        #[repr(C)]
        #[derive(Default)]
        pub struct $name {
            pub header: Header,
            $(pub $field: $type,)*
        }

        impl Parameters for $name {
            const FUNCTION: &str = $function;
            const SIZE: usize = {
                let ends = [size_of::<Header>(), $(offset_of!($name, $field) + size_of::<$type>()),*];
                ends[ends.len() - 1]
            };

            fn set_size(&mut self, size: usize) {
                self.header.size = size;
            }
        }
    )*};
}

#[repr(C)]
#[derive(Default)]
pub struct Header {
    size: usize,
    private: usize,
}

/// One of CUPTI's objects.
pub type Handle = usize;
type Names = *const *const c_char;

parameters! {
    Initialize for "cuptiProfilerInitialize" {}
    Supported for "cuptiProfilerDeviceSupported" {
        device: i32, overall: u32, architecture: u32, sli: u32, virtual_gpu: u32, confidential: u32, mining: u32,
        wsl: u32, api: u32
    }
    ChipName for "cuptiDeviceGetChipName" { device: usize, name: *const c_char }
    Availability for "cuptiPmSamplingGetCounterAvailability" { device: usize, bytes: usize, image: *mut u8 }

    HostInitialize for "cuptiProfilerHostInitialize" {
        kind: u32, chip: *const c_char, availability: *const u8, host: Handle
    }
    HostDeinitialize for "cuptiProfilerHostDeinitialize" { host: Handle }
    AddMetrics for "cuptiProfilerHostConfigAddMetrics" { host: Handle, names: Names, count: usize }
    ConfigSize for "cuptiProfilerHostGetConfigImageSize" { host: Handle, bytes: usize }
    ConfigImage for "cuptiProfilerHostGetConfigImage" { host: Handle, bytes: usize, image: *mut u8 }
    Passes for "cuptiProfilerHostGetNumOfPasses" { bytes: usize, image: *mut u8, passes: usize }
    Evaluate for "cuptiProfilerHostEvaluateToGpuValues" {
        host: Handle, image: *const u8, bytes: usize, index: usize, names: Names, count: usize, values: *mut f64
    }

    Enable for "cuptiPmSamplingEnable" { device: usize, sampler: Handle }
    Disable for "cuptiPmSamplingDisable" { sampler: Handle }
    SetConfig for "cuptiPmSamplingSetConfig" {
        sampler: Handle, bytes: usize, image: *const u8, buffer_bytes: usize, interval: u64, trigger: u32,
        append_mode: u32
    }
    DataSize for "cuptiPmSamplingGetCounterDataSize" {
        sampler: Handle, names: Names, count: usize, most_samples: u32, bytes: usize
    }
    ClearData for "cuptiPmSamplingCounterDataImageInitialize" { sampler: Handle, bytes: usize, image: *mut u8 }
    Start for "cuptiPmSamplingStart" { sampler: Handle }
    Stop for "cuptiPmSamplingStop" { sampler: Handle }
    Decode for "cuptiPmSamplingDecodeData" {
        sampler: Handle, image: *mut u8, bytes: usize, stop_reason: u32, has_overflowed: u8
    }
    DataInfo for "cuptiPmSamplingGetCounterDataInfo" {
        image: *const u8, bytes: usize, total: usize, populated: usize, completed: usize
    }
    SampleInfo for "cuptiPmSamplingCounterDataGetSampleInfo" {
        sampler: Handle, image: *const u8, bytes: usize, index: usize, start: u64, end: u64
    }
}

/// As `cuptiGetVersion` gives it. There `SetConfig` got its last field.
pub const VERSION_12_8: u32 = 26;
pub const SET_CONFIG_SIZE_BEFORE: usize = offset_of!(SetConfig, append_mode);

/// For `Supported::api`, and for `HostInitialize::kind`.
pub const PM_SAMPLING_API: u32 = 3;
pub const PM_SAMPLING_HOST: u32 = 1;
/// The levels of support that refuse.
pub const UNSUPPORTED: u32 = 1;
pub const DISABLED: u32 = 2;
pub const BY_CYCLES: u32 = 0;
pub const BY_TIME: u32 = 1;
pub const KEEP_LATEST: u32 = 1;

pub mod status {
    pub const INVALID_OPERATION: u32 = 7;
    pub const OUT_OF_MEMORY: u32 = 8;
    pub const NOT_IMPLEMENTED: u32 = 11;
    pub const HARDWARE_BUSY: u32 = 26;
    pub const VIRTUAL_GPU: u32 = 33;
    pub const NO_PRIVILEGES: u32 = 35;
    pub const ANOTHER_SUBSCRIBER: u32 = 39;
    pub const NO_PRIVILEGES_ON_VIRTUAL_GPU: u32 = 40;
    pub const CONFIDENTIAL: u32 = 41;
    pub const MIG: u32 = 43;
    pub const WSL: u32 = 45;
}
