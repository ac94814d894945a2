//! Bounds on input, set far above real use. docs/limits.md states them for users.

use crate::error::problem;

/// One JSON event, CSV row or trace header. Real events reach a few hundred kilobytes (long tensor lists).
pub const EVENT_BYTES: usize = 64 << 20;
/// One name. The longest real kernel names (CUTLASS, Kokkos) are under 20 KB.
pub const NAME_BYTES: usize = 1 << 20;
/// The distinct names of one layer together.
pub const ALL_NAMES_BYTES: usize = 256 << 20;
/// Brackets inside one JSON event. Real events nest five deep.
pub const JSON_DEPTH: usize = 64;
/// One protobuf message of an Nsight Compute report that has to be decoded. Real ones are a few megabytes.
pub const MESSAGE_BYTES: usize = 256 << 20;
/// A format that is read as one document (`.hatchet`) or one table (Nsight Compute CSV).
pub const DOCUMENT_BYTES: usize = 256 << 20;
/// How many times its own size an archive may expand. Real traces expand 10 to 100 times.
pub const EXPANSION: u64 = 500;
/// Archives are not held to [`EXPANSION`] below this size.
pub const EXPANSION_FLOOR_BYTES: u64 = 256 << 20;
/// The longest time that one piece of GPU work may take: about 19 hours.
pub const WORK_NS: i64 = 1 << 46;
/// The latest timestamp: the year 2116 as Unix time.
pub const TIME_NS: i64 = 1 << 62;

pub fn exceeded(what: &str, limit: impl std::fmt::Display) -> anyhow::Error {
    problem(
        "limit_exceeded",
        format!("{what} is over the limit of {limit}"),
        "No profiler writes this, so the file is probably damaged. docs/limits.md lists the limits.",
    )
}

pub fn too_large(what: &str, limit_bytes: usize) -> anyhow::Error {
    exceeded(what, format_args!("{} MiB", limit_bytes >> 20))
}
