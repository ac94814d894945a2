//! rocpd, the SQLite database of rocprofv3 and of rocprof-sys. Each process has its own set of tables, whose names
//! end in its UUID. The views that join them are not run.

use super::counters::Key;
use super::host::Span;
use super::processes::Processes;
use super::recording::Recording;
use super::records::{self, Agent, Allocation, Block, Job, property};
use super::texts::Texts;
use crate::import::Trace;
use crate::import::database::{Database, Row};
use crate::ingest::Anomaly;
use crate::limits;
use crate::model::{Activity, Ns, Shape};
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::Value;

const DISPATCHES: &str = "rocpd_kernel_dispatch";
/// The columns that say when and where, which every table of records starts with here.
const COMMON: [&str; 10] = [
    "event_id",
    "start",
    "end",
    "tid",
    "agent_id",
    "queue_id",
    "stream_id",
    "track_id",
    "start_id",
    "end_id",
];

/// The end of the table names of each process.
fn suffixes(db: &Database) -> Result<Vec<String>> {
    let mut suffixes = Vec::new();
    for table in db.tables()? {
        if let Some(suffix) = table.strip_prefix(DISPATCHES)
            && db.has_column(&table, "kernel_id")?
        {
            suffixes.push(suffix.to_owned());
        }
    }
    Ok(suffixes)
}

pub fn is_rocpd(db: &Database) -> Result<bool> {
    Ok(!suffixes(db)?.is_empty())
}

#[derive(Clone, Copy, Default)]
struct Event {
    category: Option<i64>,
    /// The schema calls it `stack_id`. Its `correlation_id` is one that the user may set.
    correlation: u32,
}

/// Where a record happened. From version 4 of the schema, that is a row of its own.
#[derive(Clone, Copy, Default)]
struct Track {
    tid: Option<i64>,
    agent: Option<i64>,
    queue: Option<i64>,
    stream: Option<i64>,
}

/// The common columns of a record, with what they refer to.
struct Record {
    event_id: Option<i64>,
    category: Option<i64>,
    track: Track,
    span: Span,
}

impl Record {
    fn job(&self, activity: Activity) -> Job {
        Job {
            activity,
            agent: Agent::Listed(self.track.agent.unwrap_or(0)),
            target: None,
            queue: self.track.queue,
            stream: self.track.stream,
            start: self.span.start,
            end: self.span.end,
            correlation: self.span.correlation,
        }
    }
}

/// The tables of one process.
struct Tables<'a> {
    db: &'a Database,
    suffix: &'a str,
    events: FxHashMap<i64, Event>,
    /// Of ranges, by their events.
    messages: FxHashMap<i64, String>,
    threads: FxHashMap<i64, i64>,
    tracks: FxHashMap<i64, Track>,
    times: FxHashMap<i64, Ns>,
}

/// A column of JSON. One that is too large to be of interest is null.
fn json(row: &Row, column: usize) -> Value {
    let text = row.bytes(column).filter(|text| (3..limits::NAME_BYTES).contains(&text.len()));
    text.and_then(|text| serde_json::from_str(&String::from_utf8_lossy(text)).ok()).unwrap_or_default()
}

impl<'a> Tables<'a> {
    fn open(db: &'a Database, suffix: &'a str) -> Result<Self> {
        let table = |name: &str| format!("rocpd_{name}{suffix}");
        let mut own = Self {
            db,
            suffix,
            events: FxHashMap::default(),
            messages: FxHashMap::default(),
            threads: FxHashMap::default(),
            tracks: FxHashMap::default(),
            times: FxHashMap::default(),
        };
        db.scan(&table("event"), &["id", "category_id", "stack_id", "extdata"], |row| {
            let [Some(id), category, correlation] = row.ints() else { return Ok(()) };
            own.events.insert(id, Event { category, correlation: correlation.unwrap_or(0) as u32 });
            own.messages.extend(property(&json(&row, 3), "message").map(|message| (id, message)));
            Ok(())
        })?;
        db.scan(&table("info_thread"), &["id", "tid"], |row| {
            own.threads.extend(row.int(0).zip(row.int(1)));
            Ok(())
        })?;
        db.scan(&table("track"), &["id", "tid", "agent_id", "queue_id", "stream_id"], |row| {
            let [id, tid, agent, queue, stream] = row.ints();
            own.tracks.extend(id.map(|id| (id, Track { tid, agent, queue, stream })));
            Ok(())
        })?;
        db.scan(&table("timestamp"), &["id", "value"], |row| {
            own.times.extend(row.int(0).zip(row.int(1)));
            Ok(())
        })?;
        Ok(own)
    }

