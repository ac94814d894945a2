//! Finds the sessions and summaries under some folders, and reads each recording once, under however
//! many names it lies there. What cannot be read is a warning, so that it does not hide the rest.

use super::kernels::Kernels;
use super::run::Run;
use crate::diff::Recording;
use crate::model::{Diagnostic, Warning};
use crate::store::{Catalogue, LATEST, PREVIOUS, SESSION_SUFFIX, SUMMARY_SUFFIX};
use anyhow::Result;
use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

fn stem(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    name.strip_suffix(SESSION_SUFFIX).or(name.strip_suffix(SUMMARY_SUFFIX))
}

fn unreadable(path: &Path, error: &anyhow::Error) -> Warning {
    Warning::new(Diagnostic::UnreadableSession, format!("Skipped {}: {error:#}", path.display()))
}

/// The files among `places`, and those in or below its folders. A link may lead to a folder that was seen.
fn files(places: &[PathBuf], warnings: &mut Vec<Warning>) -> Vec<PathBuf> {
    let mut pending = places.to_vec();
    let mut seen = HashSet::new();
    let mut files = Vec::new();
    let mut visit = |path: &Path, pending: &mut Vec<PathBuf>| -> io::Result<()> {
        match path.metadata()? {
            found if found.is_file() => files.push(path.to_owned()),
            found if !found.is_dir() => return Err(io::Error::other("it is neither a file nor a folder")),
            _ if !seen.insert(path.canonicalize()?) => {}
            _ => {
                for entry in std::fs::read_dir(path)? {
                    let path = entry?.path();
                    if stem(&path).is_some() || (path.is_dir() && !path.ends_with(".git")) {
                        pending.push(path);
                    }
                }
            }
        }
        Ok(())
    };
    while let Some(path) = pending.pop() {
        if let Err(error) = visit(&path, &mut pending) {
            warnings.push(unreadable(&path, &error.into()));
        }
    }
    files
}

fn read(catalogue: &Catalogue, path: &Path, kernels: &mut Kernels) -> Result<Run> {
    // With a folder before it, a file's name cannot be taken for a saved session's.
    let reference = Path::new(".").join(path);
    let side = Recording::open(catalogue, &reference)?.as_saved()?;
    let name = stem(path).map_or_else(|| path.file_name().unwrap_or_default().to_string_lossy(), Into::into);
    Run::new(&name, path, &side.meta, &side.runs, kernels)
}

/// Oldest first: by the time of the commit, then of the recording.
pub fn runs(
    catalogue: &Catalogue,
    places: &[PathBuf],
    kernels: &mut Kernels,
    warnings: &mut Vec<Warning>,
) -> Vec<Run> {
    let own = Vec::from_iter(catalogue.folder.exists().then(|| catalogue.folder.clone()));
    let mut files = files(if places.is_empty() { &own } else { places }, warnings);
    // Of several names, one that the user chose is kept.
    files.sort_by_cached_key(|path| (matches!(stem(path), Some(LATEST | PREVIOUS)), path.clone()));
    files.dedup();
    let mut runs = Vec::new();
    let mut seen = HashSet::new();
    for path in files {
        match read(catalogue, &path, kernels) {
            Ok(run) => {
                let identity = (
                    run.created.clone(),
                    run.host.clone(),
                    run.target.clone(),
                    run.tags.clone(),
                    run.gpu_ns,
                    run.steps,
                );
                if seen.insert(identity) || run.created.is_none() {
                    runs.push(run);
                }
            }
            Err(error) => warnings.push(unreadable(&path, &error)),
        }
    }
    runs.sort_by_key(|run| (run.commit_ms.unwrap_or(run.created_ms), run.created_ms));
    runs
}
