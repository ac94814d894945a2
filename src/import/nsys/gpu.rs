//! The tables of GPU work.

use super::cards::Numbering;
use super::export::{Export, interval, pid};
use crate::ingest::{GpuSide, copy_kind};
use crate::model::{Activity, KernelId, Shape, VariantId};
use anyhow::Result;
use rustc_hash::FxHashMap;

pub const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
/// The columns that every table of work starts with here.
const COMMON: [&str; 7] =
    ["start", "end", "globalPid", "deviceId", "streamId", "correlationId", "graphNodeId"];
const PAGEABLE: i64 = 0;
const PINNED: i64 = 1;
/// The kinds of copy from here on are migrations of managed memory.
const FIRST_MIGRATION: i64 = 11;

/// Reads one table. `describe` is given the `own` columns once for each combination of their values.
fn read_table<const N: usize>(
    export: &Export,
    numbering: &Numbering,
    gpu: &mut GpuSide,
    table: &'static str,
    own: [&'static str; N],
    mut describe: impl FnMut(&mut GpuSide, [Option<i64>; N]) -> Result<Activity>,
) -> Result<()> {
    let mut variants: FxHashMap<[i64; N], VariantId> = FxHashMap::default();
    export.scan_integers(table, &[&COMMON[..], &own].concat(), |row| {
        let [start, end, process, device, stream, correlation, node] =
            std::array::from_fn(|column| row[column]);
        let (start, duration) = interval(start, end);
        if !gpu.accepts(start, if end == Some(0) { -1 } else { duration }) {
            return Ok(());
        }
        let values = std::array::from_fn(|column| row[COMMON.len() + column]);
        // Plain numbers hash several times as fast. No column means anything by the least one.
        let key = values.map(|value: Option<i64>| value.unwrap_or(i64::MIN));
        let variant = match variants.get(&key) {
            Some(variant) => *variant,
            None => {
                let activity = describe(gpu, values)?;
                *variants.entry(key).or_insert(gpu.variant(activity))
            }
        };
        let lane = gpu.lane(pid(process), numbering.device(pid(process), device), stream.unwrap_or(0));
        gpu.work(start, duration, variant, lane, correlation.unwrap_or(0) as u32);
        if let Some(node) = node {
            gpu.graph_node(node);
        }
        Ok(())
    })
}

fn kernel(
    export: &Export,
    gpu: &mut GpuSide,
    [demangled, mangled, short]: [Option<i64>; 3],
) -> Result<KernelId> {
    let text = |id| anyhow::Ok(export.string(id)?.filter(|text| !text.is_empty()));
    let mangled = text(mangled)?;
    let name = match text(demangled)?.or_else(|| mangled.clone()) {
        Some(name) => name,
        None => export.string(short)?.unwrap_or_default(),
    };
    let kernel = gpu.kernel(&name)?;
    if let Some(mangled) = mangled {
        gpu.set_mangled(kernel, String::from_utf8_lossy(&mangled).into_owned());
    }
    Ok(kernel)
}

pub fn read(export: &Export, numbering: &Numbering, gpu: &mut GpuSide) -> Result<()> {
    let small = |value: Option<i64>| u32::try_from(value?).ok();
    let size = |value: Option<i64>| u64::try_from(value?).ok();
    let columns = [
        "demangledName",
        "mangledName",
        "shortName",
        "gridX",
        "gridY",
        "gridZ",
        "blockX",
        "blockY",
        "blockZ",
        "registersPerThread",
        "staticSharedMemory",
        "dynamicSharedMemory",
    ];
    read_table(export, numbering, gpu, KERNELS, columns, |gpu, values| {
        let [demangled, mangled, short, gx, gy, gz, bx, by, bz, registers, fixed, dynamic] = values;
        let sides = |x, y, z| Some([small(x)?, small(y)?, small(z)?]);
        let shape = Shape {
            grid: sides(gx, gy, gz),
            block: sides(bx, by, bz),
            registers: small(registers),
            static_shared_bytes: small(fixed),
            dynamic_shared_bytes: small(dynamic),
        };
        Ok(Activity::Kernel { kernel: kernel(export, gpu, [demangled, mangled, short])?, shape })
    })?;
    let columns = ["copyKind", "bytes", "srcKind", "dstKind"];
    read_table(
        export,
        numbering,
        gpu,
        "CUPTI_ACTIVITY_KIND_MEMCPY",
        columns,
        |_, [kind, bytes, from, to]| {
            let involves = |memory| from == Some(memory) || to == Some(memory);
            let pageable = (involves(PAGEABLE) || involves(PINNED)).then(|| involves(PAGEABLE));
            let kind = kind.unwrap_or(0);
            // Migrations move managed memory, whatever kind their host side is listed as.
            Ok(Activity::Copy {
                kind: copy_kind(kind),
                pageable: if kind < FIRST_MIGRATION { pageable } else { None },
                bytes: size(bytes),
            })
        },
    )?;
    read_table(export, numbering, gpu, "CUPTI_ACTIVITY_KIND_MEMSET", ["bytes"], |_, [bytes]| {
        Ok(Activity::Memset { bytes: size(bytes) })
    })?;
    read_table(export, numbering, gpu, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", [], |_, []| Ok(Activity::Graph))
}