    fn name(&self, table: &str) -> String {
        format!("rocpd_{table}{}", self.suffix)
    }

    fn texts(&self, table: &str, column: &'static str) -> Texts<'a> {
        Texts::new(self.db, self.name(table), column)
    }

    /// Visits the records of a table. The `own` columns are the first of each row.
    fn scan(
        &self,
        table: &str,
        own: &[&'static str],
        mut visit: impl FnMut(Record, Row) -> Result<()>,
    ) -> Result<()> {
        self.db.scan(&self.name(table), &[own, &COMMON].concat(), |row| {
            let [event_id, start, end, tid, agent, queue, stream, track, start_id, end_id] =
                std::array::from_fn(|column| row.int(own.len() + column));
            let event = event_id.and_then(|id| self.events.get(&id).copied()).unwrap_or_default();
            let track = track.and_then(|id| self.tracks.get(&id).copied());
            let track = track.unwrap_or(Track { tid, agent, queue, stream });
            let time = |time: Option<Ns>, id: Option<i64>| time.or_else(|| self.times.get(&id?).copied());
            let span = Span {
                tid: track.tid.map_or(0, |id| self.threads.get(&id).copied().unwrap_or(id) as u64),
                start: time(start, start_id).unwrap_or(0),
                end: time(end, end_id).unwrap_or(-1),
                correlation: event.correlation,
            };
            visit(Record { event_id, category: event.category, track, span }, row)
        })
    }

    /// Only named columns are read: the table of processes also holds their environment.
    fn read_machine(&self, recording: &mut Recording) -> Result<()> {
        self.db.scan(&self.name("info_process"), &["pid", "command"], |row| {
            recording.pid = row.int(0).unwrap_or(0) as u32;
            recording.command = row.text(1);
            Ok(())
        })?;
        let columns = ["id", "type_index", "type", "extdata", "product_name", "name"];
        self.db.scan(&self.name("info_agent"), &columns, |row| {
            let [Some(id), index] = row.ints() else { return Ok(()) };
            let properties = json(&row, 3);
            let property = |name: &str| match columns.iter().position(|column| *column == name) {
                Some(column) => row.text(column),
                None => property(&properties, name),
            };
            let index = index.map_or(recording.gpus(), |index| index as u32);
            let device = (row.bytes(2) == Some(b"GPU")).then(|| records::gpu(index, property));
            recording.add_agent(id, device);
            Ok(())
        })
    }

    /// Returns the position among the jobs of each dispatch, by its event.
    fn read_dispatches(&self, recording: &mut Recording) -> Result<FxHashMap<i64, usize>> {
        let mut registers = FxHashMap::default();
        self.db.scan(
            &self.name("info_kernel_symbol"),
            &["id", "arch_vgpr_count", "accum_vgpr_count"],
            |row| {
                let [id, plain, accumulating] = row.ints();
                registers.insert(id, plain.map(|plain| plain.saturating_add(accumulating.unwrap_or(0))));
                Ok(())
            },
        )?;
        let mut mangled = self.texts("info_kernel_symbol", "kernel_name");
        let mut shown = self.texts("info_kernel_symbol", "display_name");
        let mut activities: FxHashMap<(Option<i64>, Shape), Activity> = FxHashMap::default();
        let mut positions = FxHashMap::default();
        let columns = [
            "kernel_id",
            "group_segment_size",
            "grid_size_x",
            "grid_size_y",
            "grid_size_z",
            "workgroup_size_x",
            "workgroup_size_y",
            "workgroup_size_z",
        ];
        self.scan("kernel_dispatch", &columns, |record, row| {
            let [kernel, local_bytes, gx, gy, gz, wx, wy, wz] = row.ints();
            let registers = registers.get(&kernel).copied().flatten();
            let shape = records::shape([gx, gy, gz], [wx, wy, wz], registers, local_bytes);
            let activity = match activities.get(&(kernel, shape)) {
                Some(activity) => *activity,
                None => {
                    let mangled = mangled.get(kernel)?;
                    let shown = shown.get(kernel)?;
                    let activity = recording.kernel(records::kernel_name(&mangled, &shown), shape)?;
                    *activities.entry((kernel, shape)).or_insert(activity)
                }
            };
            positions.extend(record.event_id.map(|id| (id, recording.jobs.len())));
            recording.jobs.push(record.job(activity));
            Ok(())
        })?;
        Ok(positions)
    }

    /// rocprof-sys samples power and clocks into the same table. Those belong to no dispatch.
    fn read_counters(&self, positions: &FxHashMap<i64, usize>, recording: &mut Recording) -> Result<()> {
        let mut names = self.texts("info_pmc", "name");
        self.db.scan(&self.name("pmc_event"), &["event_id", "pmc_id", "value"], |row| {
            let [Some(event), counter] = row.ints() else { return Ok(()) };
            let Some(job) = positions.get(&event).map(|at| recording.jobs[*at]) else { return Ok(()) };
            let name = names.get(counter)?;
            match row.cell(2).real() {
                Some(value) if !name.is_empty() => {
                    recording.counters.add(Key { dispatch: event, start: job.start }, job, &name, value)?
                }
                _ => recording.builder.host.anomalies.count(Anomaly::LostHostEvent),
            }
            Ok(())
        })
    }

    fn read_memory(&self, recording: &mut Recording) -> Result<()> {
        let mut strings = self.texts("string", "string");
        self.scan("memory_copy", &["name_id", "size", "src_agent_id", "dst_agent_id"], |record, row| {
            let [name, bytes, source, target] = row.ints();
            recording.jobs.push(Job {
                agent: source.map_or(Agent::Cpu, Agent::Listed),
                target: target.map(Agent::Listed),
                queue: None,
                ..record.job(records::copy(&strings.get(name)?, bytes))
            });
            Ok(())
        })?;
        self.scan("memory_allocate", &["address", "size", "type", "level"], |record, row| {
            let [Some(address), bytes] = row.ints() else { return Ok(()) };
            let agent = record.track.agent.map_or(Agent::Cpu, Agent::Listed);
            let block = match row.bytes(2) {
                _ if row.bytes(3) == Some(b"SCRATCH") => return Ok(()),
                Some(b"ALLOC") => Some(Block { agent, bytes: bytes.unwrap_or(0).max(0) as u64 }),
                Some(b"FREE") => None,
                _ => return Ok(()),
            };
            recording.allocations.push(Allocation { span: record.span, address: address as u64, block });
            Ok(())
        })
    }

    fn read_regions(&self, recording: &mut Recording) -> Result<()> {
        let mut strings = self.texts("string", "string");
        let mut categories = if self.db.has_table(&self.name("info_category"))? {
            self.texts("info_category", "name")
        } else {
            self.texts("string", "string")
        };
        self.scan("region", &["name_id"], |record, row| {
            let function = strings.get(row.int(0))?;
            let message = record.event_id.and_then(|id| self.messages.get(&id));
            let name = message.map_or(&*function, String::as_str);
            recording.add_host(&categories.get(record.category)?, name, record.span)
        })
    }
}

pub fn read(db: &Database) -> Result<Trace> {
    let mut processes = Processes::new();
    for suffix in suffixes(db)? {
        let tables = Tables::open(db, &suffix)?;
        let recording = processes.get(suffix.clone())?;
        tables.read_machine(recording)?;
        let positions = tables.read_dispatches(recording)?;
        tables.read_counters(&positions, recording)?;
        tables.read_memory(recording)?;
        tables.read_regions(recording)?;
    }
    processes.finish("this rocpd database")
}
