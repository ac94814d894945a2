//! A file that may be imported: who wrote it, as far as its start tells, and what becomes of it.

use super::rank::Rank;
use crate::error::code_and_hint;
use crate::import::{Archive, Format, Origin, Writer, recognise, text};
use crate::model::{Diagnostic, Warning};
use crate::progress::Progress;
use crate::units::counted;
use memchr::memmem;
use std::path::{Path, PathBuf};

/// How many skipped files a warning names.
const NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    NoTrace,
    /// Also a file that cannot be told, so that reading it gives the reason.
    Trace,
    DataOf(Writer),
    /// Laid out for a terminal, and so rounded and cut.
    PrintoutOf(Writer),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Read,
    /// Another file says all that it does, or it is read along with that one.
    Spare,
    /// Not read, and the user is told.
    Skipped,
}

pub struct File {
    pub path: PathBuf,
    shown: PathBuf,
    pub content: Content,
    pub role: Role,
    pub rank: Rank,
    /// Whether it was found in a folder, and not named by the user.
    pub is_found: bool,
}

fn content(origin: Origin) -> Content {
    let (format, input) = match origin.open().and_then(recognise) {
        Ok(recognised) => recognised,
        Err(error) if code_and_hint(&error).0 == Diagnostic::NotATrace => return Content::NoTrace,
        Err(_) => return Content::Trace,
    };
    let has = |word: &str| memmem::find(input.head(), word.as_bytes()).is_some();
    match format {
        Format::Text => match text::kind(input) {
            Some(kind) if kind.is_printed => Content::PrintoutOf(kind.writer),
            Some(kind) => Content::DataOf(kind.writer),
            None => Content::NoTrace,
        },
        Format::NcuReport => Content::DataOf(Writer::Ncu),
        Format::NsysReport => Content::DataOf(Writer::Nsys),
        Format::Database if has("StringIds") => Content::DataOf(Writer::Nsys),
        Format::Database if has("rocpd_") => Content::DataOf(Writer::Rocprof),
        Format::RocprofJson => Content::DataOf(Writer::Rocprof),
        Format::Xplane => Content::DataOf(Writer::Xla),
        // A program that writes traces has their keys in its source, but does not start like one.
        Format::Chrome if !matches!(input.head().trim_ascii_start(), [b'{' | b'[', ..]) => Content::NoTrace,
        Format::Chrome if has("/device:GPU:") || has("/host:CPU") => Content::DataOf(Writer::Xla),
        // A folder of results holds other pickles too.
        Format::Pickle if !has("total_size") && !has("device_traces") => Content::NoTrace,
        // It is more likely a checkpoint, or a copy of the folder, than a further trace.
        Format::Archive(_) => Content::NoTrace,
        _ => Content::Trace,
    }
}

impl File {
    pub fn found(path: PathBuf, archive: Option<&Archive>) -> Self {
        let origin = Origin { path: &path, archive, progress: &Progress::hidden() };
        let shown = origin.shown();
        // A look at its start does not count towards its archive's limit, since it is read again.
        let content =
            if path.is_file() { content(Origin { archive: None, ..origin }) } else { Content::NoTrace };
        let role = if content == Content::NoTrace { Role::Skipped } else { Role::Read };
        Self { rank: Rank::in_name(&shown), path, shown, content, role, is_found: true }
    }

    /// Its content matters only `among_others`. Standard input and pipes can be read only once.
    pub fn named(path: PathBuf, among_others: bool) -> Self {
        let content = if among_others && path.is_file() {
            content(Origin { path: &path, archive: None, progress: &Progress::hidden() })
        } else {
            Content::Trace
        };
        let rank = Rank::in_name(&path);
        Self { shown: path.clone(), path, content, role: Role::Read, rank, is_found: false }
    }

    pub fn folder(&self) -> PathBuf {
        Path::new(".").join(self.path.parent().unwrap_or(&self.path))
    }

    pub fn is_read_as(&self, writer: Writer) -> bool {
        self.role == Role::Read && self.content == Content::DataOf(writer)
    }
}

/// What a tool printed repeats the tool's own file, if that is there too, and is less exact.
pub fn mark_printouts(files: &mut [File]) {
    for writer in [Writer::Ncu, Writer::Nsys, Writer::Rocprof] {
        if files.iter().any(|file| file.is_read_as(writer)) {
            for file in files.iter_mut().filter(|file| file.content == Content::PrintoutOf(writer)) {
                file.role = Role::Skipped;
            }
        }
    }
}

/// Makes ranks of `files`, in their order, unless their names have some.
pub fn number(files: Vec<&mut File>) {
    if files.len() > 1 && files.iter().all(|file| file.rank.named.is_none()) {
        for (file, rank) in files.into_iter().zip(0..) {
            file.rank.named = Some(rank);
        }
    }
}

pub fn skipped(files: &[File]) -> Option<Warning> {
    let skipped = Vec::from_iter(files.iter().filter(|file| file.role == Role::Skipped));
    let names = Vec::from_iter(skipped.iter().take(NAMED).map(|file| file.shown.display().to_string()));
    let more = if skipped.len() > NAMED { ", ..." } else { "" };
    let count = counted(skipped.len() as u64, "file");
    let message = format!(
        "{count} skipped as no trace, or as an outdated export or a printout of one: {}{more}",
        names.join(", ")
    );
    (!names.is_empty()).then(|| Warning::new(Diagnostic::SkippedFiles, message))
}
