//! What the recorder and `collect` agree on: the variables that configure it, and its spool files.
//! Both are built from this one file, and a spool never outlives its run, so there are no versions.
//!
//! A spool is a header and then records: a tag, a count, that many LEB128 numbers, and a text after its length.
#![allow(dead_code, reason = "the writer and the reader each use a part")]

/// The folder for spool files.
pub const SPOOL_VARIABLE: &str = "DBG_GPU_RECORDER_SPOOL";
/// The libcupti to load if the target has mapped none.
pub const CUPTI_VARIABLE: &str = "DBG_GPU_RECORDER_CUPTI";
/// Unix times in nanoseconds between which to record.
pub const FROM_VARIABLE: &str = "DBG_GPU_RECORDER_FROM";
pub const UNTIL_VARIABLE: &str = "DBG_GPU_RECORDER_UNTIL";
/// What to make of cudaProfilerStart and cudaProfilerStop: one of `profiler_api`.
pub const PROFILER_API_VARIABLE: &str = "DBG_GPU_RECORDER_PROFILER_API";
/// `1` records only the takes that are ordered.
pub const STANDBY_VARIABLE: &str = "DBG_GPU_RECORDER_STANDBY";

/// `1` rings the `bell`s.
pub const COUNTERS_VARIABLE: &str = "DBG_GPU_RECORDER_COUNTERS";

/// How much to find out about each call: one of `detail`.
pub const DETAIL_VARIABLE: &str = "DBG_GPU_RECORDER_DETAIL";

pub mod profiler_api {
    pub const FOLLOW: &str = "follow";
    /// Record nothing before the first start.
    pub const WAIT: &str = "wait";
    pub const IGNORE: &str = "ignore";
}

pub mod detail {
    /// No sites, samples or pauses.
    pub const LIGHT: &str = "light";
    /// Sites whose operators have no inputs.
    pub const NAMES: &str = "names";
    pub const SHAPES: &str = "shapes";
}

pub const SPOOL_SUFFIX: &str = "spool";

/// Files that dbg puts beside the spools. Every recorder looks for them ten times a second.
pub mod order {
    /// Ends the recording of a run, whose program goes on.
    pub const STOP: &str = "stop";
    /// While a take is wanted, a link to the folder for its spools. Who wants it holds a lock on that folder.
    pub const TAKE: &str = "take";
}

/// Files beside the spools, named by the 32 digits of a card's UUID.
pub mod bell {
    /// The recorder adds a byte to it when it launches work on that card, at most once in `PERIOD_NS`.
    pub const RUNG: &str = "rung";
    pub const PERIOD_NS: u64 = 50_000_000;
    /// dbg makes it once the card is being sampled, or cannot be. The first launch waits for that.
    pub const ANSWERED: &str = "answered";
}

/// The header is five little-endian words. The last three are rewritten in place, which works on a full disk.
pub mod header {
    pub const PID: usize = 0;
    /// The rank plus one, or 0.
    pub const RANK: usize = 1;
    /// The error number of the write that failed, after which nothing more was written.
    pub const WRITE_ERROR: usize = 2;
    /// The time of the first cudaProfilerStart, or 0. What came before is not wanted.
    pub const WANTED_FROM: usize = 3;
    /// 1 once nothing more will be written.
    pub const IS_CLOSED: usize = 4;
    pub const WORDS: usize = 5;
}

pub mod tag {
    /// Whether a record is written once, and later takes need it too.
    pub fn is_lasting(tag: u8) -> bool {
        matches!(tag, STARTED..=API_NAME | DEVICE | CONTEXT | SITE..=GENERATED | LACKING | EXPANDABLE | COMMUNICATOR)
    }

