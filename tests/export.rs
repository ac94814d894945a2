//! `export`: what it writes imports again with the same totals.

use crate::collectives::four_ranks;
use crate::common::{Sandbox, Trace, column};
use serde_json::{Value, json};

fn read(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.path(name)).unwrap()
}

fn events(sandbox: &Sandbox, phase: &str) -> Vec<Value> {
    let trace = sandbox.ok("export --to perfetto -o -").json();
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == phase).cloned().collect()
}

fn assert_same(sandbox: &Sandbox, query: &str, fields: &[&str]) {
    let before = sandbox.json(query);
    let after = sandbox.json(&format!("{query} -s out.json.gz"));
    for field in fields {
        assert!(before.get(field).is_some(), "{query} has no {field}");
        assert_eq!(before[field], after[field], "{field} of {query}");
    }
}

const TOTALS: [&str; 6] =
    ["launches", "unique_kernels", "kernel_ns", "transfers", "transfer_bytes", "memsets"];

#[test]
fn real_recordings_import_again_with_the_same_totals_steps_and_regions() {
    for name in ["clinic.sqlite.gz", "train.sqlite.gz", "train.pt.trace.json.gz"] {
        let sandbox = Sandbox::new();
        sandbox.copy(&format!("examples/traces/{name}")).ok(&format!("import {name}"));
        sandbox.ok("export --to perfetto -o out.json.gz").says("ui.perfetto.dev");
        assert_same(&sandbox, "stats", &[&TOTALS[..], &["devices", "steps", "phases"]].concat());
        assert_same(&sandbox, "regions", &["regions"]);
        if name.contains(".pt.") {
            assert_same(&sandbox, "ops", &["ops"]);
        }
    }
}

#[test]
fn the_driver_s_blocks_do_not_come_back_as_tensors() {
    let sandbox = Sandbox::new();
    sandbox.copy("examples/traces/gpt2.gpu.db.zst").ok("import gpt2.gpu.db.zst");
    sandbox.ok("export --to perfetto -o out.json.gz");
    assert_same(&sandbox, "memory", &["peak_bytes", "allocations"]);
    assert_eq!(sandbox.json("memory -s out.json.gz")["tensor_peak_bytes"], Value::Null);
    assert_eq!(sandbox.json("diff latest out.json.gz")["verdict"], "unchanged");
}

#[test]
fn ranks_import_again_as_ranks_with_their_waits_and_their_collectives() {
    let sandbox = four_ranks([500.0, 500.0, 900.0, 500.0]);
    assert_eq!(sandbox.json("export --to perfetto -o out.json.gz")["warnings"], json!([]));
    assert_same(&sandbox, "stats", &[&TOTALS[..], &["ranks", "devices", "steps"]].concat());
    assert_same(&sandbox, "ranks", &["ranks", "straggler", "collectives"]);
    let mut arrows: Vec<u64> =
        events(&sandbox, "s").iter().filter_map(|arrow| arrow["id"].as_u64()).collect();
    arrows.dedup();
    assert_eq!(arrows, Vec::from_iter(1..=96));
    let names = column(&column(&events(&sandbox, "M").into(), "args"), "name");
    for name in ["rank 3 host process 100", "rank 3 GPU 0 (Test GPU)"] {
        assert!(names.as_array().unwrap().contains(&json!(name)), "{names}");
    }
}

