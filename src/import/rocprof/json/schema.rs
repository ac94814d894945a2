//! The fields of rocprofv3's records that are read.

use crate::import::rocprof::host::Span;
use crate::import::rocprof::records::{self, Agent, Allocation, Block, Job};
use crate::model::Ns;
use serde::Deserialize;

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Handle {
    pub handle: u64,
}

impl Handle {
    pub fn id(self) -> i64 {
        self.handle as i64
    }

    pub fn agent(self) -> Agent {
        Agent::Listed(self.id())
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Correlation {
    pub internal: u64,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Sides {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

impl Sides {
    pub fn all(self) -> [Option<i64>; 3] {
        [self.x, self.y, self.z].map(|side| Some(side.into()))
    }
}

#[derive(Deserialize)]
pub struct Launch {
    pub agent_id: Handle,
    pub queue_id: Handle,
    pub kernel_id: u64,
    #[serde(default)]
    pub dispatch_id: i64,
    pub group_segment_size: Option<u32>,
    pub workgroup_size: Sides,
    pub grid_size: Sides,
}

#[derive(Deserialize)]
pub struct Dispatch {
    pub correlation_id: Correlation,
    /// Counters had no times before ROCm 6.3.
    #[serde(default)]
    pub start_timestamp: Ns,
    #[serde(default)]
    pub end_timestamp: Ns,
    pub dispatch_info: Launch,
    pub stream_id: Option<Handle>,
}

#[derive(Deserialize)]
pub struct Call {
    pub kind: u32,
    pub operation: u32,
    pub thread_id: u64,
    pub correlation_id: Correlation,
    pub start_timestamp: Ns,
    pub end_timestamp: Ns,
}

impl Call {
    pub fn span(&self) -> Span {
        Span {
            tid: self.thread_id,
            start: self.start_timestamp,
            end: self.end_timestamp,
            correlation: self.correlation_id.internal as u32,
        }
    }
}

/// A copy or an allocation.
#[derive(Deserialize)]
pub struct MemoryRecord {
    pub kind: u32,
    pub operation: u32,
    #[serde(default)]
    pub thread_id: u64,
    pub correlation_id: Correlation,
    pub start_timestamp: Ns,
    pub end_timestamp: Ns,
    #[serde(default, alias = "src_agent_id")]
    pub agent_id: Handle,
    pub dst_agent_id: Option<Handle>,
    #[serde(alias = "allocation_size")]
    pub bytes: Option<u64>,
    pub stream_id: Option<Handle>,
    pub address: Option<Address>,
}

impl MemoryRecord {
    /// `operation` is its operation's name.
    pub fn copy(&self, operation: &str) -> Job {
        Job {
            activity: records::copy(operation, self.bytes.map(|bytes| bytes as i64)),
            agent: self.agent_id.agent(),
            target: self.dst_agent_id.map(Handle::agent),
            queue: None,
            stream: self.stream_id.map(Handle::id),
            start: self.start_timestamp,
            end: self.end_timestamp,
            correlation: self.correlation_id.internal as u32,
        }
    }

    pub fn allocation(&self, operation: &str) -> Option<Allocation> {
        let address = match self.address.as_ref()? {
            Address::Hex(text) => u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()?,
            Address::Handle(Handle { handle: number }) | Address::Number(number) => *number,
        };
        let block = Block { agent: self.agent_id.agent(), bytes: self.bytes? };
        let span = Span {
            tid: self.thread_id,
            start: self.start_timestamp,
            end: self.end_timestamp,
            correlation: self.correlation_id.internal as u32,
        };
        Some(Allocation { span, address, block: operation.ends_with("ALLOCATE").then_some(block) })
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Address {
    Hex(String),
    Handle(Handle),
    Number(u64),
}

#[derive(Deserialize)]
pub struct Counted {
    pub dispatch_data: Dispatch,
    pub records: Vec<CounterValue>,
}

#[derive(Deserialize)]
pub struct CounterValue {
    pub counter_id: Handle,
    pub value: f64,
}

#[derive(Deserialize)]
pub struct CounterName {
    pub id: Handle,
    pub name: String,
}

#[derive(Deserialize)]
pub struct Symbol {
    pub kernel_id: u64,
    pub kernel_name: String,
    #[serde(default)]
    pub formatted_kernel_name: String,
    #[serde(default)]
    pub arch_vgpr_count: u32,
    #[serde(default)]
    pub accum_vgpr_count: u32,
}

#[derive(Deserialize)]
pub struct Domain {
    pub kind: String,
    pub operations: Vec<String>,
}

#[derive(Deserialize)]
pub struct Message {
    pub key: u64,
    pub value: String,
}