    /// CUPTI's version; its path.
    pub const STARTED: u8 = 1;
    /// CUPTI's status; what failed.
    pub const FAILED: u8 = 2;
    /// An id; a kernel's name.
    pub const KERNEL_NAME: u8 = 3;
    /// An id; an API function's name.
    pub const API_NAME: u8 = 4;
    /// Start, duration, device, stream, correlation, graph node; then name id, grid, block, registers, static and dynamic shared bytes.
    pub const KERNEL: u8 = 5;
    /// The first six of a kernel; then CUPTI's copy kind, source kind, target kind, bytes.
    pub const COPY: u8 = 6;
    /// The first six of a kernel; then bytes.
    pub const MEMSET: u8 = 7;
    /// Start, duration, thread, correlation, name id; unless light, also site, `outcome`, and how many calls it stands for.
    pub const CALL: u8 = 8;
    /// Time, device, correlation, CUPTI's operation and memory kind, address, bytes.
    pub const MEMORY: u8 = 9;
    /// Id, SMs, capability major and minor, kHz, bytes, kB/s, warp size, and per SM warps, blocks, registers, shared bytes;
    /// the two halves of its UUID, and whether the process can see it; its name.
    pub const DEVICE: u8 = 10;
    /// Time, thread, domain; the range's name.
    pub const PUSH: u8 = 11;
    /// Time, thread, domain.
    pub const POP: u8 = 12;
    /// Time, thread, id; the range's name.
    pub const RANGE_START: u8 = 13;
    /// Time, thread, id.
    pub const RANGE_END: u8 = 14;
    /// How many records CUPTI dropped.
    pub const DROPPED: u8 = 15;
    /// The recording is ending. Work without times after this was still running.
    pub const EXITING: u8 = 16;
    /// Nothing is missing.
    pub const COMPLETE: u8 = 17;
    /// A CUDA context was made, so from here on there may be work to lose.
    pub const CONTEXT: u8 = 18;
    /// As `POP`, with no range open.
    pub const STRAY_POP: u8 = 19;
    /// Time; 1 if recording starts, or 0 if it stops.
    pub const WINDOW: u8 = 20;

    // These define ids. They may come after the records that use them, and a site comes after its parent.

    /// Id, parent or 0, and an `entry` with its two numbers.
    pub const SITE: u8 = 21;
    /// Id; bytes.
    pub const TEXT: u8 = 22;
    /// Id, first line, and the lengths of the first two of: a Python code object's file, name and line table.
    pub const CODE: u8 = 23;
    /// Id; a PyTorch module's class.
    pub const MODULE: u8 = 24;
    /// A module's id; its path. The last one holds.
    pub const MODULE_PATH: u8 = 25;
    /// Python's minor version; the working folder.
    pub const PYTHON: u8 = 26;
    /// A graph's node, and the site that made it.
    pub const NODE: u8 = 27;
    /// A graph's node, and the node that it is a copy of.
    pub const NODE_COPY: u8 = 28;
    /// What the lines of a file that torch.compile wrote stand for, as the Python hook's JSON.
    pub const GENERATED: u8 = 29;

    /// Start, duration, thread, site, and whether it ran.
    pub const SAMPLE: u8 = 30;
    /// Start, duration, thread, `pause`, site; the reason, which the Python hook gives as JSON.
    pub const PAUSE: u8 = 31;
    /// Time, thread, `action`, event, stream.
    pub const EVENT: u8 = 32;
    /// A `lack`; a detail.
    pub const LACKING: u8 = 33;
    /// Device, and the fields of a `ledger::Note`, whose caller is a thread.
    pub const TENSORS: u8 = 40;
    /// PyTorch's allocator is set to `expandable_segments`.
    pub const EXPANDABLE: u8 = 41;

    /// Time, thread, and the mean time that the recorder took for each of that thread's launches since the last.
    pub const TOLL: u8 = 48;

    /// Thread, NCCL's id for the communicator or 0, bytes, and any peer: of the range that the thread has just opened.
    pub const MESSAGE: u8 = 72;
    /// NCCL's id for a communicator, and how many ranks it has.
    pub const COMMUNICATOR: u8 = 73;
}

/// The levels of a stack, and what their two numbers are.
pub mod entry {
    /// A `CODE`, and how many bytes into it.
    pub const PYTHON: u64 = 1;
    /// A `MODULE`.
    pub const MODULE: u64 = 2;
    /// The `TEXT` of its name, and that of its `input`s or 0.
    pub const OPERATOR: u64 = 3;
    pub const BACKWARD: u64 = 4;
    /// The `TEXT` of a file's path, and the return address within that file.
    pub const NATIVE: u64 = 5;
    /// The middle of a very deep stack.
    pub const LEFT_OUT: u64 = 6;
}

