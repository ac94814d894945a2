//! An open session. It may be someone else's file, so it is only read, and nothing in it is trusted.

use super::format::{APPLICATION_ID, VIEWS};
use super::layer_reader::{self, Depth, LayerReader};
use super::migrate;
use crate::error::{Problem, problem};
use crate::model::{Diagnostic, Failure, Layer, LayerInfo};
use crate::scratch::Scratch;
use crate::sqlite;
use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Reading rows is bound by the processor up to about this many threads.
const MOST_READERS: usize = 4;
/// Where SQLite's header has the two numbers that are ours to set.
const VERSION_AT: usize = 60;
const APPLICATION_ID_AT: usize = 68;

#[derive(Clone, Debug)]
pub struct StoredLayer {
    pub id: i64,
    pub info: LayerInfo,
    pub derived_version: u32,
}

pub struct Session {
    /// What the user calls it.
    pub name: String,
    pub path: PathBuf,
    pub meta: BTreeMap<String, String>,
    pub layers: Vec<StoredLayer>,
    pub failures: Vec<Failure>,
    /// Whether it has checksums. One of format 1 has none, and nor has one that another program has written to.
    pub is_sealed: bool,
    /// One per thread that reads, all on the same file even if its name has moved on since.
    connections: RefCell<Vec<Connection>>,
    pub(super) file: File,
    /// Set where the file is a temporary one.
    scratch: Option<Scratch>,
}

/// The format version in a file's header, if it is a session's.
fn version_of(file: &File) -> Option<i32> {
    let mut header = [0; 100];
    file.read_exact_at(&mut header, 0).ok()?;
    let number = |at: usize| Some(i32::from_be_bytes(*header[at..].first_chunk()?));
    let is_session = header.starts_with(sqlite::MAGIC) && number(APPLICATION_ID_AT) == Some(APPLICATION_ID);
    if is_session { number(VERSION_AT) } else { None }
}

fn is_mismatch(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(sqlite::is_mismatch)
}

/// Names the session in an error from reading it. Whatever has no better explanation is damage.
fn reading<T>(name: &str, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| {
        if error.is::<Problem>() || error.is::<std::io::Error>() {
            return error.context(format!("cannot open the session {name}"));
        }
        let fault = if is_mismatch(&error) { sqlite::MISMATCH.to_owned() } else { format!("{error:#}") };
        let message = format!("the session {name} is damaged: {fault}");
        problem(Diagnostic::DamagedSession, message, "Record or import it again.")
    })
}

fn check_length(db: &Connection, file: &File) -> Result<()> {
    let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0)).map(u64::from);
    ensure!(file.metadata()?.len() >= number("page_count")? * number("page_size")?, "it is truncated");
    Ok(())
}

fn meta(db: &Connection) -> rusqlite::Result<BTreeMap<String, String>> {
    let mut query = db.prepare("SELECT key, value FROM session_meta")?;
    query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
}

fn failures(db: &Connection) -> rusqlite::Result<Vec<Failure>> {
    let mut query = db.prepare("SELECT phase, error FROM failure ORDER BY id")?;
    query.query_map([], |row| Ok(Failure { phase: row.get(0)?, error: row.get(1)? }))?.collect()
}

fn layers(db: &Connection) -> Result<Vec<StoredLayer>> {
    let read = |row: &rusqlite::Row| {
        let info = serde_json::from_str(row.get_ref(1)?.as_str()?)?;
        anyhow::Ok(StoredLayer { id: row.get(0)?, info, derived_version: row.get(2)? })
    };
    let mut query = db.prepare("SELECT id, info, derived_version FROM layer ORDER BY id")?;
    let layers: Vec<StoredLayer> = query.query_and_then([], read)?.collect::<Result<_>>()?;
    let are_in_turn = layers.iter().zip(1..).all(|(layer, id)| layer.id == id);
    ensure!(!layers.is_empty() && are_in_turn, "layers are missing");
    Ok(layers)
}

impl Session {
    pub fn is_session(path: &Path) -> bool {
        path.is_file() && File::open(path).is_ok_and(|file| version_of(&file).is_some())
    }

    pub fn open(path: &Path, name: &str) -> Result<Self> {
        reading(name, Self::read(path, name))
    }

    /// Opens the file in `scratch`, which then lives as long as the session.
    pub fn open_temporary(scratch: Scratch, name: &str) -> Result<Self> {
        let mut session = Self::open(&scratch.file(), name)?;
        session.scratch.get_or_insert(scratch);
        Ok(session)
    }

    fn read(path: &Path, name: &str) -> Result<Self> {
        static READERS: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).min(MOST_READERS));
        loop {
            let file = File::open(path)?;
            let version = version_of(&file).context("it lacks a session's header")?;
            if let Some(copy) = migrate::upgraded_copy(path, version)? {
                return Self::open_temporary(copy, name);
            }
            let is_sealed = sqlite::is_sealed(&file)?;
            let open = if is_sealed { sqlite::open_sealed } else { sqlite::open_untrusted };
            let connections = (0..*READERS).map(|_| open(path)).collect::<Result<Vec<_>>>()?;
            // Another process may have given the name to a new file meanwhile.
            if std::fs::metadata(path)?.ino() != file.metadata()?.ino() {
                continue;
            }
            let db = &connections[0];
            check_length(db, &file)?;
            return Ok(Self {
                name: name.to_owned(),
                path: path.to_owned(),
                meta: meta(db)?,
                layers: layers(db)?,
                failures: failures(db)?,
                is_sealed,
                connections: connections.into(),
                file,
                scratch: None,
            });
        }
    }

    pub fn load(&self, stored: &StoredLayer, depth: Depth) -> Result<Layer> {
        let read = || {
            let mut connections = self.connections.borrow_mut();
            let reader = LayerReader::new(&connections[0], stored.id, depth, self.file.metadata()?.len())?;
            reader.read(&mut connections, stored.info.clone())
        };
        reading(&self.name, read())
    }

    /// What `Writer::add_part` kept with a layer.
    pub fn part<T: serde::de::DeserializeOwned>(&self, stored: &StoredLayer, name: &str) -> Result<T> {
        reading(&self.name, layer_reader::part(&self.connections.borrow()[0], stored.id, name))
    }

    pub(super) fn copy_to(&self, path: &Path) -> Result<()> {
        (&self.file).rewind()?;
        std::io::copy(&mut &self.file, &mut File::create(path)?)?;
        Ok(())
    }

    /// Checks every page of a sealed session. Queries check only those that they read.
    pub fn verify(&self) -> Result<()> {
        reading(&self.name, sqlite::verify(&self.file))
    }

    /// Lends a read-only connection on which the documented views are this release's own, not the file's.
    pub fn with_views<T>(&self, query: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connections = self.connections.borrow_mut();
        let views = VIEWS.replace("CREATE VIEW", "CREATE TEMP VIEW IF NOT EXISTS");
        let cores = connections.len();
        let db = &mut connections[0];
        // A large sort then runs on all cores, and spills to a temporary file instead of filling memory.
        let prepared =
            db.pragma_update(None, "threads", cores as i64).and_then(|()| db.execute_batch(&views));
        reading(&self.name, prepared.map_err(Into::into))?;
        match query(db) {
            Err(error) if is_mismatch(&error) => reading(&self.name, Err(error)),
            outcome => outcome,
        }
    }
}
