//! The timeline and memory queries, on traces whose answers can be worked out on paper.

use crate::common::{Sandbox, Trace, column, row};
use serde_json::json;

/// Stream 7 runs a (10-30), b (40-60) and, after a sync and a pause, c (300-320). Stream 8 uploads from 20 to 50.
fn pipeline() -> Sandbox {
    let mut trace = Trace::new();
    trace.region("first", 0.0, 62.0).kernel("a", 5.0, 10.0, 20.0).kernel("b", 35.0, 40.0, 20.0);
    trace.call("cudaDeviceSynchronize", 45.0, 16.0).region("pause", 62.0, 228.0);
    trace.region("second", 290.0, 20.0).kernel("c", 295.0, 300.0, 20.0);
    trace.stream = 8;
    trace.copy("HtoD (Pinned -> Device)", 60_000, 15.0, 20.0, 30.0);
    Sandbox::with(&trace)
}

#[test]
fn a_gap_is_where_no_stream_works_and_names_its_region_and_neighbours() {
    let answer = pipeline().json("gaps");
    let gap = &answer["gaps"][0];
    assert_eq!(answer["idle_ns"], 240_000);
    assert_eq!(gap["duration_ns"], 240_000);
    assert_eq!(["region", "cause", "before", "after"].map(|key| &gap[key]), ["pause", "idle host", "b", "c"]);
}

#[test]
fn gaps_tell_a_late_host_from_a_sync_and_from_queued_work() {
    let mut trace = Trace::new();
    trace.kernel("a", 0.0, 5.0, 45.0).kernel("queued", 2.0, 53.0, 7.0).kernel("late", 70.0, 75.0, 5.0);
    trace.call("cudaStreamSynchronize", 72.0, 10.0).kernel("synced", 95.0, 100.0, 5.0);
    let sandbox = Sandbox::with(&trace);
    let gaps = &sandbox.json("gaps")["gaps"];
    assert_eq!(column(gaps, "cause"), json!(["sync", "host late", "dependency"]));
    assert_eq!(column(gaps, "duration_ns"), json!([20_000, 15_000, 3_000]));
    assert_eq!(column(&sandbox.json("gaps 1")["gaps"], "after"), json!(["synced"]));
    let sync = &sandbox.json("syncs")["syncs"][0];
    assert_eq!(["count", "blocked_ns", "idle_ns"].map(|key| &sync[key]), [1, 10_000, 20_000]);
}

#[test]
fn the_timeline_is_in_order_and_can_be_windowed() {
    let sandbox = pipeline();
    let events = &sandbox.json("timeline")["events"];
    assert_eq!(column(events, "short_name"), json!(["a", "memcpy H2D pinned", "b", "c"]));
    assert_eq!(column(events, "idle_before_ns"), json!([0, 0, 0, 240_000]));
    assert_eq!(
        column(&sandbox.json("timeline --from 45us --to 0.1ms")["events"], "short_name"),
        json!(["b"])
    );
    assert_eq!(column(&sandbox.json("timeline 1 memcpy")["events"], "bytes"), json!([60_000]));
    assert_eq!(sandbox.error("timeline --from 2ms --to 1ms"), "usage");
    assert_eq!(sandbox.error("timeline --from 2"), "usage");
}

#[test]
fn streams_overlap_and_concurrency_count_unions() {
    let sandbox = pipeline();
    assert_eq!(column(&sandbox.json("streams")["streams"], "busy_ns"), json!([60_000, 30_000]));
    let overlap = &sandbox.json("overlap")["devices"][0];
    assert_eq!(["copy_ns", "exposed_copy_ns"].map(|key| &overlap[key]), [30_000, 10_000]);
    let depth = &sandbox.json("concurrency")["devices"][0];
    assert_eq!(
        ["idle_ns", "one_ns", "two_ns", "most_at_once"].map(|key| &depth[key]),
        [240_000, 50_000, 20_000, 2]
    );
}

#[test]
fn the_stream_graph_draws_copies_in_their_own_lane() {
    let sandbox = pipeline();
    let lanes = &sandbox.json("stream-graph 10")["lanes"];
    assert_eq!(lanes[0]["columns_busy_ns"], json!([21_000, 19_000, 0, 0, 0, 0, 0, 0, 0, 20_000]));
    sandbox.ok("stream-graph 10").says("7 │▓▓ ▓│").says("8 │>> │");
}

#[test]
fn the_hotspot_is_the_first_window_with_the_most_busy_time() {
    let sandbox = pipeline();
    let hotspot = sandbox.json("hotspot 100");
    assert_eq!(hotspot["busy_ns"], 50_000);
    assert_eq!(hotspot["start_ns"], hotspot["origin_ns"]);
    assert_eq!(column(&hotspot["work"], "total_ns"), json!([30_000, 20_000, 20_000]));
    assert_eq!(sandbox.error("hotspot 0"), "usage");
}

#[test]
fn the_critical_path_goes_through_the_sync_and_leaves_hidden_work_out() {
    let answer = pipeline().json("critical-path");
    // Back from c: its launch, the host to the sync, b, b's launch, and the host to the first call.
    let of = |kind| row(&answer["kinds"], "kind", kind)["total_ns"].clone();
    assert_eq!(["compute", "launch", "sync", "host"].map(of), [40_000, 8_000, 1_000, 266_000]);
    assert_eq!(answer["length_ns"], 315_000);
    assert_eq!(answer["off_path_ns"], 50_000);
    assert_eq!(answer["path"][0]["region"], "pause");
    assert_eq!(answer["path"][0]["total_ns"], 228_000);
}

