//! Reads other tools' files into layers. The format is found from the content, never from the name.

mod archive;
mod chrome;
mod database;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gdbg;
mod hatchet;
mod input;
mod ncu;
mod nsys;
mod nsys_report;
mod nsys_stats;
mod origin;
mod packing;
mod rocprof;
mod snapshot;
mod sources;
mod table;
mod text;
mod xplane;

pub use archive::Archive;
pub use input::{Input, LocalFile};
pub use origin::Origin;
pub use sources::{Part, Source, Sources};

use crate::error::{Problem, problem};
use crate::model::{Diagnostic, Failure, Layer, Warning};
use crate::progress::Progress;
use crate::sqlite;
use anyhow::{Context, Result};
use database::Database;
use memchr::memmem;
use std::io;
use std::path::Path;

const WHAT_IS_READ: &str = "The formats are Nsight Systems, Nsight Compute, rocprof, PyTorch, JAX, Proton and gdbg (docs/formats.md). \
                            To record a program, run `dbg gpu collect -- COMMAND`.";

/// What one file holds.
#[derive(Default)]
pub struct Trace {
    pub layers: Vec<Layer>,
    pub failures: Vec<Failure>,
    /// Only a session has any.
    pub meta: Vec<(String, String)>,
}

pub enum Imported {
    Trace(Trace),
    /// A SQLite file of no other tool, which may be a session.
    Database(LocalFile),
    Archive(Archive),
}

impl From<Vec<Layer>> for Trace {
    fn from(layers: Vec<Layer>) -> Self {
        Self { layers, ..Self::default() }
    }
}

impl From<Layer> for Trace {
    fn from(layer: Layer) -> Self {
        vec![layer].into()
    }
}

pub fn not_a_trace(what: &str) -> anyhow::Error {
    problem(Diagnostic::NotATrace, format!("this is not a GPU trace: {what}"), WHAT_IS_READ)
}

fn damaged(message: String) -> anyhow::Error {
    problem(Diagnostic::DamagedTrace, message, "Copy it again, or record it anew.")
}

/// Whether an error says that the input ended too early.
fn is_cut(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
}

/// `parts` is what the file is made of, such as `rows`.
fn truncation(parts: &str) -> Warning {
    let message =
        format!("The file is truncated: the {parts} up to the cut were read, and the rest is missing.");
    Warning::new(Diagnostic::Truncated, message)
}

/// The profilers that write one run in several forms.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Writer {
    Ncu,
    Nsys,
    Rocprof,
    Xla,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Archive(archive::Kind),
    Database,
    NcuReport,
    NsysReport,
    Chrome,
    Hatchet,
    Pickle,
    RocprofJson,
    Xplane,
    /// Any other text, which may have a table anywhere in it.
    Text,
}

/// The format of `input`, and its content as that format's reader wants it.
fn recognise(input: Input) -> Result<(Format, Input)> {
    const MAGICS: [(&[u8], Format); 3] = [
        (sqlite::MAGIC, Format::Database),
        (ncu::report::MAGIC, Format::NcuReport),
        (nsys_report::MAGIC, Format::NsysReport),
    ];
    if let Some((_, format)) = MAGICS.iter().find(|(magic, _)| input.head().starts_with(magic)) {
        return Ok((*format, input));
    }
    if let Some(kind) = archive::Kind::of(input.head()) {
        return Ok((Format::Archive(kind), input));
    }
    if snapshot::is_pickle(input.head()) {
        return Ok((Format::Pickle, input));
    }
    if xplane::is_xplane(input.head()) {
        return Ok((Format::Xplane, input));
    }
    let text = input.into_text()?;
    let head = text.head().trim_ascii_start();
    let has = |keys: &[&str]| keys.iter().any(|key| memmem::find(head, key.as_bytes()).is_some());
    let format = match head {
        [] => return Err(not_a_trace("it is empty")),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            let hint = "Unpack it, and import the file or the folder.";
            return Err(problem(
                Diagnostic::NotATrace,
                "this is packed with bzip2 or xz, which is not read",
                hint,
            ));
        }
        _ if rocprof::json::is_rocprof(head) => Format::RocprofJson,
        // A program may print JSON before Nsight Compute prints its table.
        _ if table::is_in(head) => Format::Text,
        [b'[', ..] if has(&["\"frame\"", "\"children\""]) && !has(&["\"ph\":", "\"ph\" :"]) => {
            Format::Hatchet
        }
        _ if has(&["\"traceEvents\"", "\"ph\"", "\"deviceProperties\""]) => Format::Chrome,
        _ if is_binary(head) => {
            return Err(not_a_trace("its content matches no known format"));
        }
        _ => Format::Text,
    };
    Ok((format, text))
}

