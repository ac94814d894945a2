//! Which of the reports of `nsys stats` a table is.

use crate::import::Writer;
use crate::import::table::Header;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Report {
    Trace,
    /// Kernels and copies.
    GpuSummary,
    KernelSummary,
    CopySummary,
}

impl Report {
    /// The kind of a table, or else what it is about.
    pub fn of(header: &Header) -> Result<Self, &'static str> {
        let has = |name| header.column(name).is_some();
        match () {
            _ if header.writer != Writer::Nsys => Err("another tool's table"),
            _ if has("grdx") => Ok(Self::Trace),
            _ if has("numcalls") || has("corrid") || has("source") => Err("calls on the host"),
            _ if has("range") || has("style") || has("rangeid") => Err("NVTX ranges"),
            _ if !has("totaltime") => Err("no GPU times"),
            _ if has("category") => Ok(Self::GpuSummary),
            _ if has("operation") || has("operations") => Ok(Self::CopySummary),
            _ if has("instances") => Ok(Self::KernelSummary),
            _ => Err("no GPU times"),
        }
    }
}
