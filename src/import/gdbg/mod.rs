//! The sessions of gdbg, versions 0.2 to 0.6. Their tables are this tool's views, with times as
//! float microseconds and without launch calls.

mod events;
mod operators;

use super::Trace;
use super::database::Database;
use crate::error::problem;
use crate::ingest::Builder;
use crate::model::*;
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

const WHAT: &str = "this gdbg session";
const HINT: &str = "Record the program again with `dbg gpu collect -- COMMAND`.";

pub fn is_session(db: &Database) -> Result<bool> {
    Ok(db.has_column("launches", "duration_us")? && db.has_column("layers", "source")?)
}

struct Part {
    info: LayerInfo,
    builder: Builder,
}

/// The layers under construction, and which of them each of gdbg's goes to.
struct Parts {
    list: Vec<Part>,
    by_id: FxHashMap<i64, usize>,
    all_ns: Ns,
}

impl Parts {
    /// Rows of no layer, or of one without kernels, go to the first.
    fn position(&self, layer: Option<i64>) -> usize {
        layer.and_then(|id| self.by_id.get(&id).copied()).unwrap_or(0)
    }

    fn builder(&mut self, layer: Option<i64>) -> &mut Builder {
        let at = self.position(layer);
        &mut self.list[at].builder
    }

    fn read(db: &Database) -> Result<Self> {
        let mut with_kernels = FxHashSet::default();
        for table in ["launches", "metrics"] {
            db.scan_cells(table, ["layer_id"], |[layer]| {
                with_kernels.insert(layer.integer());
                Ok(())
            })?;
        }
        let mut parts = Self { list: Vec::new(), by_id: FxHashMap::default(), all_ns: 0 };
        let mut last: FxHashMap<Source, usize> = FxHashMap::default();
        let columns =
            ["id", "source", "file", "collected_at", "command_used", "collection_secs", "target_hash"];
        db.scan_cells("layers", columns, |[id, source, file, collected_at, command, seconds, hash]| {
            let Some(id) = id.integer().filter(|id| with_kernels.contains(&Some(*id))) else { return Ok(()) };
            let source = source.text().and_then(|word| word.parse().ok()).unwrap_or(Source::Nsys);
            // gdbg runs ncu once for each kernel. Other layers of one source are repeats.
            let before = last.get(&source).copied();
            if source != Source::Ncu || before.is_none() {
                if parts.list.len() == crate::limits::LAYERS {
                    return Err(crate::limits::exceeded("the number of layers", crate::limits::LAYERS));
                }
                let info = LayerInfo {
                    run: before.map_or(1, |at| parts.list[at].info.run + 1),
                    file: file.text(),
                    // SQLite's own form of a time, in UTC.
                    collected_at: collected_at.text().map(|at| {
                        at.split_once(' ').map_or(at.clone(), |(day, time)| format!("{day}T{time}Z"))
                    }),
                    command: command.text(),
                    collection_secs: seconds.real(),
                    target_hash: hash.text(),
                    ..LayerInfo::new(source)
                };
                last.insert(source, parts.list.len());
                parts.list.push(Part { info, builder: Builder::default() });
            }
            parts.by_id.extend(last.get(&source).map(|at| (id, *at)));
            Ok(())
        })?;
        if parts.list.is_empty() {
            parts.list.push(Part { info: LayerInfo::new(Source::Nsys), builder: Builder::default() });
        }
        Ok(parts)
    }
}

pub fn read(db: &Database) -> Result<Trace> {
    let mut trace = Trace::default();
    db.scan_cells("meta", ["key", "value"], |[key, value]| {
        trace.meta.extend(key.text().zip(value.text().filter(|value| !value.is_empty())));
        Ok(())
    })?;
    db.scan_cells("failures", ["phase", "error"], |[phase, error]| {
        trace.failures.push(Failure {
            phase: phase.text().unwrap_or_default(),
            error: error.text().unwrap_or_default(),
        });
        Ok(())
    })?;
    let mut parts = Parts::read(db)?;
    let owners = operators::read(db, &mut parts)?;
    events::read(db, &mut parts, &owners)?;

    let device = trace.meta.iter().find(|(key, _)| key == "device").map(|(_, name)| name.clone());
    let mut refusal = None;
    for Part { info, mut builder } in parts.list {
        builder.gpu.known_devices.insert(0, Device { name: device.clone(), ..Device::default() });
        let phase = info.source.to_string();
        match builder.finish(info, WHAT, HINT) {
            Ok(layer) => trace.layers.push(with_caveats(layer)),
            Err(error) => {
                trace.failures.push(Failure { phase, error: error.to_string() });
                refusal = Some(error);
            }
        }
    }
    match refusal {
        Some(refusal) if trace.layers.is_empty() => Err(with_first_cause(refusal, &trace.failures)),
        _ => Ok(trace),
    }
}

/// `refusal` is the last of the `failures`. One before it is more likely to say why there are no kernels.
fn with_first_cause(refusal: anyhow::Error, failures: &[Failure]) -> anyhow::Error {
    let [Failure { phase, error }, _, ..] = failures else { return refusal };
    let cause = error.lines().next().unwrap_or_default();
    let message = format!("{WHAT} holds no GPU kernels. Its {phase} phase failed: {cause}");
    problem(Diagnostic::NoKernels, message, HINT)
}

fn with_caveats(mut layer: Layer) -> Layer {
    if layer.info.coverage.ranges > 0 {
        let message =
            "gdbg kept no launch calls, so work counts for the regions that were open while it ran.";
        layer.info.warnings.retain(|warning| warning.code != Diagnostic::NoLaunchCall);
        layer.info.warnings.push(Warning::new(Diagnostic::NoLaunchCall, message));
    }
    if layer.info.coverage.memory_events > 0 {
        let message = "gdbg kept no kinds of memory, so pinned host memory counts as device memory.";
        layer.info.warnings.push(Warning::new(Diagnostic::NoMemoryKinds, message));
    }
    layer
}
