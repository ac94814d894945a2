//! Tables with a row for each name. Those of kernels, of calls and of ranges all have the same header.

use super::recording::Recording;
use super::records::{self, Sum};
use super::sheet::Row;
use crate::import::table::total::Listed;
use crate::model::{Activity, Shape};
use anyhow::Result;
use rustc_hash::FxHashSet;

/// Whether a name is that of an API function or of a whole domain.
fn is_of_host(name: &str) -> bool {
    let is_function = |library: &str| {
        let rest = name.trim_start_matches('_').strip_prefix(library);
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase) && !rest.contains(['(', '<']))
    };
    let is_domain = name.ends_with("_API")
        || ["KERNEL_DISPATCH", "MEMORY_COPY", "MEMORY_ALLOCATION", "SCRATCH_MEMORY"]
            .iter()
            .any(|domain| name.starts_with(domain));
    let is_collective = is_function("nccl") && !name.contains("Kernel");
    let is_call =
        ["hip", "roctx", "rocDec", "rocJpeg"].into_iter().any(is_function) || name.starts_with("hsa_");
    is_call || is_collective || is_domain
}

#[derive(Default)]
pub struct Summaries {
    listed: Listed,
    /// With `--summary-per-domain`, rocprofv3 prints each row once for its domain and once more among all.
    printed: FxHashSet<(Activity, i64, i64)>,
}

impl Summaries {
    pub fn begin_table(&mut self) {
        self.listed = Listed::default();
    }

    /// Returns whether the row could be read.
    pub fn add(&mut self, row: &Row, recording: &mut Recording) -> Result<bool> {
        let (Some(count), Some(ns)) = (row.integer("calls"), row.integer("totaldurationns")) else {
            return Ok(false);
        };
        let name = row.text("name");
        // Only the printed summary has this column.
        let domain = row.text("domain");
        let is_kernel = match domain {
            "" => !is_of_host(name) && name != "<barrier packet>",
            _ => domain == "KERNEL_DISPATCH",
        };
        if !self.listed.add(&row.cells, name, count as u64, ns as f64) {
            return Ok(true);
        }
        let activity = match records::transfer(name, None) {
            Some(transfer) => transfer,
            None if is_kernel => recording.kernel(name, Shape::default())?,
            None => return Ok(true),
        };
        if domain.is_empty() || self.printed.insert((activity, count, ns)) {
            recording.sums.push(Sum { activity, count: count as u64, ns: ns as f64 });
        }
        Ok(true)
    }
}
