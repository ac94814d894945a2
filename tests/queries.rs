//! The kernel, operator and counter queries, SQL and the prompt, on traces whose answers can be worked out on paper.

use crate::common::{Run, Sandbox, Trace, column, row};
use serde_json::json;
use std::io::Write;
use std::process::Stdio;

/// forward: linear > addmm > gemm (100 us), then relu > clamp (10 us, in a call of 30). backward: grad (50 us).
fn model() -> Sandbox {
    let mut trace = Trace::new();
    let inputs = json!({"Input Dims": [[1000, 500], [200, 500]], "Input type": ["c10::Half", "c10::Half"]});
    trace.region("forward", 0.0, 100.0).host("python_function", "model.py(7): forward", 1.0, 90.0, json!({}));
    trace
        .host("cpu_op", "aten::linear", 2.0, 20.0, inputs)
        .op("aten::addmm", 4.0, 10.0)
        .kernel("gemm", 5.0, 10.0, 100.0);
    trace.op("aten::relu", 40.0, 30.0).kernel("clamp", 45.0, 110.0, 10.0);
    trace.region("backward", 150.0, 20.0).kernel("grad", 155.0, 160.0, 50.0);
    Sandbox::with(&trace)
}

#[test]
fn a_breakdown_gives_rates_from_the_input_shapes() {
    let sandbox = model();
    for name in ["aten::linear", "forward"] {
        let shape = &sandbox.json(&format!("breakdown {name}"))["shapes"][0];
        // 2 x 1000 x 500 x 200 operations, and 800,000 elements of two bytes, in 100 us.
        assert_eq!(["flops", "tflop_s", "bytes", "gb_s"].map(|key| &shape[key]), [2e8, 2.0, 1.6e6, 16.0]);
    }
}

#[test]
fn operators_are_ranked_by_gpu_time_and_by_excess_host_time() {
    let sandbox = model();
    assert_eq!(
        column(&sandbox.json("top-ops")["ops"], "name"),
        json!(["aten::addmm", "aten::linear", "aten::relu"])
    );
    assert_eq!(
        column(&sandbox.json("compare-ops")["ops"], "excess_host_ns"),
        json!([20_000, -80_000, -90_000])
    );
    assert_eq!(column(&sandbox.json("top-ops 1 relu")["ops"], "total_ns"), json!([10_000]));
}

#[test]
fn trace_and_hotpath_descend_to_the_kernels() {
    let sandbox = model();
    let tree = &sandbox.json("trace linear")["tree"];
    assert_eq!(column(tree, "name"), json!(["aten::linear", "aten::addmm", "gemm"]));
    assert_eq!(column(tree, "depth"), json!([0, 1, 2]));
    let hot = sandbox.json("hotpath");
    assert_eq!(hot["path"], json!(["forward", "aten::linear", "aten::addmm", "gemm"]));
    assert_eq!(hot["path_pct"], 62.5);
}

#[test]
fn numbered_profiler_steps_are_one_branch_and_one_caller() {
    let sandbox = Sandbox::new();
    let mut trace = Trace::new();
    for (name, start) in [("ProfilerStep#7", 0.0), ("ProfilerStep#8", 100.0)] {
        trace.region(name, start, 90.0).kernel("gemm", start + 1.0, start + 5.0, 40.0);
    }
    sandbox.write("steps.json", trace.json());
    let hot = sandbox.json("hotpath -s steps.json");
    assert_eq!(hot["path"], json!(["ProfilerStep", "gemm"]));
    assert_eq!(hot["path_ns"], 80_000);
    assert_eq!(column(&sandbox.json("callers gemm -s steps.json")["callers"], "launches"), json!([2]));
}

#[test]
fn idle_between_leaves_out_the_work_in_between() {
    let sandbox = model();
    let interval = &sandbox.json("idle-between linear backward")["intervals"][0];
    assert_eq!(["duration_ns", "idle_ns"].map(|key| &interval[key]), [50_000, 40_000]);
    assert_eq!(sandbox.json("idle-between backward forward")["intervals"], json!([]));
}

#[test]
fn callers_and_source_name_the_ranges_and_the_line() {
    let sandbox = model();
    assert_eq!(
        sandbox.json("callers gemm")["callers"][0]["stack"],
        json!(["forward", "aten::linear", "aten::addmm"])
    );
    assert_eq!(sandbox.json("source gemm")["callers"][0]["source_line"], "model.py(7): forward");
    let bare = Sandbox::with(Trace::new().kernel("gemm", 0.0, 5.0, 5.0)).json("source gemm");
    assert_eq!(bare["callers"][0]["launches"], 1);
    assert_eq!(bare["warnings"][0]["code"], "partial_answer");
}

