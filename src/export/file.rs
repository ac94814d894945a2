//! Where `-o` writes. A file appears whole or not at all.

use crate::diff::Baseline;
use crate::error::problem;
use crate::model::Diagnostic;
use crate::store::Session;
use anyhow::{Context, Result};
use flate2::{Compression, write::GzEncoder};
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const BUFFER_BYTES: usize = 256 << 10;

pub struct Target(PathBuf);

fn buffered<T>(out: &mut dyn Write, content: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    let outcome = content(&mut out)?;
    out.flush()?;
    Ok(outcome)
}

impl Target {
    /// Refuses, before any work starts, a path that cannot be written or would destroy a recording.
    /// `inputs` are the files that the command was told to read.
    pub fn new(path: &Path, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self> {
        let target = Self(path.to_owned());
        match Self::fault(path, inputs) {
            Some(fault) if !target.is_standard_output() => {
                let message = format!("cannot write {}: {fault}", path.display());
                Err(problem(Diagnostic::BadOutput, message, "Give -o another file."))
            }
            _ => Ok(target),
        }
    }

    fn fault(path: &Path, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Option<&'static str> {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let is_input = |input: &Path| path.is_file() && identity(input) == identity(path);
        if path.is_dir() {
            Some("it is a folder")
        } else if !Self::folder_of(path).is_dir() {
            Some("its folder does not exist")
        } else if Session::is_session(path) {
            Some("it is a session")
        } else if Baseline::is_at(path) {
            Some("it is a summary baseline")
        } else if inputs.into_iter().any(|input| is_input(input.as_ref())) {
            Some("it is the input")
        } else {
            None
        }
    }

    fn folder_of(path: &Path) -> &Path {
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    pub fn is_standard_output(&self) -> bool {
        self.0 == Path::new("-")
    }

    pub fn name(&self) -> String {
        self.0.display().to_string()
    }

    /// A name that ends in `.gz` is compressed.
    pub fn write<T>(&self, content: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> Result<T> {
        self.try_write(|out| Ok(content(out)?))
    }

    /// For content that is read while it is written.
    pub fn try_write<T>(&self, content: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        if self.is_standard_output() {
            return buffered(&mut io::stdout().lock(), content);
        }
        let fill = |file: &mut File| {
            if self.0.extension().is_none_or(|extension| extension != "gz") {
                return buffered(file, content);
            }
            let mut packer = GzEncoder::new(file, Compression::fast());
            let outcome = buffered(&mut packer, content)?;
            packer.finish()?;
            Ok(outcome)
        };
        let write = || {
            // A pipe, a device or a link is written through: a rename would put a file in its place.
            if self.0.symlink_metadata().is_ok_and(|found| !found.is_file()) {
                return fill(&mut File::create(&self.0)?);
            }
            let mut draft = tempfile::Builder::new()
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(Self::folder_of(&self.0))?;
            let outcome = fill(draft.as_file_mut())?;
            draft.persist(&self.0).map_err(|failure| failure.error)?;
            Ok(outcome)
        };
        write().with_context(|| format!("cannot write {}", self.0.display()))
    }
}