/// Rank 5's clock starts 40 us after rank 2's, and each has a kernel named after it.
fn ranks_with_other_clocks() -> Sandbox {
    let sandbox = Sandbox::new();
    for (rank, base_ns) in [(2, 1_000_000), (5, 1_040_000)] {
        let mut trace = Trace { rank: Some(rank), ..Trace::new() };
        trace.kernel(&format!("of_{rank}"), 0.0, 10.0, 100.0);
        let text = trace.json().replacen('{', &format!(r#"{{"baseTimeNanoseconds":{base_ns},"#), 1);
        sandbox.write(&format!("job/{rank}.json"), text);
    }
    sandbox.ok("import job");
    sandbox
}

#[test]
fn ranks_are_on_one_clock_and_a_filter_may_leave_some_out() {
    let sandbox = ranks_with_other_clocks();
    assert_eq!(column(&events(&sandbox, "f").into(), "ts"), json!([11.0, 51.0]));
    sandbox.ok("export --to perfetto -o out.json.gz --focus of_5");
    assert_eq!(column(&sandbox.json("ranks -s out.json.gz")["ranks"], "rank"), json!([5]));
}

#[test]
fn an_export_of_ranks_that_is_cut_short_keeps_those_before_the_cut() {
    let sandbox = ranks_with_other_clocks();
    let text = sandbox.ok("export --to perfetto -o -").stdout;
    sandbox.write("cut.json", &text[..text.rfind("cudaLaunchKernel").unwrap()]);
    let summary = sandbox.json("stats -s cut.json");
    assert_eq!(summary["launches"], 1);
    assert_eq!(column(&summary["warnings"], "code"), json!(["truncated"]));
}

#[test]
fn an_arrow_leads_from_each_launch_call_to_its_kernel() {
    let sandbox = Sandbox::with(Trace::new().kernel("a", 0.0, 10.0, 5.0).kernel("b", 2.0, 15.0, 5.0));
    let slices = events(&sandbox, "X");
    let starts = events(&sandbox, "s");
    let ends = events(&sandbox, "f");
    let under = |arrow: &Value| {
        let is_there = |slice: &&Value| ["pid", "tid", "ts"].iter().all(|key| slice[key] == arrow[key]);
        slices.iter().find(is_there).unwrap()["name"].clone()
    };
    assert_eq!(starts.iter().map(under).collect::<Vec<_>>(), ["cudaLaunchKernel"; 2]);
    assert_eq!(ends.iter().map(under).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!([&starts[0]["id"], &starts[1]["id"]], [&ends[0]["id"], &ends[1]["id"]]);
    assert_ne!(starts[0]["id"], starts[1]["id"]);
}

#[test]
fn kernels_that_overlap_on_one_stream_get_a_track_each() {
    let sandbox = Sandbox::with(Trace::new().kernel("a", 0.0, 10.0, 10.0).kernel("b", 2.0, 15.0, 10.0));
    let kernels: Vec<Value> =
        events(&sandbox, "X").into_iter().filter(|event| event["cat"] == "kernel").collect();
    assert_ne!(kernels[0]["tid"], kernels[1]["tid"]);
    assert_eq!(kernels[0]["args"]["stream"], kernels[1]["args"]["stream"]);
}

#[test]
fn a_frame_that_would_make_a_viewer_drop_a_region_is_left_out() {
    let mut trace = Trace::new();
    for (name, start, duration) in
        [("main", 0.0, 50.0), ("enter", 1.0, 2.0), ("body", 5.0, 9.0), ("exit", 20.0, 5.0)]
    {
        trace.host("python_function", name, start, duration, json!({}));
    }
    let sandbox = Sandbox::with(trace.region("forward", 2.0, 20.0).kernel("a", 6.0, 10.0, 5.0));
    let names = column(&events(&sandbox, "X").into(), "name");
    assert_eq!(names, json!(["main", "forward", "body", "cudaLaunchKernel", "a"]));
}

#[test]
fn folded_stacks_weigh_each_path_in_nanoseconds_and_keep_odd_names_on_one_line() {
    let mut trace = Trace::new();
    trace.region("fwd;1", 0.0, 9.0).op("aten::mm", 0.0, 5.0).kernel("gemm", 1.0, 10.0, 3.0);
    trace
        .kernel("gemm", 3.0, 14.0, 4.0)
        .region("two\nlines\u{1b}[31m", 20.0, 5.0)
        .kernel("scale", 21.0, 30.0, 1.5);
    let sandbox = Sandbox::with(&trace);
    sandbox.ok("export --to folded -o out.txt").says("2 stacks");
    assert_eq!(read(&sandbox, "out.txt"), "fwd,1;aten::mm;gemm 7000\ntwo\\nlines\\u{1b}[31m;scale 1500\n");
    assert_eq!(sandbox.ok("export --to folded --focus gemm -o -").stdout, "fwd,1;aten::mm;gemm 7000\n");
}

#[test]
fn the_output_never_replaces_a_recording() {
    let sandbox = Sandbox::with(Trace::new().kernel("a", 0.0, 10.0, 5.0));
    let before = read(&sandbox, "trace.json");
    for words in
        ["-s trace.json -o ./trace.json", "-o store/latest.gpu.db", "-o store", "-o nowhere/out.json"]
    {
        assert_eq!(sandbox.error(&format!("export --to perfetto {words}")), "bad_output", "{words}");
    }
    assert_eq!(read(&sandbox, "trace.json"), before);
}
