//! Chrome trace JSON as PyTorch (Kineto), JAX and Triton Proton write it.
//!
//! Real Kineto files are often not JSON, and reach gigabytes. So a tolerant scanner reads one event
//! at a time out of a sliding window, and each event goes to the dialect that it belongs to.

mod collective;
mod event;
mod header;
mod jax;
mod kineto;
mod memory;
mod producer;
mod proton;
mod scan;
mod stream;
mod window;
pub mod xla;

pub use proton::{CAPTURE_MARK, is_proton_s_own};

use super::input::Input;
use super::{Trace, truncation};
use crate::ingest::{Anomaly, Builder};
use crate::model::{Layer, LayerInfo, Source};
use anyhow::Result;
use event::Event;
use stream::Outcome;

/// A trace of JAX or Proton is one process, whose `pid` fields number its devices too.
const PID: u32 = 0;
const HINT: &str = "Profile with torch.profiler.profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) \
                    while the GPU works, or use `dbg gpu collect -- COMMAND`.";

/// What the events of one rank add up to.
#[derive(Default)]
struct Reader {
    builder: Builder,
    kineto: kineto::Reader,
    memory: memory::Reader,
    jax: jax::Reader,
    is_proton: bool,
    producer: producer::Evidence,
}

impl Reader {
    #[inline]
    fn read(&mut self, event: &Event) -> Result<()> {
        let builder = &mut self.builder;
        match event.ph {
            b"X" if !event.args.call_stack.is_empty() => {
                self.is_proton = true;
                proton::read(event, builder)?;
            }
            b"X" if event.cat.is_empty() => {
                self.producer.note(event);
                self.jax.read(event, builder)?;
            }
            b"X" => {
                self.producer.note(event);
                self.kineto.read(event, builder)?;
            }
            b"i" | b"I" => self.memory.read(event, builder),
            b"M" => {
                self.producer.note_metadata(event);
                self.jax.read_metadata(event);
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self, outcome: &Outcome) -> Result<Layer> {
        let Self { mut builder, memory, jax, is_proton, producer, .. } = self;
        let is_jax = jax.saw_gpu() || (jax.saw_host && !producer.of_kineto);
        let (source, what, hint) = if is_proton {
            (Source::Proton, "this Proton trace", HINT)
        } else if is_jax {
            (Source::Jax, "this JAX trace", xla::HINT)
        } else {
            (Source::Torch, "this Chrome trace", HINT)
        };
        if source == Source::Torch {
            producer.check(&outcome.outside_events)?;
        }
        let mut info = LayerInfo::new(source);
        header::read(&outcome.outside_events, &mut info, &mut builder.gpu);
        jax.name_devices(&mut builder.gpu);
        info.warnings.extend(jax.cap_warning());
        memory.finish(&mut builder);
        builder.find_processes(|_| true);
        if outcome.truncated {
            info.warnings.push(truncation("events"));
        }
        let anomalies = &mut builder.gpu.anomalies;
        anomalies.add(Anomaly::RepairedEvent, outcome.repaired);
        anomalies.add(Anomaly::LostGpuEvent, outcome.lost_gpu);
        anomalies.add(Anomaly::LostHostEvent, outcome.lost_host);
        let mut layer = builder.finish(info, what, hint)?;
        layer.info.host_inflated = source == Source::Torch && layer.info.coverage.operators > 0;
        Ok(layer)
    }
}

/// A file is one rank, unless `export` wrote several. Each then begins with an event that holds its header.
pub fn read(input: Input) -> Result<Trace> {
    let mut layers = Vec::new();
    let mut reader = Reader::default();
    let mut rank_header = None;
    let mut outcome = stream::for_each_event(input, |event: &Event| {
        if event.args.rank_header.is_empty() || event.name != b"dbg_rank" {
            return reader.read(event);
        }
        if let Some(outside_events) = rank_header.replace(event.args.rank_header.to_owned()) {
            let whole = Outcome { outside_events, ..Outcome::default() };
            layers.push(std::mem::take(&mut reader).finish(&whole)?);
        }
        Ok(())
    })?;
    if let Some(header) = rank_header {
        outcome.outside_events = header;
    }
    match (reader.finish(&outcome), layers.last_mut()) {
        // The cut came before the last rank's first work.
        (Err(_), Some(last)) if outcome.truncated => last.info.warnings.push(truncation("events")),
        (layer, _) => layers.push(layer?),
    }
    Ok(layers.into())
}