/// An operator's inputs are numbers: each input is one of these, and what follows it.
pub mod input {
    pub const OTHER: u64 = 0;
    pub const SCALAR: u64 = 1;
    pub const SCALAR_LIST: u64 = 2;
    /// PyTorch's number for its type, its rank, and its sizes.
    pub const TENSOR: u64 = 3;
    /// A count, and that many inputs.
    pub const TENSOR_LIST: u64 = 4;
    /// Its value.
    pub const INTEGER: u64 = 5;
    /// 0 or 1.
    pub const FLAG: u64 = 6;
    /// A count, and that many scalars.
    pub const VALUE_LIST: u64 = 7;
}

/// How a call ended.
pub mod outcome {
    pub const DONE: u8 = 1;
    /// For a query, "not yet".
    pub const FAILED: u8 = 2;
    /// It went into a graph, and launched nothing.
    pub const CAPTURED: u8 = 3;
}

/// The Python hook has the same numbers.
pub mod pause {
    pub const COLLECTION: u64 = 0;
    pub const COMPILATION: u64 = 1;
    pub const GRAPH_BREAK: u64 = 2;
    pub const RECOMPILATION: u64 = 3;
    /// The recorder's own work.
    pub const RECORDER: u64 = 4;
}

pub mod action {
    pub const RECORD: u64 = 0;
    pub const WAIT: u64 = 1;
    pub const SYNC: u64 = 2;
}

/// What a process cannot have, and why.
pub mod lack {
    /// Its Python, whose version is the detail, is not known.
    pub const STACKS: u64 = 0;
    /// Its Python is known, but its frames could not be read.
    pub const READABLE_STACKS: u64 = 1;
    /// The probe did not understand its PyTorch.
    pub const OPERATORS: u64 = 2;
    /// It runs PyTorch without our hook.
    pub const HOOK: u64 = 3;
    /// Its PyTorch's allocator does not report to us.
    pub const TENSOR_REPORTS: u64 = 4;
    /// That allocator's reports did not add up, so the `TENSORS` records before this are not to be trusted.
    pub const TENSOR_TOTALS: u64 = 5;
}

/// The id under which `API_NAME` names one of CUPTI's callbacks.
pub fn api_id(domain: u32, callback: u32) -> u64 {
    u64::from(callback) << 2 | u64::from(domain)
}

/// The most numbers in a record.
pub const MOST_FIELDS: usize = 16;

pub fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn put_record(out: &mut Vec<u8>, tag: u8, fields: &[u64], text: &[u8]) {
    out.extend_from_slice(&[tag, fields.len() as u8]);
    fields.iter().for_each(|field| put_number(out, *field));
    put_number(out, text.len() as u64);
    out.extend_from_slice(text);
}

pub struct Record<'a> {
    pub tag: u8,
    /// Those that the record lacks are 0.
    pub fields: [u64; MOST_FIELDS],
    pub text: &'a [u8],
}

pub fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

/// Takes a record off the front of `bytes`, if a whole one is there.
pub fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<Record<'a>> {
    let ([tag, count], mut rest) = bytes.split_first_chunk().map(|(head, rest)| (*head, rest))?;
    let mut fields = [0; MOST_FIELDS];
    for field in fields.get_mut(..usize::from(count))? {
        *field = take_number(&mut rest)?;
    }
    let length = usize::try_from(take_number(&mut rest)?).ok()?;
    let text = rest.split_off(..length)?;
    *bytes = rest;
    Some(Record { tag, fields, text })
}

/// This process's rank, as torchrun, Open MPI, MPICH, MVAPICH or Slurm tell it. The innermost launcher comes first.
pub fn rank_from_environment() -> Option<u32> {
    let variables =
        ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"];
    variables.iter().find_map(|variable| std::env::var(variable).ok()?.parse().ok())
}
