//! PyTorch and JAX traces, with each kind of fault that real ones have.

use super::*;
use crate::common::Trace;
use serde_json::json;

/// Two kernels, of 40 and 2 us, under an operator and a region.
fn healthy() -> String {
    let mut trace = Trace::new();
    trace.region("REGION", 0.0, 100.0).op("aten::mm", 1.0, 10.0).kernel("first", 2.0, 10.0, 40.0);
    trace.kernel("second", 20.0, 60.0, 2.0).json()
}

#[test]
fn faulty_samples_lose_no_kernel_and_no_attribution() {
    for name in ["bad-bytes-in-names", "bare-values", "unescaped-quotes", "driver-launches"] {
        let (sandbox, summary) = imported(sample(&format!("kineto-{name}.json")));
        assert_eq!(summary["launches"], 2, "{name}");
        assert_eq!(sandbox.json("breakdown aten::mm")["total_ns"], 40_000, "{name}");
    }
}

#[test]
fn a_name_written_without_escapes_keeps_its_event() {
    for name in [
        r#"say "hi""#,
        r#"odd " quote"#,
        r"C:\Users\new\",
        "two\nlines",
        r#"d["a"], {"b"}"#,
        r#"x", y"#,
        r#"[{"a": "b"}, {"c": "d"}]"#,
    ] {
        let (sandbox, summary) = imported(healthy().replace("REGION", name));
        assert_eq!(totals(&summary), (2, 42_000), "{name}");
        assert_eq!(sql(&sandbox, "SELECT DISTINCT region FROM launches")[0][0], name);
    }
}

