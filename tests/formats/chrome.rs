//! PyTorch and JAX traces, with each kind of fault that real ones have.

use super::*;
use crate::common::Trace;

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
    for name in
        [r#"say "hi""#, r#"odd " quote"#, r"C:\Users\new\", "two\nlines", r#"d["a"], {"b"}"#, r#"x", y"#]
    {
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
    assert_eq!(*first, serde_json::json!([88_640, 66, 1]));
}
