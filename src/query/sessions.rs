//! `list`: the sessions in the catalogue, from their headers alone.

use crate::model::{Diagnostic, Source, Warning};
use crate::session::open_headers;
use crate::store::{Catalogue, SESSION_SUFFIX, SUMMARY_SUFFIX, Session};
use crate::threads::beside;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Sessions {
    pub folder: String,
    pub sessions: Vec<SessionRow>,
    /// The names of the summary baselines.
    pub summaries: Vec<String>,
}

#[derive(Serialize)]
pub struct SessionRow {
    pub name: String,
    pub current: bool,
    pub launches: u64,
    pub kernels: u64,
    pub layers: BTreeSet<Source>,
    pub runs: u32,
    pub device: Option<String>,
    pub date: Option<String>,
    pub target: Option<String>,
}

fn row(session: &Session, current: &str) -> SessionRow {
    let infos = || session.layers.iter().map(|stored| &stored.info);
    let layers: BTreeSet<Source> = infos().map(|info| info.source).collect();
    let best = || infos().filter(|info| Some(&info.source) == layers.first());
    let runs = best().map(|info| info.run).max().unwrap_or(1);
    let last_run = || best().filter(|info| info.run == runs).map(|info| info.coverage);
    SessionRow {
        name: session.name.clone(),
        current: session.name == current,
        launches: last_run().map(|coverage| coverage.launches).sum(),
        kernels: last_run().map(|coverage| coverage.kernels).max().unwrap_or(0),
        runs,
        device: session.meta.get("device").cloned(),
        date: session.meta.get("created").cloned(),
        target: session.meta.get("target").cloned(),
        layers,
    }
}

/// A session that cannot be opened is a warning, so that it does not hide the others.
pub fn sessions(catalogue: &Catalogue, warnings: &mut Vec<Warning>) -> Result<Sessions> {
    let current = catalogue.current()?;
    let names = catalogue.names(SESSION_SUFFIX)?;
    let rows = |names: &[String]| -> Vec<Result<SessionRow>> {
        names.iter().map(|name| Ok(row(&open_headers(catalogue, name)?, &current))).collect()
    };
    let (first, second) = names.split_at(names.len() / 2);
    let (first, second) = beside(|| rows(first), || rows(second));
    let mut sessions = Vec::new();
    for row in first.into_iter().chain(second) {
        match row {
            Ok(row) => sessions.push(row),
            Err(error) => warnings.push(Warning::new(Diagnostic::UnreadableSession, format!("{error:#}"))),
        }
    }
    sessions.sort_by(|a, b| b.date.cmp(&a.date));
    Ok(Sessions {
        folder: catalogue.folder.display().to_string(),
        sessions,
        summaries: catalogue.names(SUMMARY_SUFFIX)?,
    })
}