#[test]
fn a_repair_is_counted_and_stays_in_later_summaries() {
    let (sandbox, _) = imported(healthy().replace("first", r#"fi"rst"#));
    sandbox.ok("stats").says("1 event repaired");
}

#[test]
fn an_event_beyond_repair_costs_only_itself() {
    let (_, summary) = imported(healthy().replace(r#""name":"first","#, r#""name" ]] "first" "#));
    assert_eq!(totals(&summary), (1, 2_000));
    assert_eq!(warnings(&summary), ["lost_gpu_events"]);
}

#[test]
fn missing_and_doubled_commas_between_events_lose_nothing() {
    for between in ["}\n{\"ph\"", "},,{\"ph\""] {
        assert_eq!(totals(&imported(healthy().replace("},{\"ph\"", between)).1), (2, 42_000));
    }
}

#[test]
fn damage_after_the_events_loses_nothing() {
    let (_, summary) = imported(healthy().replace("}]}", r#"}], "traceName": "a"b", {"name": N/A"#));
    assert_eq!((totals(&summary), warnings(&summary).len()), ((2, 42_000), 0));
}

#[test]
fn a_truncated_trace_gives_its_complete_events_with_a_warning() {
    let packed = gzip(&sample("kineto-truncated.json"));
    for content in [sample("kineto-truncated.json"), packed[..packed.len() - 8].to_vec()] {
        let (_, summary) = imported(content);
        assert_eq!(totals(&summary), (2, 42_500));
        assert_eq!(warnings(&summary), ["truncated"]);
    }
}

#[test]
fn kernels_with_invalid_times_are_dropped_and_counted() {
    let sandbox = holding(sample("kineto-invalid-timestamps.json"));
    sandbox.ok("import input").says("2 GPU events dropped for an invalid timestamp");
    assert_eq!(totals(&sandbox.json("stats")), (2, 42_500));
}

#[test]
fn the_kernels_of_a_graph_all_belong_to_its_launch() {
    let (sandbox, _) = imported(sample("kineto-graph-launch.json"));
    assert_eq!(sandbox.json("breakdown replay_step")["total_ns"], 46_000);
}

#[test]
fn a_trace_of_the_cpu_alone_says_how_to_record_the_gpu() {
    holding(sample("kineto-cpu-only-array.json")).run("import input").exits(2).says("ProfilerActivity.CUDA");
}

#[test]
fn jax_kernels_have_their_launch_shape_and_operator() {
    let (sandbox, _) = imported(sample("jax.trace.json"));
    let first = &sql(&sandbox, "SELECT duration_ns, grid_x, operator IS NOT NULL FROM launches")[0];
    assert_eq!(*first, json!([88_640, 66, 1]));
}

#[test]
fn an_argument_that_is_no_json_value_keeps_its_event() {
    for value in
        ["(1, 2)", "0,5", "{'a': 1, 'b': {}}", "<Foo object, at 0x1>", r#""{"name": "x", "age": 3}""#]
    {
        let (sandbox, summary) =
            imported(healthy().replace(r#""grid":"#, &format!(r#""x": {value}, "grid":"#)));
        assert_eq!(totals(&summary), (2, 42_000), "{value}");
        assert_eq!(
            sql(&sandbox, "SELECT DISTINCT grid_x, region FROM launches"),
            json!([[1000, "REGION"]]),
            "{value}"
        );
    }
}

#[test]
fn a_bracket_of_the_last_indented_event_does_not_end_the_list() {
    let indented = format!("{:#}", serde_json::from_str::<Value>(&healthy()).unwrap());
    let last = indented.rfind("\"stream\"").unwrap();
    let (_, cut) = imported(&indented[..last]);
    assert_eq!((totals(&cut), warnings(&cut)), ((1, 40_000), vec!["truncated".to_owned()]));
    let damaged = format!(r#"{}"x": "a"b", {}"#, &indented[..last], &indented[last..]);
    assert_eq!(totals(&imported(damaged).1), (2, 42_000));
}

#[test]
fn the_processes_of_a_merged_trace_keep_their_own_ranges() {
    let process = |pid: u32, operator: &str, duration: f64, unused_ids: usize| {
        let mut trace = Trace::new();
        trace.events = vec![json!({}); unused_ids];
        trace.op(operator, 0.0, 10.0).kernel("k", 1.0, 20.0, duration);
        for event in trace.events.iter_mut().filter(|event| event["pid"] == 100) {
            event["pid"] = pid.into();
            event["tid"] = pid.into();
        }
        trace.events
    };
    let check = |events: Vec<Value>, expected_warnings: &[&str]| {
        let (sandbox, summary) = imported(json!({"traceEvents": events}).to_string());
        assert_eq!(warnings(&summary), expected_warnings);
        assert_eq!(column(&sandbox.json("ops")["ops"], "total_ns"), json!([40_000, 2_000]));
    };
    let mut kernels_last = [process(1, "aten::mm", 40.0, 0), process(2, "aten::relu", 2.0, 5)].concat();
    kernels_last.sort_by_key(|event| event["cat"] == "kernel");
    check(kernels_last, &[]);
    check([process(1, "aten::mm", 40.0, 0), process(2, "aten::relu", 2.0, 0)].concat(), &["guessed_process"]);
}

#[test]
fn shapes_read_the_same_indented_or_packed() {
    let mut trace = Trace::new();
    let inputs = json!({"Input Dims": [[512, 256], [256, 1024]], "Input type": ["float", "a,b \" c"]});
    trace.host("cpu_op", "aten::mm", 0.0, 5.0, inputs).kernel("k", 1.0, 6.0, 1.0);
    let indented =
        serde_json::to_string_pretty(&serde_json::from_str::<Value>(&trace.json()).unwrap()).unwrap();
    for text in [trace.json(), indented.replace("  ", "\t"), indented] {
        let (sandbox, _) = imported(text);
        let shapes = &sandbox.json("breakdown aten::mm")["shapes"][0];
        assert_eq!(shapes["input_shapes"], "[[512, 256], [256, 1024]]");
        assert_eq!(shapes["input_types"], r#"["float", "a,b \" c"]"#);
        sandbox.ok("breakdown aten::mm").says("512x256 256x1024");
    }
}

#[test]
fn kernels_of_another_producer_are_not_read_as_pytorch_s() {
    let event =
        |cat, name, args| json!({"ph": "X", "cat": cat, "name": name, "ts": 5, "dur": 2, "args": args});
    let copy =
        event("Kernel", "MemcpyHostToDevice", json!({"stream": "7", "grid_x": "-1", "correlation_id": "3"}));
    let onnx = json!([event("Session", "model_run", json!({})), copy]);
    holding(onnx.to_string()).run("import input").exits(2).says("ONNX Runtime");
    let kernel = event("Kernel", "k[2 us]", json!({"correlation id": 3}));
    let paddle = json!({"schemaVersion": "1.0.2", "deviceProperties": [], "traceEvents": [kernel]});
    assert_eq!(holding(paddle.to_string()).error("import input"), "not_a_trace");
    // PyTorch's kernels are known without the rest of their trace.
    assert_eq!(
        totals(&imported(json!([event("kernel", "k", json!({"correlation": 3}))]).to_string()).1),
        (1, 2000)
    );
}

#[test]
fn a_trace_without_known_kernels_is_not_said_to_have_none() {
    let refusal = |process: &str| {
        let name = json!({"ph": "M", "pid": 2, "name": "process_name", "args": {"name": process}});
        let span = json!({"ph": "X", "pid": 2, "name": "gemm", "ts": 5, "dur": 2});
        holding(json!({"traceEvents": [name, span]}).to_string()).run("import input")
    };
    refusal("GPU 0").exits(2).says("what its events mean is not known");
    refusal("CPU HIP API").exits(2).says(".stats.csv");
    refusal("/host:CPU").exits(2).says("block_until_ready");
}
