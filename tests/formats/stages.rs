//! SGLang's folder: a file for each stage of each rank.

use super::*;
use crate::common::{Trace, row};
use serde_json::json;

/// Steps of 100 us from `start` on, each with a kernel of `us`. Correlation ids start anew in each file.
fn stage(name: &str, start: f64, steps: u32, us: f64, rank: Option<u32>) -> Vec<u8> {
    let mut trace = Trace::new();
    trace.rank = rank;
    for step in 0..steps {
        let time = start + f64::from(step) * 100.0;
        trace.region(&format!("step[{name} bs=4]"), time, 100.0).kernel(name, time + 1.0, time + 5.0, us);
    }
    gzip(trace.json().as_bytes())
}

fn ranks(sandbox: &Sandbox) -> Value {
    column(&sandbox.json("layers")["layers"], "rank")
}

#[test]
fn the_stages_of_a_rank_are_one_layer_and_the_time_between_them_is_not_idle() {
    for decode_start in [5_000_000.0, 0.0] {
        let sandbox = Sandbox::new();
        for rank in 0..2 {
            let path = |stage| format!("run/1787.25-TP-{rank}-{stage}.trace.json.gz");
            sandbox.write(&path("EXTEND"), stage("EXTEND", 0.0, 2, 80.0, Some(rank)));
            sandbox.write(&path("DECODE"), stage("DECODE", decode_start, 6, 10.0, Some(rank)));
        }
        sandbox.write("run/merged-1787.25.trace.json.gz", stage("DECODE", 0.0, 16, 10.0, None));
        let summary = sandbox.json("import run");
        assert_eq!((totals(&summary), warnings(&summary).len()), ((16, 440_000), 0));
        assert_eq!(ranks(&sandbox), json!([0, 1]));
        let rank = sandbox.json("stats --rank 1");
        assert_eq!(rank["devices"].as_array().unwrap().len(), 1);
        assert_eq!(row(&rank["step_kinds"], "name", "prefill")["count"], 2);
        assert_eq!(row(&rank["step_kinds"], "name", "decode")["count"], 6);
        assert!(rank["devices"][0]["idle_ns"].as_u64().unwrap() < 800_000, "{rank}");
        assert_eq!(sandbox.json("breakdown DECODE --rank 1")["total_ns"], 60_000);
    }
}

#[test]
fn ranks_follow_from_the_names_and_replicas_do_not_share_them() {
    for (names, stated, expected) in [
        (["TP-0-PP-0", "TP-0-PP-1", "TP-1-PP-0", "TP-1-PP-1"], [None; 4], [0, 2, 1, 3]),
        (["TP-0-DP-0", "TP-0-DP-1", "TP-1-DP-0", "TP-1-DP-1"], [0, 0, 1, 1].map(Some), [0, 2, 1, 3]),
        (["TP-0-DP-0-EP-0", "TP-1-DP-0-EP-1", "TP-2-DP-1-EP-2", "TP-3-DP-1-EP-3"], [None; 4], [0, 1, 2, 3]),
    ] {
        let sandbox = Sandbox::new();
        for (name, rank) in names.iter().zip(stated) {
            sandbox.write(&format!("run/7-{name}.trace.json.gz"), stage("DECODE", 0.0, 1, 1.0, rank));
        }
        sandbox.ok("import run");
        assert_eq!(ranks(&sandbox), json!(expected));
    }
}

#[test]
fn a_word_that_ends_in_tp_names_no_rank() {
    let sandbox = Sandbox::new();
    for name in ["MTP-1", "MTP-3"] {
        sandbox.write(&format!("run/{name}.trace.json.gz"), stage("DECODE", 0.0, 1, 1.0, None));
    }
    assert_eq!(sandbox.error("import run"), "duplicate_layer");
}

#[test]
fn another_recording_or_a_copy_is_no_further_stage() {
    for second in ["2-TP-0-EXTEND.trace.json.gz", "1-TP-0-DECODE.trace.json"] {
        let sandbox = Sandbox::new();
        sandbox.write("run/1-TP-0-DECODE.trace.json.gz", stage("DECODE", 0.0, 1, 1.0, None));
        sandbox.write(&format!("run/{second}"), stage("DECODE", 0.0, 1, 1.0, None));
        assert_eq!(sandbox.error("import run"), "duplicate_layer");
    }
}

#[test]
fn a_stage_without_gpu_work_is_kept_as_a_failure() {
    let sandbox = Sandbox::new();
    sandbox.write("run/1-TP-0-DECODE.trace.json.gz", stage("DECODE", 0.0, 3, 1.0, None));
    sandbox.write("run/1-TP-0-EXTEND.trace.json.gz", stage("EXTEND", 0.0, 0, 1.0, None));
    sandbox.ok("import run").says("EXTEND.trace.json.gz: this Chrome trace holds no GPU kernels");
}
