//! JAX and XLA events in JSON. They have no category: GPU work is what carries a `..._details` string and,
//! unlike the host's record of the same call, no `device_id`.

use super::event::{Event, integer, track, unescaped};
use super::xla::{self, Span};
use crate::ingest::{Builder, GpuSide};
use crate::model::{Device, Diagnostic, Warning};
use anyhow::Result;
use rustc_hash::FxHashMap;

/// XLA's export keeps the earliest events up to one of these numbers, by its version, and does not say so.
const EVENT_CAPS: [u64; 2] = [1_000_000, 5_000_000];

#[derive(Default)]
pub struct Reader {
    /// The GPU number of each process that is named `/device:GPU:n`.
    gpus: FxHashMap<u32, u32>,
    saw_work: bool,
    pub saw_host: bool,
    events: u64,
}

impl Reader {
    pub fn saw_gpu(&self) -> bool {
        self.saw_work || !self.gpus.is_empty()
    }

    pub fn read_metadata(&mut self, event: &Event) {
        if event.name != b"process_name" {
            return;
        }
        let name = unescaped(event.args.name);
        self.saw_host |= name.starts_with(b"/host:CPU");
        if let Some(number) = xla::gpu_number(&name) {
            self.gpus.insert(track(event.pid) as u32, number);
        }
    }

    /// Work is filed under its process, whose name may come later in the file.
    pub fn name_devices(&self, gpu: &mut GpuSide) {
        gpu.known_devices.extend(
            self.gpus.iter().map(|(pid, index)| (*pid, Device { index: *index, ..Device::default() })),
        );
    }

    pub fn cap_warning(&self) -> Option<Warning> {
        let message = format!(
            "XLA stopped writing this file at {} events, so the rest of the run is missing. \
             The .xplane.pb beside it has all of it.",
            self.events
        );
        (self.saw_gpu() && EVENT_CAPS.contains(&self.events))
            .then(|| Warning::new(Diagnostic::Truncated, message))
    }

    pub fn read(&mut self, event: &Event, builder: &mut Builder) -> Result<()> {
        self.events += 1;
        let args = &event.args;
        let (start, duration) = event.interval();
        let span = Span {
            name: &unescaped(event.name),
            start,
            duration,
            correlation: integer::<i64>(args.correlation).map(|id| id as u32),
            details_key: args.details_key,
            details: &unescaped(args.details),
            path: &unescaped(args.name),
            hlo_op: &unescaped(args.hlo_op),
            tf_op: &unescaped(args.tf_op),
            is_step: !args.step_num.is_empty(),
        };
        let process = track(event.pid) as u32;
        let is_work = !span.details_key.is_empty() && args.device.is_empty();
        self.saw_work |= is_work;
        if is_work || self.gpus.contains_key(&process) {
            span.add_on_gpu(builder, process, track(event.tid))
        } else {
            span.add_on_host(builder, track(event.tid) as u64)
        }
    }
}
