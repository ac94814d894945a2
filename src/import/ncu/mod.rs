//! Nsight Compute. Its report, its CSV and its text are all read into launches with metrics in base
//! units, which become a layer of totals and counters, without a timeline.

mod advice;
pub mod csv;
mod figures;
mod heading;
mod log;
mod messages;
pub mod page;
pub mod report;
mod unit;
mod values;

pub use log::Log;

use crate::error::problem;
use crate::ingest::{Anomaly, Builder};
use crate::limits;
use crate::model::*;
use crate::units::counted;
use anyhow::Result;
use figures::Figures;
use rustc_hash::FxHashMap;

const HINT: &str = "Record with `ncu --set full -o report COMMAND` and import report.ncu-rep, or save the output of \
                    `ncu --csv`. `dbg gpu collect --with ncu -- COMMAND` does it all.";

#[derive(Default)]
struct Launch {
    name: String,
    mangled: Option<String>,
    device: Option<u32>,
    capability: Option<(u32, u32)>,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
    invocations: u64,
    metrics: Vec<Metric>,
    rules: Vec<Rule>,
}

/// What a file's launches take in memory, held to its limit.
#[derive(Default)]
struct Budget(usize);

impl Budget {
    /// Counts one `T` that holds this much text.
    fn spend<T>(&mut self, text_bytes: usize) -> Result<()> {
        self.0 += size_of::<T>() + text_bytes;
        if self.0 <= limits::COUNTERS_BYTES {
            return Ok(());
        }
        let most_mib = limits::COUNTERS_BYTES >> 20;
        let message = format!("the size of all counters together is over the limit of {most_mib} MiB");
        let hint = "Export fewer launches: `ncu -i REPORT --launch-count N -o PART`.";
        Err(problem(Diagnostic::LimitExceeded, message, hint))
    }
}

/// What tells two kernels of one name apart: their registers and static shared memory.
type Footprint = (u32, u32);

fn footprint(counters: &Counters) -> Option<Footprint> {
    Some((counters.registers_per_thread?, counters.shared_mem_static_bytes.unwrap_or(0)))
}

/// One kernel has one footprint on a device. So a name with several stands for several kernels, as a bare
/// function name or an autotuned Triton kernel's does, and each gets its footprint as a part of its name.
fn tell_namesakes_apart(launches: &mut [(Launch, Counters)]) -> Option<Warning> {
    let mut first: FxHashMap<(&str, Option<u32>), Footprint> = FxHashMap::default();
    let mut shared = std::collections::BTreeSet::new();
    for (launch, counters) in launches.iter() {
        if footprint(counters)
            .is_some_and(|own| *first.entry((&launch.name, launch.device)).or_insert(own) != own)
        {
            shared.insert(launch.name.clone());
        }
    }
    for (launch, counters) in launches.iter_mut().filter(|(launch, _)| shared.contains(&launch.name)) {
        if let Some((registers, shared_bytes)) = footprint(counters) {
            launch.name = crate::names::with_footprint(&launch.name, registers, shared_bytes);
        }
    }
    let message = format!(
        "Different kernels share {} (such as {}), and are told apart by their registers and shared memory.",
        counted(shared.len() as u64, "name"),
        crate::names::describe(shared.first()?).short
    );
    Some(Warning::new(Diagnostic::SharedKernelNames, message))
}

fn layer(
    launches: Vec<Launch>,
    metric_names: Interner<MetricId, MetricName>,
    mut info: LayerInfo,
    what: &str,
) -> Result<Layer> {
    let mut builder = Builder::default();
    let gpu = &mut builder.gpu;
    let canonical = metric_names.table.map(figures::canonical);
    let judge = |mut launch: Launch| {
        let figures = Figures::new(&canonical, &launch.metrics, &launch.rules);
        let index = *launch.device.get_or_insert(figures.device_index().unwrap_or(0));
        gpu.known_devices.entry(index).or_insert_with(|| {
            let device = figures.device(index);
            Device { compute_capability: device.compute_capability.or(launch.capability), ..device }
        });
        gpu.anomalies.add(Anomaly::InvalidGpuTime, figures.has_invalid_duration().into());
        launch.grid = launch.grid.or_else(|| figures.sides("grid"));
        launch.block = launch.block.or_else(|| figures.sides("block"));
        let counters = figures.counters();
        (launch, counters)
    };
    let mut launches: Vec<_> = launches.into_iter().map(judge).collect();
    info.warnings.extend(tell_namesakes_apart(&mut launches));

    let mut all_ns = 0;
    let mut untimed = 0;
    for (Launch { name, mangled, device, grid, block, invocations, metrics, rules, .. }, counters) in launches
    {
        let kernel = gpu.kernel(name.as_bytes())?;
        if let Some(mangled) = mangled {
            gpu.set_mangled(kernel, mangled);
        }
        let shape = Shape {
            grid,
            block,
            registers: counters.registers_per_thread,
            static_shared_bytes: counters.shared_mem_static_bytes,
            dynamic_shared_bytes: counters.shared_mem_dynamic_bytes,
        };
        let variant = gpu.variant(Activity::Kernel { kernel, shape });
        let device = gpu.device(device.unwrap_or(0));
        match counters.duration_ns {
            Some(ns) => {
                let total_ns = limits::add_total(&mut all_ns, invocations, ns as f64 * invocations as f64)?;
                gpu.totals.push(Total { variant, device, count: invocations, total_ns });
            }
            None => untimed += 1,
        }
        gpu.profiled.push(Profiled { variant, device, invocations, counters, metrics, rules });
    }
    if untimed > 0 {
        let message = format!(
            "{} without a duration: in `counters`, but in no total. Add gpu__time_duration.sum to ncu's --metrics.",
            counted(untimed, "profiled launch")
        );
        info.warnings.push(Warning::new(Diagnostic::NoDuration, message));
    }
    gpu.metric_names = metric_names;
    builder.finish(info, what, HINT)
}
