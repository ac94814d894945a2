//! A session is named by its name, by its file, or by a trace file that is imported for the occasion.

use super::draft::Draft;
use super::files::import_files;
use super::stored;
use crate::error::problem;
use crate::model::Diagnostic;
use crate::store::{Catalogue, LATEST, PREVIOUS, SESSION_SUFFIX, SUMMARY_SUFFIX, Session};
use anyhow::Result;
use std::path::{Path, PathBuf};

pub fn unknown_session(catalogue: &Catalogue, reference: &str) -> anyhow::Error {
    let names = catalogue.names(SESSION_SUFFIX).unwrap_or_default();
    let hint = match (reference, names.is_empty()) {
        (_, true) => "Record one with `dbg gpu collect -- COMMAND`, or run `dbg gpu import FILE`.".to_owned(),
        (PREVIOUS, _) => "It takes two recordings. Record again, or name the sessions.".to_owned(),
        _ => format!("The sessions in {} are: {}.", catalogue.folder.display(), names.join(", ")),
    };
    match reference {
        LATEST | PREVIOUS => problem(
            Diagnostic::NoSession,
            format!("there is no {reference} session in {}", catalogue.folder.display()),
            hint,
        ),
        _ => problem(Diagnostic::NoSession, format!("there is no session or file named {reference}"), hint),
    }
}

/// The file that `reference` stands for: a saved session, else a saved summary, else a path.
pub fn locate(catalogue: &Catalogue, reference: &str) -> Result<PathBuf> {
    let saved = [SESSION_SUFFIX, SUMMARY_SUFFIX]
        .into_iter()
        .filter_map(|suffix| catalogue.path(reference, suffix).ok());
    let found = saved.chain([PathBuf::from(reference)]).find(|path| path.exists() || path == Path::new("-"));
    found.ok_or_else(|| unknown_session(catalogue, reference))
}

/// Opens a session, or the current one.
pub fn resolve(catalogue: &Catalogue, reference: Option<&str>) -> Result<Session> {
    let reference = match reference {
        Some(reference) => reference.to_owned(),
        None => catalogue.current()?,
    };
    open(catalogue, &locate(catalogue, &reference)?, &reference)
}

/// Opens the session or the trace at `path`, which the user called `reference`.
pub fn open(catalogue: &Catalogue, path: &Path, reference: &str) -> Result<Session> {
    if Session::is_session(path) {
        return stored::current(Session::open(path, reference)?);
    }
    import(catalogue, path, reference)
}

/// Opens a saved session for its headers alone. One of another release is not derived anew.
pub fn open_headers(catalogue: &Catalogue, name: &str) -> Result<Session> {
    let path = catalogue.path(name, SESSION_SUFFIX)?;
    if Session::is_session(&path) { Session::open(&path, name) } else { import(catalogue, &path, name) }
}

/// A temporary session of a file that is none.
fn import(catalogue: &Catalogue, path: &Path, reference: &str) -> Result<Session> {
    if path.to_string_lossy().ends_with(SUMMARY_SUFFIX) {
        let hint = "A summary serves `diff` and `history` only. Ask the full session that it was saved from.";
        return Err(problem(
            Diagnostic::SummaryOnly,
            format!("{reference} is a summary baseline, without events"),
            hint,
        ));
    }
    // Among the saved sessions there may be gdbg's, which are imported like any trace.
    let is_saved = path.parent() == Some(&catalogue.folder);
    let mut draft = Draft::temporary(false)?;
    match import_files(&mut draft, &[path.to_owned()]) {
        Err(error) if is_saved => Err(problem(
            Diagnostic::DamagedSession,
            format!("the session {reference} is damaged: {error:#}"),
            "Record or import it again.",
        )),
        imported => imported.and_then(|()| draft.into_temporary(reference)),
    }
}

/// Makes a session the current one, once it is known to open.
pub fn load(catalogue: &Catalogue, reference: &str) -> Result<()> {
    let path = locate(catalogue, reference)?;
    if !path.is_file() && !path.is_dir() {
        return Err(problem(
            Diagnostic::Usage,
            format!("{reference} can be read only once"),
            "Run `dbg gpu import` on it instead.",
        ));
    }
    resolve(catalogue, Some(reference))?;
    if catalogue.path(reference, SESSION_SUFFIX).is_ok_and(|saved| saved == path) {
        return catalogue.set_current(reference);
    }
    catalogue.set_current(&std::path::absolute(path)?.to_string_lossy())
}
