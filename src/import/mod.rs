//! Reads other tools' files into layers. The format is found from the content, never from the name.

pub mod builder;
mod chrome;
mod input;
mod ncu;
mod nsys;
mod nsys_stats;
mod table;
mod text;

pub use input::LocalFile;

use crate::error::problem;
use crate::model::{Failure, Layer};
use crate::progress::Progress;
use crate::sqlite;
use anyhow::{Context, Result};
use input::Input;
use memchr::memmem;
use std::path::Path;

/// What one file holds.
#[derive(Default)]
pub struct Trace {
    pub layers: Vec<Layer>,
    pub failures: Vec<Failure>,
    pub meta: Vec<(String, String)>,
}

pub enum Imported {
    Trace(Trace),
    /// A SQLite file of no other tool, which may be a session.
    Database(LocalFile),
}

impl From<Layer> for Imported {
    fn from(layer: Layer) -> Self {
        Self::Trace(Trace { layers: vec![layer], ..Trace::default() })
    }
}

pub fn not_a_trace(what: &str) -> anyhow::Error {
    problem(
        "not_a_trace",
        format!("this is not a GPU trace: {what}"),
        "docs/formats.md lists what can be imported. To record a program, run `dbg gpu collect -- COMMAND`.",
    )
}

/// Reads the file at `path`, or standard input for `-`.
pub fn read(path: &Path, progress: &Progress) -> Result<Imported> {
    let mut imported = Input::open(path, progress)
        .and_then(|input| read_input(input, progress))
        .with_context(|| format!("cannot import {}", path.display()))?;
    if let Imported::Trace(trace) = &mut imported {
        for layer in &mut trace.layers {
            layer.info.file.get_or_insert_with(|| path.display().to_string());
        }
    }
    Ok(imported)
}

fn read_input(input: Input, progress: &Progress) -> Result<Imported> {
    if input.head().starts_with(sqlite::MAGIC) {
        let file = input.into_file()?;
        let db = sqlite::open_untrusted(file.path())?;
        return Ok(if nsys::is_export(&db)? {
            nsys::read(file.path(), progress)?.into()
        } else {
            Imported::Database(file)
        });
    }
    if input.head().starts_with(ncu::report::MAGIC) {
        return Ok(ncu::report::read(input)?.into());
    }
    let text = input.into_text()?;
    let head = text.head().trim_ascii_start();
    let has =
        |keys: &[&str]| keys.iter().any(|key| memmem::find(head, format!("\"{key}\"").as_bytes()).is_some());
    match head.first() {
        None => Err(not_a_trace("it is empty")),
        _ if has(&["traceEvents", "ph", "deviceProperties"]) && !table::is_in(head) => {
            Ok(chrome::read(text)?.into())
        }
        _ => Ok(text::read(text)?.into()),
    }
}

/// The bandwidth of memory that moves a word as wide as its bus on both edges of its clock.
fn memory_bytes_per_s(clock_khz: f64, bus_bits: f64) -> f64 {
    2.0 * clock_khz * 1e3 * bus_bits / 8.0
}
