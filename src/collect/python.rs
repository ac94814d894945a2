//! Our side of the hook in dbg_gpu_hook/, which every Python process of the target imports.

use super::job::Job;
use crate::model::Warning;
use anyhow::Result;
use std::path::Path;
use std::process::Command;

#[derive(Clone, Copy)]
pub enum Hook {
    /// Only help the recorder.
    Watch,
    Operators,
    TorchProfiler,
    Proton,
}

pub fn install(hook: Hook, job: &Job, command: &mut Command) -> Result<()> {
    let mode = match hook {
        Hook::Watch => "watch",
        Hook::Operators if job.plan.omits_shapes => "ops without shapes",
        Hook::Operators => "ops",
        Hook::TorchProfiler => "torch",
        Hook::Proton => "proton",
    };
    let earlier = std::env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
    let path = std::env::join_paths(
        std::iter::once(job.workspace.python_path()).chain(earlier.iter().flat_map(std::env::split_paths)),
    )?;
    command.env("PYTHONPATH", path).env("DBG_GPU_HOOK", mode).env("DBG_GPU_HOOK_FOLDER", job.folder);
    Ok(())
}

/// What the hook had to say: it leaves a file `CODE.note` for each warning.
pub fn notes(folder: &Path) -> Result<Vec<Warning>> {
    let notes = super::workspace::files_with_extension(folder, "note")?.into_iter().map(|path| {
        let code = path.file_stem().unwrap_or_default().to_string_lossy();
        Ok(Warning::new(code.parse()?, String::from_utf8_lossy(&std::fs::read(&path)?)))
    });
    notes.collect()
}
