//! What the records of one process refer to by number.

use super::schema::{CounterName, Dispatch, Domain, Handle, MemoryRecord, Symbol};
use crate::import::rocprof::recording::Recording;
use crate::import::rocprof::records::{self, Job};
use crate::limits;
use anyhow::Result;
use rustc_hash::FxHashMap;

struct Kernel {
    name: String,
    registers: i64,
}

#[derive(Default)]
pub struct Names {
    kernels: FxHashMap<u64, Kernel>,
    pub domains: Vec<Option<Domain>>,
    /// Of ranges, by their correlation ids.
    pub messages: FxHashMap<u64, String>,
    pub counters: FxHashMap<u64, String>,
    bytes: usize,
}

impl Names {
    fn spend(&mut self, name: &str) -> Result<()> {
        self.bytes += size_of::<String>() + name.len();
        if self.bytes > limits::ALL_NAMES_BYTES {
            return Err(limits::too_large("the length of all names together", limits::ALL_NAMES_BYTES));
        }
        Ok(())
    }

    pub fn add_counter(&mut self, counter: CounterName) -> Result<()> {
        self.spend(&counter.name)?;
        self.counters.insert(counter.id.handle, counter.name);
        Ok(())
    }

    pub fn add_kernel(&mut self, symbol: Symbol) -> Result<()> {
        let name = records::kernel_name(&symbol.kernel_name, &symbol.formatted_kernel_name);
        let registers = i64::from(symbol.arch_vgpr_count) + i64::from(symbol.accum_vgpr_count);
        self.kernels.insert(symbol.kernel_id, Kernel { name: name.to_owned(), registers });
        self.spend(name)
    }

    /// The domain and the name of an operation.
    pub fn operation(&self, kind: u32, operation: u32) -> Option<(&str, &str)> {
        let domain = self.domains.get(kind as usize)?.as_ref()?;
        Some((&domain.kind, domain.operations.get(operation as usize)?))
    }

    /// Empty if it is not known.
    pub fn of_memory(&self, record: &MemoryRecord) -> &str {
        self.operation(record.kind, record.operation).map_or("", |(_, name)| name)
    }

    pub fn job(&self, dispatch: &Dispatch, recording: &mut Recording) -> Result<Job> {
        let launch = &dispatch.dispatch_info;
        let kernel = self.kernels.get(&launch.kernel_id);
        let shape = records::shape(
            launch.grid_size.all(),
            launch.workgroup_size.all(),
            kernel.map(|kernel| kernel.registers),
            launch.group_segment_size.map(i64::from),
        );
        Ok(Job {
            activity: recording.kernel(kernel.map_or("", |kernel| &kernel.name), shape)?,
            agent: launch.agent_id.agent(),
            target: None,
            queue: Some(launch.queue_id.id()),
            stream: dispatch.stream_id.map(Handle::id),
            start: dispatch.start_timestamp,
            end: dispatch.end_timestamp,
            correlation: dispatch.correlation_id.internal as u32,
        })
    }
}
