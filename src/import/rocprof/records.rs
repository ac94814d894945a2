//! What the records of every format come to.

use super::host::Span;
use crate::limits;
use crate::model::{Activity, CopyKind, Device, Ns, Shape};
use serde_json::Value;

/// A processor, as a record refers to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Agent {
    /// Among CPUs and GPUs together, or a handle.
    Listed(i64),
    Gpu(u32),
    Cpu,
}

/// A kernel's dispatch, or a copy.
#[derive(Clone, Copy)]
pub struct Job {
    pub activity: Activity,
    pub agent: Agent,
    /// Of a copy.
    pub target: Option<Agent>,
    pub queue: Option<i64>,
    /// 0 is the default stream, and also stands for work that did not come through HIP.
    pub stream: Option<i64>,
    pub start: Ns,
    pub end: Ns,
    pub correlation: u32,
}

impl Job {
    /// Negative, and so invalid, where the profiler lost a time.
    pub fn duration(&self) -> Ns {
        if self.start == 0 { -1 } else { self.end.saturating_sub(self.start) }
    }
}

/// A row of a summary.
pub struct Sum {
    pub activity: Activity,
    pub count: u64,
    pub ns: f64,
}

pub struct Allocation {
    pub span: Span,
    pub address: u64,
    /// `None` for a release, which names only its address.
    pub block: Option<Block>,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub agent: Agent,
    pub bytes: u64,
}

/// A launch as AMD states it: the grid counts threads, and not blocks. Local memory is static and dynamic together.
pub fn shape(
    threads: [Option<i64>; 3],
    workgroup: [Option<i64>; 3],
    registers: Option<i64>,
    local_bytes: Option<i64>,
) -> Shape {
    let small = |value: Option<i64>| u32::try_from(value?).ok();
    let side = |at: usize| small(workgroup[at]).filter(|side| *side > 0);
    let blocks = |at: usize| u32::try_from(u64::try_from(threads[at]?).ok()?.div_ceil(side(at)?.into())).ok();
    let all = |one: &dyn Fn(usize) -> Option<u32>| Some([one(0)?, one(1)?, one(2)?]);
    Shape {
        grid: all(&blocks),
        block: all(&side),
        registers: small(registers).filter(|count| *count > 0),
        static_shared_bytes: None,
        dynamic_shared_bytes: small(local_bytes),
    }
}

/// The copy or the fill that a name such as `MEMORY_COPY_HOST_TO_DEVICE` or `CopyHostToDevice` stands for.
pub fn transfer(name: &str, bytes: Option<i64>) -> Option<Activity> {
    let bytes = bytes.and_then(|bytes| u64::try_from(bytes).ok()).filter(|bytes| *bytes < limits::COPY_BYTES);
    let kind = match name.strip_prefix("MEMORY_COPY_").unwrap_or(name) {
        "HOST_TO_DEVICE" | "CopyHostToDevice" | "CopyHostToDevice2D" => CopyKind::HostToDevice,
        "DEVICE_TO_HOST" | "CopyDeviceToHost" | "CopyDeviceToHost2D" => CopyKind::DeviceToHost,
        "DEVICE_TO_DEVICE" | "CopyDeviceToDevice" | "CopyDeviceToDevice2D" => CopyKind::DeviceToDevice,
        "HOST_TO_HOST" => CopyKind::HostToHost,
        "FillBuffer" => return Some(Activity::Memset { bytes }),
        "async-copy" => CopyKind::Unknown,
        _ => return None,
    };
    Some(Activity::Copy { kind, pageable: None, bytes })
}

/// Like `transfer`, for a record that is known to be a copy.
pub fn copy(name: &str, bytes: Option<i64>) -> Activity {
    transfer(name, bytes).unwrap_or(Activity::Copy { kind: CopyKind::Unknown, pageable: None, bytes: None })
}

/// The name of a kernel that has a mangled one and one for show, which `--truncate-kernels` cuts down to a word.
pub fn kernel_name<'a>(mangled: &'a str, shown: &'a str) -> &'a str {
    let is_cut = mangled.starts_with("_Z") && !shown.contains('(');
    if is_cut || shown.is_empty() { mangled } else { shown }
}

/// A GPU from the properties of its agent, whose names are the same in every format.
pub fn gpu(index: u32, property: impl Fn(&str) -> Option<String>) -> Device {
    let text = |name| property(name).filter(|text| !text.is_empty());
    let number = |name| text(name)?.parse::<u32>().ok().filter(|number| *number > 0);
    Device {
        index,
        name: text("product_name").or_else(|| Some(format!("AMD {}", text("name")?))),
        sm_count: number("cu_count"),
        clock_hz: number("max_engine_clk_fcompute").map(|mhz| u64::from(mhz) * 1_000_000),
        warp_size: number("wave_front_size"),
        ..Device::default()
    }
}

/// A field of a JSON object, such as an agent, as text.
pub fn property(object: &Value, name: &str) -> Option<String> {
    match &object[name] {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