/// Random bytes are control codes below the backspace 3.1% of the time, and text next to never. Progress bars are full
/// of backspaces.
fn is_binary(head: &[u8]) -> bool {
    head.iter().filter(|byte| **byte < b'\x08').count() > head.len() / 50
}

/// Reads the file at `path`, or standard input for `-`.
pub fn read(path: &Path, progress: &Progress) -> Result<Imported> {
    read_from(Origin { path, archive: None, progress })
}

/// The same for a file that may have come out of an archive.
pub fn read_from(origin: Origin) -> Result<Imported> {
    let shown = origin.shown();
    let mut imported = origin
        .open()
        .and_then(|input| read_input(input, origin))
        .map_err(explained)
        .with_context(|| format!("cannot import {}", shown.display()))?;
    match &mut imported {
        Imported::Trace(trace) => {
            for layer in &mut trace.layers {
                layer.info.file.get_or_insert_with(|| shown.display().to_string());
            }
        }
        Imported::Archive(archive) => archive.name = shown,
        Imported::Database(_) => {}
    }
    Ok(imported)
}

fn read_database(file: LocalFile, progress: &Progress) -> Result<Imported> {
    let file = file.with_write_ahead_log()?;
    let db = Database::open(file.path(), progress)?;
    let trace = if nsys::is_export(&db)? {
        nsys::read(file.path(), progress)?.into()
    } else if gdbg::is_session(&db)? {
        gdbg::read(&db)?
    } else if rocprof::rocpd::is_rocpd(&db)? {
        rocprof::rocpd::read(&db)?
    } else if rocprof::rpd::is_rpd(&db)? {
        rocprof::rpd::read(&db)?
    } else {
        return Ok(Imported::Database(file));
    };
    Ok(Imported::Trace(trace))
}

fn read_input(input: Input, origin: Origin) -> Result<Imported> {
    let progress = origin.progress;
    let (format, input) = recognise(input)?;
    Ok(Imported::Trace(match format {
        Format::Archive(kind) => return Archive::unpack(kind, input).map(Imported::Archive),
        Format::Database => return read_database(input.into_file()?, progress),
        Format::NcuReport => ncu::report::read(input)?.into(),
        Format::NsysReport => nsys_report::read(&input.into_file()?, progress)?.into(),
        Format::Chrome => chrome::read(input)?,
        Format::Hatchet => hatchet::read(input)?.into(),
        Format::Pickle => snapshot::read(input)?.into(),
        Format::RocprofJson => rocprof::json::read(input)?,
        Format::Xplane => xplane::read(std::fs::File::open(input.into_file()?.path())?)?.into(),
        Format::Text => text::read(input, origin)?,
    }))
}

/// Gives a code and a next step to an error that came from a decoder or from SQLite. The system's errors have their own.
fn explained(error: anyhow::Error) -> anyhow::Error {
    let io = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>());
    let database =
        error.chain().find_map(|cause| cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code());
    if let Some(limit) = io.and_then(|io| io.get_ref()?.downcast_ref::<Problem>()) {
        return problem(limit.code, &limit.message, &limit.hint);
    }
    match database {
        _ if error.is::<Problem>() || io.is_some_and(|io| io.raw_os_error().is_some()) => error,
        Some(rusqlite::ErrorCode::DiskFull) => error,
        Some(rusqlite::ErrorCode::TooBig) => {
            crate::limits::too_large("the size of a value", crate::limits::DOCUMENT_BYTES)
        }
        _ if crate::error::code_and_hint(&error).0 != Diagnostic::Other => error,
        _ => damaged(format!("it is damaged or truncated: {error:#}")),
    }
}

/// The bandwidth of memory that moves a word as wide as its bus on both edges of its clock.
fn memory_bytes_per_s(clock_khz: f64, bus_bits: f64) -> f64 {
    2.0 * clock_khz * 1e3 * bus_bits / 8.0
}
