//! The fields of a report's protobuf messages that are read; the rest is skipped. Their numbers are
//! those of the `.proto` files in Nsight Compute's `extras/FileFormat`.
//!
//! A message that has lists is declared as bytes in its parent, so that [`decode`] sees it too.

use crate::limits;
use anyhow::Result;
use prost::Message;

#[derive(Message)]
pub struct BlockHeader {
    #[prost(uint32, tag = "1")]
    pub sources: u32,
    #[prost(uint32, tag = "2")]
    pub results: u32,
    #[prost(message, optional, tag = "3")]
    pub session: Option<Session>,
    /// A [`Strings`].
    #[prost(bytes = "vec", tag = "4")]
    pub strings: Vec<u8>,
    #[prost(uint32, tag = "5")]
    pub payload_bytes: u32,
    #[prost(uint32, tag = "7")]
    pub ranges: u32,
    #[prost(uint32, tag = "8")]
    pub command_lists: u32,
    #[prost(uint32, tag = "9")]
    pub graphs: u32,
}

#[derive(Message)]
pub struct Session {
    #[prost(message, optional, tag = "9")]
    pub program: Option<Program>,
}

/// Its field 4 is the environment, which must stay out of sessions.
#[derive(Message)]
pub struct Program {
    #[prost(bytes = "vec", tag = "1")]
    pub path: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub arguments: Vec<u8>,
}

#[derive(Message)]
pub struct Strings {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub list: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct KernelResult {
    #[prost(bytes = "vec", tag = "5")]
    pub mangled: Vec<u8>,
    #[prost(bytes = "vec", tag = "6")]
    pub function: Vec<u8>,
    #[prost(bytes = "vec", tag = "7")]
    pub demangled: Vec<u8>,
    #[prost(message, optional, tag = "10")]
    pub grid: Option<Sides>,
    #[prost(message, optional, tag = "11")]
    pub block: Option<Sides>,
    #[prost(message, repeated, tag = "13")]
    pub metrics: Vec<MetricResult>,
    #[prost(message, repeated, tag = "19")]
    pub rules: Vec<RuleResult>,
}

#[derive(Message)]
pub struct Sides {
    #[prost(uint64, tag = "1")]
    pub x: u64,
    #[prost(uint64, tag = "2")]
    pub y: u64,
    #[prost(uint64, tag = "3")]
    pub z: u64,
}

#[derive(Message)]
pub struct MetricResult {
    /// A position in the report's strings.
    #[prost(uint32, tag = "1")]
    pub name: u32,
    #[prost(message, optional, tag = "2")]
    pub value: Option<Value>,
}

#[derive(Message)]
pub struct Value {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub text: Option<Vec<u8>>,
    #[prost(float, optional, tag = "2")]
    pub float: Option<f32>,
    #[prost(double, optional, tag = "3")]
    pub double: Option<f64>,
    #[prost(uint32, optional, tag = "4")]
    pub narrow: Option<u32>,
    #[prost(uint64, optional, tag = "5")]
    pub wide: Option<u64>,
}

#[derive(Message)]
pub struct RuleResult {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    /// A [`RuleBody`].
    #[prost(bytes = "vec", tag = "3")]
    pub body: Vec<u8>,
}

#[derive(Message)]
pub struct RuleBody {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<RuleItem>,
}

#[derive(Message)]
pub struct RuleItem {
    #[prost(message, optional, tag = "1")]
    pub message: Option<RuleMessage>,
    #[prost(message, optional, tag = "10")]
    pub speedup: Option<Speedup>,
}

#[derive(Message)]
pub struct RuleMessage {
    #[prost(bytes = "vec", tag = "1")]
    pub text: Vec<u8>,
    #[prost(uint32, tag = "2")]
    pub kind: u32,
}

#[derive(Message)]
pub struct Speedup {
    #[prost(double, optional, tag = "2")]
    pub pct: Option<f64>,
}

/// What follows the first field of a message; `None` at its end, or where it is not well formed.
fn after_field(mut bytes: &[u8]) -> Option<&[u8]> {
    let mut varint = || prost::decode_length_delimiter(&mut bytes).ok();
    let length = match varint()? & 7 {
        0 => varint().map(|_| 0)?,
        1 => 8,
        2 => varint()?,
        3 | 4 => 0,
        5 => 4,
        _ => return None,
    };
    bytes.get(length..)
}

/// Two bytes of a list can take a hundred in memory, so the fields are counted first.
pub fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    match std::iter::successors(after_field(bytes), |rest| after_field(rest)).nth(limits::MESSAGE_FIELDS) {
        Some(_) => Err(limits::exceeded("the number of fields in a message", limits::MESSAGE_FIELDS)),
        None => Ok(M::decode(bytes)?),
    }
}
