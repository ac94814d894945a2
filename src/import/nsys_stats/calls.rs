//! What the summary of API calls says of CUDA graphs. By default nsys traces a graph as a whole, and its reports
//! then leave out the graph's kernels without a word.

use crate::import::table::{Header, Row, number};
use crate::model::{Diagnostic, Warning};
use crate::units::counted;

#[derive(Clone, Copy)]
pub struct Columns {
    name: usize,
    count: usize,
}

impl Columns {
    pub fn of(header: &Header) -> Option<Self> {
        Some(Self { name: header.column("name")?, count: header.column("numcalls")? })
    }
}

#[derive(Default)]
pub struct Calls {
    kernel_launches: u64,
    graph_launches: u64,
    graphs: u64,
}

impl Calls {
    pub fn note(&mut self, row: &Row, columns: Columns) {
        let name = row.get(Some(columns.name));
        if !name.starts_with("cu") {
            return;
        }
        let sum = if name.contains("GraphLaunch") {
            &mut self.graph_launches
        } else if name.contains("GraphInstantiate") {
            &mut self.graphs
        } else if name.contains("Launch") && name.contains("Kernel") {
            &mut self.kernel_launches
        } else {
            return;
        };
        *sum = sum.saturating_add(number::count(row.get(Some(columns.count))).unwrap_or(0));
    }

    /// A graph that is replayed runs more kernels than were launched to capture it.
    pub fn warning(&self, kernels_run: u64) -> Option<Warning> {
        let message = format!(
            "The kernels of {} seem to be missing. Record with `dbg gpu collect`, or with nsys and --cuda-graph-trace=node.",
            counted(self.graph_launches, "CUDA graph launch")
        );
        let are_missing = self.graph_launches > self.graphs && kernels_run <= self.kernel_launches;
        are_missing.then(|| Warning::new(Diagnostic::GraphLevelTrace, message))
    }
}