#[test]
fn inspect_launches_and_compare_describe_single_kernels() {
    let sandbox = model();
    let gemm = sandbox.json("inspect gemm");
    assert_eq!(gemm["share_pct"], 62.5);
    assert_eq!(gemm["theoretical"]["occupancy_pct"], 100.0);
    assert_eq!(sandbox.json("launches clamp 1")["launches"][0]["queued_ns"], 64_000);
    assert_eq!(sandbox.json("compare gemm grad")["mean_ratio"], 2.0);
    assert_eq!(
        [sandbox.error("inspect g"), sandbox.error("inspect zzz")],
        ["ambiguous_name", "unknown_name"]
    );
}

#[test]
fn an_unknown_name_lists_the_nearest_if_there_are_any() {
    model().run("inspect gem_m").exits(2).says("The nearest are \"gemm\"");
    let mut trace = Trace::new();
    trace.frame("a.py(1): run", 0.0, 9.0).kernel("gemm", 1.0, 5.0, 5.0);
    Sandbox::with(&trace).run("breakdown absent").exits(2).says("The session has none.");
}

#[test]
fn a_kernel_is_split_by_launch_shape_before_it_is_called_variable() {
    let mut trace = Trace::new();
    for at in 0..20 {
        trace.blocks = if at < 10 { 100 } else { 1000 };
        let start = f64::from(at) * 200.0;
        let duration = f64::from(trace.blocks) / 10.0;
        trace.kernel("scan", start, start + 5.0, duration);
    }
    let sandbox = Sandbox::with(&trace);
    let shapes = &sandbox.json("variance scan")["shapes"];
    assert_eq!(column(shapes, "median_ns"), json!([100_000, 10_000]));
    assert_eq!(column(shapes, "cv_pct"), json!([0.0, 0.0]));
    sandbox.ok("variance scan").says("steady within each of its 2 shapes");
    assert_eq!(sandbox.json("outliers scan")["outliers"], json!([]));
}

#[test]
fn an_outlier_is_slow_for_its_place_in_the_step() {
    let mut trace = Trace::new();
    for step in 0..8 {
        let start = f64::from(step) * 1000.0;
        trace.region("step", start, 900.0).kernel(
            "gemm",
            start + 1.0,
            start + 5.0,
            if step == 5 { 40.0 } else { 10.0 },
        );
        trace.kernel("gemm", start + 100.0, start + 105.0, 100.0);
    }
    trace.stream = 8;
    trace.kernel("intruder", 5002.0, 5010.0, 5.0);
    let outliers = &Sandbox::with(&trace).json("outliers gemm")["outliers"];
    assert_eq!(
        ["duration_ns", "usual_ns", "step"].map(|key| column(outliers, key)),
        [json!([40_000]), json!([10_000]), json!([6])]
    );
    assert_eq!(outliers[0]["beside"], "intruder");
}

#[test]
fn small_kernels_are_priced_by_the_gaps_after_them_and_form_chains() {
    let mut trace = Trace::new();
    trace
        .kernel("x", 0.0, 5.0, 2.0)
        .kernel("y", 10.0, 15.0, 4.0)
        .kernel("z", 20.0, 25.0, 3.0)
        .kernel("big", 30.0, 35.0, 99.0);
    let sandbox = Sandbox::with(&trace);
    assert_eq!(column(&sandbox.json("small")["kernels"], "idle_after_ns"), json!([8_000, 7_000, 6_000]));
    assert_eq!(sandbox.json("small --under 3us")["launches"], 1);
    let chain = &sandbox.json("fuse")["chains"][0];
    assert_eq!(chain["kernels"], json!(["x", "y", "z"]));
    assert_eq!(chain["saving_ns"], 5_000);
    assert_eq!(chain["gaps_ns"], 14_000);
}

#[test]
fn occupancy_needs_no_counters() {
    let sandbox = model();
    // Eight blocks of eight warps fill an SM, and 1,000 blocks are 1.25 times the 800 that fit the card.
    let gemm = &sandbox.json("occupancy 1")["kernels"][0];
    assert_eq!(gemm["blocks_per_sm"], 8);
    assert_eq!(gemm["waves"], 1.25);
    assert_eq!(gemm["limiter"], "warps");
    sandbox.run("roofline").exits(2).says("collect --add --with ncu");
}

