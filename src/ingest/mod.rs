//! Turns events, in any order, into a layer. Every reader and the recorder's spool go through here,
//! so that all agree on what is valid, on names, and on how work finds its launch call.

mod alignment;
mod anomaly;
mod api;
mod clocks;
mod gpu;
mod host;
mod labels;
mod launchers;
mod memory;
mod messages;
mod origins;
mod stretches;
mod tensors;
mod unanswered;

pub use alignment::add_samples;
pub use anomaly::{Anomalies, Anomaly};
pub use api::Api;
pub use gpu::{GpuSide, copy_kind};
pub use host::HostSide;
pub use memory::MemoryChange;
pub use origins::Moment;
pub use stretches::Stretches;
pub use tensors::{Action, PoolKey, TensorReport};

use crate::error::problem;
use crate::limits;
use crate::model::{Activity, Diagnostic, Layer, LayerInfo, Loss, Ns, Pid, Pool, Source, Warning};
use anyhow::Result;

/// The two sides share nothing until `finish`, so two threads can fill them.
#[derive(Default)]
pub struct Builder {
    pub gpu: GpuSide,
    pub host: HostSide,
}

fn is_valid_time(start: Ns, duration: Ns) -> bool {
    (-limits::TIME_NS / 4..limits::TIME_NS).contains(&start) && (0..limits::TIME_NS / 4).contains(&duration)
}

/// Holds the names of a layer to their limits.
#[derive(Default)]
struct NameBudget(usize);

impl NameBudget {
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.0 += bytes;
        if bytes > limits::NAME_BYTES {
            return Err(limits::too_large("the length of a name", limits::NAME_BYTES));
        }
        if self.0 > limits::ALL_NAMES_BYTES {
            return Err(limits::too_large("the length of all names together", limits::ALL_NAMES_BYTES));
        }
        Ok(())
    }
}

/// A loss with a known cause explains the calls that lack their work.
fn drop_explained(warnings: &mut Vec<Warning>) {
    let is_symptom =
        |warning: &Warning| matches!(warning.code, Diagnostic::MissingRecords | Diagnostic::MissingEnds);
    if warnings.iter().any(|warning| warning.code.loss() == Loss::Work && !is_symptom(warning)) {
        warnings.retain(|warning| !is_symptom(warning));
    }
}

impl Builder {
    /// For work whose process is only a guess: moves it to the one process that has a call with its
    /// correlation id. Where several have, the guess stands.
    pub fn find_processes(&mut self, is_guess: fn(Pid) -> bool) {
        if !self.gpu.processes().any(is_guess) {
            return;
        }
        if let Some(only) = self.host.launchers.only_process() {
            return self.gpu.move_work(|pid, _| if is_guess(pid) { only } else { pid });
        }
        let callers = self.host.launchers.callers();
        let mut shared = 0;
        self.gpu.move_work(|guess, correlation| {
            match callers[callers.partition_point(|caller| caller.0 < correlation)..] {
                _ if !is_guess(guess) => {}
                [_, (second, _), ..] if second == correlation => shared += 1,
                [(only, pid), ..] if only == correlation => return pid,
                _ => {}
            }
            guess
        });
        self.gpu.anomalies.add(Anomaly::GuessedProcess, shared);
    }

    /// `what` says what was read ("this PyTorch trace") and `hint` how to record GPU work, in case there is none.
    pub fn finish(mut self, info: LayerInfo, what: &str, hint: &str) -> Result<Layer> {
        let mut layer = Layer::new(info);
        let nodes = std::mem::take(&mut self.gpu.nodes);
        // A card with tensors is kept even if it has no work.
        for pool in self.host.tensors.drafts.keys() {
            self.gpu.device(pool.device);
        }
        let mut anomalies = self.gpu.finish(&mut layer);
        anomalies.absorb(self.host.finish(&mut layer, &nodes)?);
        layer.info.warnings.extend(anomalies.warnings());
        drop_explained(&mut layer.info.warnings);
        let skew = clocks::reconcile(&mut layer);
        layer.info.warnings.extend(skew);
        // Tools list work nearly in order, which a stable sort exploits. The calls are freed by now, to make room for it.
        layer.events.work.sort_by_key(|work| (work.start, work.correlation, work.duration));

        let is_graph = layer.variants.map(|variant| variant.activity == Activity::Graph);
        let graphs = layer.events.work.iter().filter(|work| is_graph[work.variant]).count();
        if graphs > 0 {
            let message = format!(
                "{graphs} CUDA graph launches were traced as a whole: they count as busy time, but their kernels are \
                 missing. Record with `dbg gpu collect`, or with nsys and --cuda-graph-trace=node."
            );
            layer.info.warnings.push(Warning::new(Diagnostic::GraphLevelTrace, message));
        }
        layer.info.coverage = layer.count_coverage();
        // A model that does not fit runs out of memory before its first kernel.
        let is_about_memory = |pool: &Pool| layer.info.source == Source::Snapshot || pool.refusal.is_some();
        let has_work = layer.info.coverage.launches > 0 || graphs > 0 || !layer.profiled.is_empty();
        if !has_work && !layer.events.pools.iter().any(is_about_memory) {
            let causes: String =
                layer.info.warnings.iter().map(|warning| format!(" {}", warning.message)).collect();
            return Err(problem(
                Diagnostic::NoKernels,
                format!("{what} holds no GPU kernels.{causes}"),
                hint,
            ));
        }
        layer.set_rank(layer.info.rank);
        Ok(layer)
    }
}
