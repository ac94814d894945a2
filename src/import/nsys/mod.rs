//! Nsight Systems SQLite exports. Any table or column may be missing, so each read names the
//! columns that it would like and gets NULL for the rest.

mod cards;
mod export;
mod gpu;
mod host;
mod metrics;
mod target;

use super::database::Database;
use crate::ingest::Builder;
use crate::model::{Layer, LayerInfo, Source};
use crate::progress::Progress;
use crate::threads::beside;
use anyhow::Result;
use cards::Numbering;
use export::Export;
use metrics::Metrics;
use std::path::Path;

const HINT: &str =
    "Record a program that runs CUDA kernels with `nsys profile -t cuda,nvtx`, or use `dbg gpu collect`.";

pub fn is_export(db: &Database) -> Result<bool> {
    for table in ["StringIds", gpu::KERNELS, "NVTX_EVENTS", "META_DATA_EXPORT", "EXPORT_META_DATA"] {
        if db.has_table(table)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn read(path: &Path, progress: &Progress) -> Result<Layer> {
    progress.stage("reading");
    let mut builder = Builder::default();
    let mut info = LayerInfo::new(Source::Nsys);
    let export = Export::open(path, progress)?;
    let numbering = Numbering::read(&export)?;
    let (host_read, gpu_read) = beside(
        || host::read(&Export::open(path, progress)?, &numbering, &mut builder.host),
        || {
            target::read(&export, &numbering, &mut info, &mut builder.gpu)?;
            gpu::read(&export, &numbering, &mut builder.gpu)
        },
    );
    gpu_read.and(host_read)?;
    builder.find_processes(|pid| pid == 0);
    let mut layer = builder.finish(info, "this Nsight Systems export", HINT)?;
    layer.info.host_inflated = layer.labels.rows().iter().any(|label| label.name.starts_with("aten::"));
    Metrics::read(&export)?.attach_to(&mut layer, &numbering);
    Ok(layer)
}
