//! `lines`, `modules` and idle time by line, and the queries that take a line or a module.

use crate::common::{Sandbox, Trace, column, row};
use serde_json::{Value, json};

impl Trace {
    /// A module whose operator launches one kernel, and makes the backward node `sequence`.
    fn linear(&mut self, number: u32, start: f64, sequence: u32) -> &mut Self {
        let args = json!({"Sequence number": sequence, "Fwd thread id": 0});
        self.frame(&format!("nn.Module: Linear_{number}"), start, 9.0)
            .host("cpu_op", "aten::mm", start + 1.0, 7.0, args)
            .kernel("gemm", start + 2.0, start + 3.0, 10.0)
    }

    fn node(&mut self, name: &str, start: f64, duration: f64, args: Value) -> &mut Self {
        self.host("cpu_op", &format!("autograd::engine::evaluate_function: {name}"), start, duration, args)
    }
}

fn made_by(sequence: u32) -> Value {
    json!({"Sequence number": sequence, "Fwd thread id": 1})
}

/// A PyTorch trace of one step: a pause in `load`, a block of two layers, a head, backward and the optimizer.
fn training() -> Sandbox {
    let mut trace = Trace::new();
    trace.kernel("unseen", -20.0, -10.0, 10.0);
    trace.frame("train.py(3): load", 0.0, 5000.0);
    trace.frame("train.py(10): run", 5000.0, 60.0).frame("nn.Module: Net_0", 5000.0, 50.0);
    // This shows the next number without using it up.
    trace.host("cpu_op", "aten::view", 5000.2, 0.2, json!({"Sequence number": 1, "Fwd thread id": 0}));
    trace.frame("transformers/block.py(7): forward", 5001.0, 25.0).frame("nn.Module: Block_0", 5001.0, 24.0);
    trace.linear(0, 5002.0, 1).linear(1, 5012.0, 2);
    trace.frame("train.py(20): head", 5028.0, 12.0).linear(2, 5030.0, 3);
    trace.thread = 101;
    trace.node("MmBackward0", 5060.0, 9.0, made_by(3)).kernel("gemm_nt", 5061.0, 5062.0, 30.0);
    trace.node("AccumulateGrad", 5070.0, 9.0, json!({})).kernel("add", 5071.0, 5092.0, 4.0);
    trace.node("MmBackward0", 5080.0, 9.0, made_by(1)).kernel("gemm_nt", 5081.0, 5096.0, 20.0);
    trace.thread = 100;
    trace.frame("train.py(30): update", 5100.0, 9.0).kernel("adam", 5101.0, 5116.0, 6.0);
    Sandbox::with(&trace)
}

#[test]
fn backward_work_goes_to_the_forward_line_by_its_sequence_number() {
    let report = training().json("lines");
    let costs = |line| {
        let row = row(&report["lines"], "source_line", line);
        json!([row["gpu_ns"], row["backward_ns"], row["launches"]])
    };
    assert_eq!(costs("train.py(10): run"), json!([40_000, 20_000, 3]));
    assert_eq!(costs("train.py(20): head"), json!([44_000, 34_000, 3]));
    assert_eq!(costs("train.py(30): update"), json!([6000, 0, 1]));
    assert_eq!(report["attributed_pct"], 90.0);
    assert_eq!(report["unplaced_gpu_ns"], 10_000);
}

#[test]
fn a_trace_s_frames_explain_its_gaps_and_do_not_pass_for_running_lines() {
    let sandbox = training();
    let gaps = sandbox.json("gaps");
    let first = &gaps["lines"][0];
    assert_eq!(first["source_line"], "train.py(3): load");
    assert_eq!(first["idle_ns"], 5_000_000);
    assert_eq!(first["text"], "def load");
    assert_eq!(gaps["gaps"][0]["source_line"], "train.py(3): load");
    assert_eq!(column(&gaps["warnings"], "code"), json!(["definition_lines"]));

    let idle_ns = |rows: &Value| -> i64 {
        rows.as_array().unwrap().iter().map(|row| row["idle_ns"].as_i64().unwrap()).sum()
    };
    assert_eq!(idle_ns(&gaps["lines"]), gaps["idle_ns"]);
    let lines = sandbox.json("lines");
    assert_eq!(lines["lines"][0]["source_line"], "train.py(3): load");
    assert_eq!(idle_ns(&lines["lines"]) + lines["unplaced_idle_ns"].as_i64().unwrap(), gaps["idle_ns"]);
}

#[test]
fn lines_of_installed_packages_show_on_request() {
    let lines = training().json("lines block.py --library");
    assert_eq!(column(&lines["lines"], "source_line"), json!(["transformers/block.py(7): forward"]));
    assert_eq!(lines["lines"][0]["gpu_ns"], 40_000);
}

#[test]
fn modules_form_a_tree_in_which_siblings_are_one_row() {
    let sandbox = training();
    let report = sandbox.json("modules");
    let rows = &report["modules"];
    assert_eq!(column(rows, "path"), json!(["Net", "Net.Linear", "Net.Block", "Net.Block.Linear"]));
    assert_eq!(column(rows, "forward_ns"), json!([30_000, 10_000, 20_000, 20_000]));
    assert_eq!(column(rows, "backward_ns"), json!([54_000, 34_000, 20_000, 20_000]));
    assert_eq!(column(rows, "instances"), json!([1, 1, 1, 2]));
    assert_eq!(report["attributed_pct"], 84.0);
    assert_eq!(report["outside_ns"], 6000);
    assert_eq!(report["unplaced_ns"], 10_000);
    assert_eq!(column(&sandbox.json("modules 2")["modules"], "path"), json!(["Net", "Net.Linear"]));
}