#[test]
fn counters_join_the_timeline_and_follow_its_regions() {
    let sandbox = model();
    let mut csv = String::from(
        "\"ID\",\"Kernel Name\",\"Section Name\",\"Metric Name\",\"Metric Unit\",\"Metric Value\"\n",
    );
    for (id, (kernel, compute, memory)) in [("grad", 10, 80), ("gemm", 90, 30)].into_iter().enumerate() {
        let metrics = [
            ("Duration", "ns", 50_000),
            ("Compute (SM) Throughput", "%", compute),
            ("Memory Throughput", "%", memory),
            ("Memory Throughput", "Gbyte/s", memory * 10),
        ];
        for (name, unit, value) in metrics {
            csv += &format!(
                "\"{id}\",\"{kernel}\",\"GPU Speed Of Light Throughput\",\"{name}\",\"{unit}\",\"{value}\"\n"
            );
        }
    }
    sandbox.write("ncu.csv", csv);
    sandbox.ok("import --add ncu.csv");
    assert_eq!(column(&sandbox.json("counters")["counters"], "kernel"), json!(["grad", "gemm"]));
    assert_eq!(column(&sandbox.json("counters --region forward")["counters"], "launch"), json!([2]));
    assert_eq!(column(&sandbox.json("counters --launch 2 compute")["metrics"], "value"), json!([90.0]));
    assert_eq!(sandbox.error("counters --launch 3"), "no_data");
    assert_eq!(sandbox.json("bound grad")["bound"], "memory");
    assert_eq!(
        row(&sandbox.json("bandwidth")["kernels"], "kernel", "grad")["achieved_bandwidth_gb_s"],
        800.0
    );
    let roofline = sandbox.json("roofline");
    assert_eq!(column(&roofline["kernels"], "bound"), json!(["compute", "memory"]));
    assert_eq!(roofline["warnings"][0]["code"], "partial_answer");
}

#[test]
fn sql_reads_and_does_nothing_else() {
    let sandbox = model();
    let rows = &sandbox.json("sql 'SELECT count(*) AS n, sum(duration_us) AS n FROM launches'")["rows"];
    assert_eq!(*rows, json!([{"n": 3, "n:2": 160.0}]));
    assert_eq!(sandbox.json("sql 'SELECT count(*) AS n FROM ops'")["rows"][0]["n"], 3);
    assert_eq!(
        column(&sandbox.json("sql 'PRAGMA table_info(meta)'")["rows"], "name"),
        json!(["key", "value"])
    );
    let writes = [
        "DELETE FROM meta",
        "DELETE FROM work",
        "CREATE TEMP TABLE t(x)",
        "ATTACH 'x.db' AS x",
        "PRAGMA user_version = 9",
        "VACUUM INTO 'x.db'",
    ];
    for statement in writes {
        assert_eq!(sandbox.error(&format!("sql \"{statement}\"")), "read_only", "{statement}");
    }
    assert!(!sandbox.path("x.db").exists());
    assert_eq!(sandbox.error("sql 'SELECT 1; SELECT 2'"), "bad_sql");
    sandbox.run("sql 'SELECT * FROM absent'").exits(2).says("no such table").says("launches");
}

#[test]
fn the_prompt_keeps_its_filters_and_survives_bad_commands() {
    let sandbox = model();
    let mut command = sandbox.command("repl");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let lines = "region forward\nnonsense\ninspect 'open\ninspect zzz\nkernels --json\nignore gemm\n\nkernels --json\n\
                 reset\nfocus grad\nkernels --json\nsql select 'a b' as text\nquit\nkernels --json\n";
    child.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    let run =
        Run::from(child.wait_with_output().unwrap()).exits(0).says("nonsense").says("quote").says("text a b");
    let answers = run.stdout.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let kernels: Vec<_> = answers.map(|answer| column(&answer["kernels"], "name")).collect();
    assert_eq!(kernels, [json!(["gemm", "clamp"]), json!(["clamp"]), json!(["grad"])]);
}

#[test]
fn a_proton_scope_s_stated_work_is_held_against_the_rated_ceilings() {
    let node = |name, metrics, children| json!({"frame": {"name": name, "type": "function"}, "metrics": metrics, "children": children});
    let kernel = node(
        "scale",
        json!({"time (ns)": 1000, "count": 2, "device_id": "0", "device_type": "CUDA"}),
        json!([]),
    );
    let scope = node("layer", json!({"flops": 4_000_000, "bytes": 500_000}), json!([kernel]));
    // 1 GHz at double rate on 512 bytes: 1,024 GB/s.
    let card = json!({"arch": "90", "bus_width": 4096, "clock_rate": 1_000_000, "memory_clock_rate": 1_000_000, "num_sms": 100});
    let sandbox = Sandbox::new();
    sandbox.write(
        "p.hatchet",
        json!([node("ROOT", json!({}), json!([scope])), {"CUDA": {"0": card}}]).to_string(),
    );
    let answer = sandbox.json("breakdown layer -s p.hatchet");
    assert_eq!(
        ["tflop_s", "gb_s", "memory_pct"].map(|key| &answer["shapes"][0][key]),
        [4.0, 500.0, 48.828125]
    );
    assert_eq!(answer["ceilings"]["basis"], "rated");
}