#[test]
fn the_critical_path_crosses_to_the_stream_that_was_waited_for() {
    let mut trace = Trace::new();
    trace.kernel("producer", 0.0, 5.0, 100.0);
    trace.stream = 8;
    trace.kernel("consumer", 2.0, 107.0, 10.0);
    let answer = Sandbox::with(&trace).json("critical-path");
    assert_eq!(row(&answer["path"], "short_name", "producer")["total_ns"], 100_000);
    assert_eq!(row(&answer["kinds"], "kind", "handover")["total_ns"], 2_000);
}

#[test]
fn a_slow_first_step_is_warm_up() {
    let mut trace = Trace::new();
    trace.region("step", 0.0, 1000.0).kernel("work", 5.0, 10.0, 500.0);
    for start in [1000.0, 1100.0, 1200.0, 1300.0, 1400.0] {
        trace.region("step", start, 100.0).kernel("work", start + 5.0, start + 10.0, 50.0);
        trace.copy("HtoD (Pageable -> Device)", 4000, start + 60.0, start + 65.0, 2.0);
    }
    let sandbox = Sandbox::with(&trace);
    let steps = &sandbox.json("steps 2")["steps"];
    assert_eq!(column(steps, "steady"), json!([false, true]));
    assert_eq!(column(steps, "gpu_ns"), json!([500_000, 52_000]));
    let warmup = sandbox.json("warmup");
    assert_eq!(
        ["warm_up_steps", "excess_ns", "first_launch_excess_ns"].map(|key| &warmup[key]),
        [1, 900_000, 450_000]
    );
    let route = &sandbox.json("transfers")["routes"][0];
    assert_eq!(["gb_s", "count_per_step", "bytes_per_step"].map(|key| &route[key]), [2.0, 1.0, 4000.0]);
    assert_eq!(route["kind"], "H2D");
    assert_eq!(route["pageable"], true);
    assert_eq!(route["bytes"], 20_000);
    assert_eq!(pipeline().error("steps"), "no_data");
}

#[test]
fn the_rank_with_the_shortest_collective_is_the_late_one() {
    let sandbox = Sandbox::new();
    for (rank, compute) in [(0, 100.0), (1, 400.0)] {
        let mut trace = Trace::new();
        trace.rank = Some(rank);
        trace.kernel("work", 0.0, 5.0, compute).kernel(
            "ncclDevKernel_AllReduce",
            2.0,
            5.0 + compute,
            450.0 - compute,
        );
        sandbox.write(&format!("{rank}.json"), trace.json());
    }
    sandbox.ok("import 0.json 1.json");
    let answer = sandbox.json("ranks");
    assert_eq!(column(&answer["ranks"], "wait_ns"), json!([300_000, 0]));
    assert_eq!(answer["late"]["rank"], 1);
    assert_eq!(["latency_ns", "wait_ns"].map(|key| &answer["collectives"][0][key]), [50_000, 300_000]);
    assert_eq!(sandbox.json("ranks --rank 0")["warnings"][0]["code"], "partial_answer");
    let straggler = sandbox.json("suggest");
    assert_eq!(
        ["saving_ns", "rank"].map(|key| &row(&straggler["findings"], "code", "straggler")[key]),
        [300_000, 1]
    );
}

#[test]
fn memory_finds_the_peak_what_was_live_then_the_leak_and_the_churn() {
    let mut trace = Trace::new();
    trace.kernel("a", 0.0, 5.0, 5.0).region("keep", 10.0, 5.0).memory(11.0, 0x100, 1000);
    trace
        .region("big", 20.0, 10.0)
        .memory(21.0, 0x200, 5000)
        .memory(25.0, 0x200, -5000)
        .region("loop", 40.0, 50.0);
    for at in 0..10 {
        trace.memory(41.0 + f64::from(at), 0x300, 64).memory(41.5 + f64::from(at), 0x300, -64);
    }
    // These are all in use at once, so none could serve again.
    for at in 0..10_u32 {
        trace.memory(100.0 + f64::from(at), 0x400 + u64::from(at), 8).memory(
            120.0,
            0x400 + u64::from(at),
            -8,
        );
    }
    let sandbox = Sandbox::with(&trace);
    let answer = sandbox.json("memory");
    assert_eq!(["peak_bytes", "leaked_bytes"].map(|key| &answer[key]), [6000, 1000]);
    assert_eq!(column(&answer["live_at_peak"], "region"), json!(["big", "keep"]));
    assert_eq!(column(&answer["churn"], "blocks"), json!([10]));
    assert_eq!(answer["largest"][0]["lifetime_ns"], 4000);
    assert_eq!(sandbox.json("memory --region loop")["peak_bytes"], 1064);
    assert_eq!(pipeline().error("memory"), "no_data");
}

#[test]
fn pytorch_s_reserve_is_not_said_to_be_never_freed() {
    let sandbox = Sandbox::new();
    sandbox.copy("tests/data/sessions/healthy.gpu.db.zst").copy("examples/traces/clinic.sqlite.gz");
    let reserve = sandbox.ok("memory -s healthy.gpu.db.zst").says("PyTorch keeps its blocks as a reserve");
    assert!(!reserve.stdout.contains("never freed"));
    sandbox.ok("memory -s clinic.sqlite.gz").says("64.0 MiB is never freed.");
}

#[test]
fn without_addresses_the_peak_is_known_and_leaks_are_not() {
    let mut trace = Trace::new();
    trace.kernel("a", 0.0, 5.0, 5.0).memory(1.0, 0, 300).memory(2.0, 0, 200).memory(3.0, 0, -300);
    let answer = Sandbox::with(&trace).json("memory");
    assert_eq!(answer["peak_bytes"], 500);
    assert_eq!(answer["leaked_bytes"], json!(null));
    assert_eq!(answer["warnings"][0]["code"], "partial_answer");
}