#[test]
fn the_headline_of_modules_does_not_go_by_the_limit() {
    let sandbox = training();
    let headline = |limit| sandbox.ok(&format!("modules {limit}")).stdout.lines().next().unwrap().to_owned();
    assert_eq!(headline(1), headline(20));
    assert!(headline(1).contains("(Linear)"));
}

#[test]
fn forward_and_backward_name_the_passes() {
    let sandbox = training();
    let names = |pass| column(&sandbox.json(&format!("kernels --region {pass}"))["kernels"], "name");
    assert_eq!([names("forward"), names("backward")], [json!(["gemm"]), json!(["gemm_nt", "add"])]);
    let change = &sandbox.json("what-if --faster backward=2")["changes"][0];
    assert_eq!([&change["matched"]["kind"], &change["gpu_ns"]], [&json!("pass"), &json!(54_000)]);
}

#[test]
fn recomputed_work_keeps_its_own_module() {
    let mut trace = Trace::new();
    trace.frame("nn.Module: Head_0", 0.0, 12.0).linear(0, 1.0, 1);
    trace.thread = 101;
    trace.node("MmBackward0", 20.0, 30.0, made_by(1)).linear(1, 21.0, 2).kernel("gemm_nt", 40.0, 41.0, 7.0);
    let rows = Sandbox::with(&trace).json("modules")["modules"].take();
    assert_eq!(column(&rows, "path"), json!(["Head", "Head.Linear", "Linear"]));
    assert_eq!(column(&rows, "backward_ns"), json!([7000, 7000, 10_000]));
}

#[test]
fn ops_says_how_much_has_no_operator() {
    let report = training().json("ops");
    assert_eq!(report["attributed_pct"], 84.0);
    assert_eq!(report["unplaced_ns"], 16_000);
}

#[test]
fn a_module_or_a_line_stands_where_a_region_can() {
    let sandbox = training();
    assert_eq!(sandbox.json("kernels --region Block")["kernel_ns"], 40_000);
    assert_eq!(sandbox.json("kernels --region train.py:20")["kernel_ns"], 44_000);
    assert_eq!(sandbox.json("kernels --region train.py:2")["kernels"], json!([]));
    assert_eq!(sandbox.json("gaps --region train.py:3")["gaps"][0]["duration_ns"], 5_005_000);
    assert_eq!(sandbox.json("breakdown Block")["total_ns"], 40_000);
    assert_eq!(sandbox.json("breakdown train.py:20")["total_ns"], 44_000);
    let callers = sandbox.json("source Block")["callers"].take();
    assert_eq!(column(&callers, "module"), json!(["Linear_0", "Linear_0", "Linear_1"]));
    assert_eq!(sandbox.json("callers adam")["callers"][0]["source_line"], "train.py(30): update");
    assert_eq!(sandbox.error("breakdown nowhere.py:1"), "unknown_name");
    sandbox.ok("export --to folded -o -").says("train.py:10;Net;train.py:20;Linear;aten::mm;gemm 10000");
}

#[test]
fn a_session_without_stacks_says_how_to_get_them() {
    let sandbox = Sandbox::with(Trace::new().kernel("alone", 0.0, 1.0, 1.0));
    sandbox.run("lines").exits(2).says("dbg gpu collect");
    assert_eq!(sandbox.json("gaps")["lines"], json!([]));
}

#[test]
fn a_graph_s_kernels_belong_to_the_ranges_in_which_they_were_captured() {
    let sandbox = Sandbox::new();
    let export = "
        CREATE TABLE StringIds (id, value);
        INSERT INTO StringIds VALUES (1, 'gemm'), (2, 'cudaGraphLaunch'), (3, 'cudaStreamBeginCapture');
        CREATE TABLE NVTX_EVENTS (start, end, globalTid, text);
        INSERT INTO NVTX_EVENTS VALUES (10, 90, 1, 'set-up'), (30, 40, 1, 'attention'), (100, 110, 1, 'replay');
        CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (20, 21, 1, 1, 3), (101, 105, 1, 2, 2);
        CREATE TABLE CUDA_GRAPH_NODE_EVENTS (start, globalTid, graphNodeId, originalGraphNodeId);
        INSERT INTO CUDA_GRAPH_NODE_EVENTS VALUES (35, 1, 1, NULL), (45, 1, 2, NULL), (60, 1, 11, NULL),
            (61, 1, 11, 1), (62, 1, 12, 2);
        CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, correlationId, demangledName, graphNodeId);
        INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (120, 150, 2, 1, 11), (150, 157, 2, 1, 12);";
    rusqlite::Connection::open(sandbox.path("graph.sqlite")).unwrap().execute_batch(export).unwrap();
    let regions = sandbox.json("regions -s graph.sqlite")["regions"].take();
    assert_eq!(column(&regions, "name"), json!(["replay", "attention", "set-up"]));
    assert_eq!(column(&regions, "total_ns"), json!([37, 30, 0]));
}
