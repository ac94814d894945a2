//! The fields around a Kineto trace's events. Each is read by itself, so damage to one spares the others.

use crate::import::builder::GpuSide;
use crate::model::{Device, LayerInfo};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    id: u32,
    name: Option<String>,
    total_global_mem: Option<u64>,
    compute_major: Option<u32>,
    compute_minor: Option<u32>,
    max_threads_per_multiprocessor: Option<u32>,
    regs_per_multiprocessor: Option<u32>,
    shared_mem_per_multiprocessor: Option<u32>,
    warp_size: Option<u32>,
    num_sms: Option<u32>,
}

/// The text after `"key":`.
fn after<'a>(text: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let quoted = format!("\"{key}\"");
    let at = memchr::memmem::find(text, quoted.as_bytes())?;
    Some(text[at + quoted.len()..].trim_ascii_start().strip_prefix(b":")?.trim_ascii_start())
}

fn field<T: DeserializeOwned>(text: &[u8], key: &str) -> Option<T> {
    T::deserialize(&mut serde_json::Deserializer::from_slice(after(text, key)?)).ok()
}

pub fn read(text: &[u8], info: &mut LayerInfo, gpu: &mut GpuSide) {
    info.rank = after(text, "distributedInfo").and_then(|text| field(text, "rank"));
    // Without a base, timestamps are Unix time themselves.
    let base = field(text, "baseTimeNanoseconds").filter(|ns| (0..crate::limits::TIME_NS).contains(ns));
    info.epoch_ns = base.or(after(text, "schemaVersion").map(|_| 0));
    info.cuda_version = field(text, "cuda_driver_version").map(crate::units::cuda_version);
    for card in field::<Vec<Properties>>(text, "deviceProperties").unwrap_or_default() {
        let device = Device {
            index: card.id,
            name: card.name,
            sm_count: card.num_sms,
            compute_capability: card.compute_major.zip(card.compute_minor),
            memory_bytes: card.total_global_mem,
            warp_size: card.warp_size,
            max_warps_per_sm: card
                .max_threads_per_multiprocessor
                .and_then(|threads| threads.checked_div(card.warp_size?)),
            registers_per_sm: card.regs_per_multiprocessor,
            shared_bytes_per_sm: card.shared_mem_per_multiprocessor,
            ..Device::default()
        };
        gpu.known_devices.insert(card.id, device);
    }
}
