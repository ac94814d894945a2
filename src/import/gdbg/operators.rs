//! gdbg's operators. It kept their totals and their kernels, but not when they ran.

use super::Parts;
use crate::import::database::Database;
use crate::limits;
use crate::model::*;
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq)]
struct Operator {
    /// The position of its layer.
    part: usize,
    module: Option<LabelId>,
    label: LabelId,
    /// The label without input shapes, by which its totals are reported.
    family: usize,
}

/// Which operator each launch belongs to.
#[derive(Default)]
pub struct Owners {
    by_launch: FxHashMap<i64, Operator>,
    /// Version 0.2 names only the kernel. One that several operators launch has no owner.
    by_kernel: FxHashMap<(usize, Vec<u8>), Operator>,
}

impl Owners {
    pub fn scope(&self, part: usize, launch: Option<i64>, kernel: &[u8]) -> Vec<LabelId> {
        let own = launch.and_then(|id| self.by_launch.get(&id)).filter(|operator| operator.part == part);
        let operator = own.or_else(|| self.by_kernel.get(&(part, kernel.to_owned())));
        operator
            .into_iter()
            .flat_map(|operator| operator.module.into_iter().chain([operator.label]))
            .collect()
    }
}

pub fn read(db: &Database, parts: &mut Parts) -> Result<Owners> {
    let mut operators = FxHashMap::default();
    let mut families = FxHashMap::default();
    let mut sums: BTreeMap<(usize, LabelId), [Ns; 2]> = BTreeMap::new();
    let columns = ["id", "name", "module_path", "cpu_time_us", "gpu_time_us", "input_shapes", "layer_id"];
    db.scan_cells("ops", columns, |[id, name, module, host_time, gpu_time, shapes, layer]| {
        let part = parts.position(layer.integer());
        let name = name.bytes().unwrap_or_default();
        let host = &mut parts.list[part].builder.host;
        let label =
            host.label_with_inputs(RangeKind::Operator, name, shapes.bytes().unwrap_or_default(), b"")?;
        let module = module.bytes().filter(|path| !path.is_empty());
        let module = module.map(|path| host.label(RangeKind::Module, path)).transpose()?;
        let next = families.len();
        let family = *families.entry((part, name.to_owned())).or_insert(next);
        operators.extend(id.integer::<i64>().map(|id| (id, Operator { part, module, label, family })));
        for (sum, time) in sums.entry((part, label)).or_default().iter_mut().zip([host_time, gpu_time]) {
            *sum += limits::add_total(&mut parts.all_ns, 1, time.real().unwrap_or(0.0) * 1e3)?;
        }
        Ok(())
    })?;
    for ((part, label), [host_ns, gpu_ns]) in sums {
        let stated = Stated { label, host_ns: Some(host_ns), gpu_ns: Some(gpu_ns), flops: None, bytes: None };
        parts.list[part].builder.host.stated.push(stated);
    }

    let mut owners = Owners::default();
    let mut sharing = FxHashSet::default();
    db.scan_cells("op_kernel_map", ["op_id", "kernel_name", "launch_id"], |[id, kernel, launch]| {
        let Some(operator) = id.integer::<i64>().and_then(|id| operators.get(&id)) else { return Ok(()) };
        if let Some(launch) = launch.integer() {
            owners.by_launch.insert(launch, *operator);
        } else if let Some(kernel) = kernel.bytes() {
            let first = owners.by_kernel.entry((operator.part, kernel.to_owned())).or_insert(*operator);
            if first != operator {
                sharing.extend([first.family, operator.family]);
            }
        }
        Ok(())
    })?;
    // With only some of its kernels an operator would look cheaper than it is. With none, its stated total stands.
    owners.by_kernel.retain(|_, operator| !sharing.contains(&operator.family));
    Ok(owners)
}
