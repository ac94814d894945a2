//! Kernels, copies and memsets.

use super::process::Process;
use crate::abi::memory_kind;
use crate::collect::format::{MOST_FIELDS, Record, tag};
use crate::ingest::copy_kind;
use crate::model::{Activity, KernelId, Shape, SiteId, VariantId};
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

/// The numbers of a piece of work after the six that all work has.
type Own = [u64; MOST_FIELDS - 6];

#[derive(Default)]
pub struct GpuWork {
    kernels: FxHashMap<u64, KernelId>,
    /// By tag, numbers, and the site at which a graph's node was captured.
    variants: FxHashMap<(u8, Own, Option<SiteId>), VariantId>,
}

impl GpuWork {
    pub fn is_empty(&self) -> bool {
        self.variants.is_empty()
    }

    pub fn name_kernel(&mut self, process: &mut Process, record: &Record) -> Result<()> {
        let [id, ..] = record.fields;
        self.kernels.insert(id, process.builder.gpu.kernel(record.text)?);
        Ok(())
    }

    fn activity(&self, kind: u8, own: &Own) -> Result<Activity> {
        let [name, gx, gy, gz, bx, by, bz, registers, fixed, dynamic] = own.map(|field| field as u32);
        let [route, from, to, bytes, ..] = *own;
        Ok(match kind {
            tag::KERNEL => {
                let shape = Shape {
                    grid: Some([gx, gy, gz]),
                    block: Some([bx, by, bz]),
                    registers: Some(registers),
                    static_shared_bytes: Some(fixed),
                    dynamic_shared_bytes: Some(dynamic),
                };
                Activity::Kernel {
                    kernel: *self.kernels.get(&name.into()).context("a kernel's name is missing")?,
                    shape,
                }
            }
            tag::COPY => {
                let involves = |memory| [from, to].contains(&u64::from(memory));
                let pageable = (involves(memory_kind::PAGEABLE) || involves(memory_kind::PINNED))
                    .then(|| involves(memory_kind::PAGEABLE));
                Activity::Copy { kind: copy_kind(route.cast_signed()), pageable, bytes: Some(bytes) }
            }
            _ => Activity::Memset { bytes: Some(own[0]) },
        })
    }

    pub fn read(&mut self, process: &mut Process, record: &Record) -> Result<()> {
        let [start, ns, device, stream, correlation, graph_node, own @ ..] = record.fields;
        let time = process.time(start);
        let ns = if start == 0 { -1 } else { ns.cast_signed() };
        if !process.builder.gpu.accepts(time, ns) || !process.is_wanted(start) {
            return Ok(());
        }
        let captured_at = process.site(process.sites.definitions.site_of_node(graph_node))?;
        let key = (record.tag, own, captured_at);
        let variant = match self.variants.get(&key) {
            Some(variant) => *variant,
            None => {
                let activity = self.activity(record.tag, &own)?;
                *self.variants.entry(key).or_insert(process.builder.gpu.variant_at(activity, captured_at))
            }
        };
        let device = process.device(device as u32);
        let lane = process.builder.gpu.lane(process.pid, device, stream.cast_signed());
        process.builder.gpu.work(time, ns, variant, lane, correlation as u32);
        Ok(())
    }
}
