//! Triton Proton's `.hatchet`: `[tree, devices]`. The tree's kernels hold totals, and the nodes above
//! them are scopes, which become regions.

use super::chrome::{CAPTURE_MARK, is_proton_s_own};
use crate::ingest::{Anomaly, Builder};
use crate::limits;
use crate::model::*;
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::io::Read;

const HINT: &str = "Run `proton -n NAME script.py` on a script that launches kernels and ends without sys.exit, \
                    or use `dbg gpu collect -- COMMAND`.";

#[derive(Deserialize)]
struct Node {
    frame: Frame,
    #[serde(default)]
    metrics: Map<String, Value>,
    #[serde(default)]
    children: Vec<Node>,
}

#[derive(Deserialize)]
struct Frame {
    name: String,
}

/// The oldest files have no devices.
#[derive(Deserialize)]
struct Document(Node, #[serde(default)] Map<String, Value>);

fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.parse().ok())
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

/// A node's own metrics, under the names of any year: `Time (ns)` or `time (ns)`, `DeviceId` or `device_id`.
#[derive(Default)]
struct Metrics {
    /// The inner `None` is a value that is no time.
    gpu_ns: Option<Option<f64>>,
    host_ns: Option<f64>,
    count: Option<f64>,
    device: Option<f64>,
    flops: Option<f64>,
    bytes: Option<f64>,
}

impl Metrics {
    fn of(node: &Node) -> Self {
        let mut metrics = Self::default();
        for (key, value) in &node.metrics {
            let key = key.to_lowercase().replace(['_', ' '], "");
            let value = number(value);
            match key.trim_end_matches("(exc)") {
                "time(ns)" => metrics.gpu_ns = Some(value),
                "cputime(ns)" => metrics.host_ns = value.filter(|ns| *ns > 0.0),
                "count" => metrics.count = value,
                "deviceid" => metrics.device = value,
                "bytes" => metrics.bytes = value.filter(|bytes| *bytes > 0.0),
                "flops" | "flops4" | "flops8" | "flops16" | "flops32" | "flops64" => {
                    metrics.flops = Some(metrics.flops.unwrap_or(0.0) + value.unwrap_or(0.0))
                        .filter(|sum| *sum > 0.0 && sum.is_finite());
                }
                _ => {}
            }
        }
        metrics
    }
}

#[derive(Default)]
struct Walk {
    builder: Builder,
    scope: Vec<LabelId>,
    all_ns: Ns,
    /// The lengths of all kernels' scopes together.
    scope_entries: usize,
}

impl Walk {
    fn kernel(&mut self, name: &str, metrics: &Metrics) -> Result<()> {
        let gpu = &mut self.builder.gpu;
        let Some((ns, count)) = metrics.gpu_ns.flatten().zip(metrics.count.filter(|count| *count >= 1.0))
        else {
            gpu.anomalies.count(Anomaly::LostGpuEvent);
            return Ok(());
        };
        self.scope_entries += self.scope.len();
        if self.scope_entries > limits::TREE_SCOPES {
            return Err(limits::exceeded("the number of scopes around all kernels", limits::TREE_SCOPES));
        }
        let activity = Activity::Kernel { kernel: gpu.kernel(name.as_bytes())?, shape: Shape::default() };
        let variant = gpu.scoped_variant(activity, self.scope.clone());
        let count = count as u64;
        let device = gpu.device(metrics.device.unwrap_or(0.0) as u32);
        gpu.totals.push(Total {
            variant,
            device,
            count,
            total_ns: limits::add_total(&mut self.all_ns, count, ns)?,
        });
        Ok(())
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        let name = &node.frame.name;
        let metrics = Metrics::of(node);
        let depth = self.scope.len();
        if is_proton_s_own(name) {
            return Ok(());
        }
        let is_kernel = metrics.gpu_ns.is_some_and(|ns| ns != Some(0.0))
            || metrics.count.is_some_and(|count| count > 0.0 && metrics.gpu_ns.is_some());
        let Metrics { flops, bytes, host_ns, .. } = metrics;
        let states_totals = flops.or(bytes).or(host_ns).is_some();
        // Triton's launch hook puts flops and bytes on the kernel itself, which is then its own scope too.
        if name != CAPTURE_MARK && (!is_kernel || states_totals) {
            let label = self.builder.host.label(RangeKind::Region, name.as_bytes())?;
            self.scope.push(label);
            let host_ns = host_ns.map(|ns| limits::add_total(&mut self.all_ns, 1, ns)).transpose()?;
            if states_totals {
                self.builder.host.stated.push(Stated { label, host_ns, gpu_ns: None, flops, bytes });
            }
        }
        if is_kernel {
            self.kernel(name, &metrics)?;
        }
        node.children.iter().try_for_each(|child| self.node(child))?;
        self.scope.truncate(depth);
        Ok(())
    }
}

/// `vendor` is `CUDA` or `HIP`. Clocks are in kHz.
fn device(vendor: &str, index: u32, properties: &Value) -> Device {
    let get = |key| number(&properties[key]).filter(|value| *value > 0.0);
    let memory = get("memory_clock_rate").zip(get("bus_width"));
    Device {
        index,
        sm_count: get("num_sms").map(|count| count as u32),
        compute_capability: match vendor {
            "CUDA" => get("arch").map(|arch| (arch as u32 / 10, arch as u32 % 10)),
            _ => None,
        },
        clock_hz: get("clock_rate").map(|khz| (khz * 1e3) as u64),
        memory_bytes_per_s: memory.map(|(khz, bits)| super::memory_bytes_per_s(khz, bits) as u64),
        ..Device::default()
    }
}

/// Holds the depth and the number of values to their limits, before either costs stack or memory.
fn check_size(json: &[u8]) -> Result<()> {
    let mut depth = 0_usize;
    let mut values = 0;
    let mut in_string = false;
    let mut escaped = false;
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' | b'{' => {
                depth += 1;
                values += 1;
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        // A level of the tree is an object and its list of children.
        if depth > 2 * limits::TREE_DEPTH {
            return Err(limits::exceeded("the nesting of scopes", limits::TREE_DEPTH));
        }
        if values > limits::TREE_VALUES {
            return Err(limits::exceeded("the number of values in the profile", limits::TREE_VALUES));
        }
    }
    Ok(())
}

pub fn read(source: impl Read) -> Result<Layer> {
    let mut bytes = Vec::new();
    source.take(limits::DOCUMENT_BYTES as u64).read_to_end(&mut bytes)?;
    if bytes.len() >= limits::DOCUMENT_BYTES {
        return Err(limits::too_large("the size of the profile", limits::DOCUMENT_BYTES));
    }
    check_size(&bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let mut json = serde_json::Deserializer::from_str(&text);
    json.disable_recursion_limit();
    let Document(root, vendors) = Document::deserialize(&mut json)
        .and_then(|document| json.end().map(|()| document))
        .map_err(|error| {
            let state = if error.is_eof() { "truncated" } else { "damaged" };
            super::damaged(format!("this Proton profile is {state}: {error}"))
        })?;

    let mut walk = Walk::default();
    for (vendor, cards) in &vendors {
        for (index, properties) in cards.as_object().into_iter().flatten() {
            if let Ok(index) = index.parse() {
                walk.builder.gpu.known_devices.insert(index, device(vendor, index, properties));
            }
        }
    }
    root.children.iter().try_for_each(|child| walk.node(child))?;
    walk.builder.finish(LayerInfo::new(Source::Proton), "this Proton profile", HINT)
}
