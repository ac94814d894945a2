//! The sessions of gdbg.

use super::*;
use crate::common::row;
use rusqlite::Connection;
use serde_json::json;

fn changed(sql: &str) -> Sandbox {
    let sandbox = holding(sample("gdbg-0.6.gpu.db"));
    Connection::open(sandbox.path("input")).unwrap().execute_batch(sql).unwrap();
    sandbox
}

#[test]
fn everything_in_a_session_opens() {
    let (sandbox, summary) = imported(sample("gdbg-0.6.gpu.db"));
    assert_eq!((totals(&summary), &summary["transfer_bytes"]), ((2, 42_500), &json!(4096)));
    assert_eq!(warnings(&summary).iter().filter(|code| *code == "no_launch_call").count(), 1);
    assert_eq!(column(&sandbox.json("layers")["layers"], "source"), json!(["nsys", "ncu", "torch"]));
    assert_eq!(column(&sandbox.json("kernels")["kernels"], "bound"), json!(["compute", "memory"]));
    assert_eq!(column(&sandbox.json("counters")["counters"], "duration_ns"), json!([41_000, 3_000]));
    assert_eq!(column(&sandbox.json("ops")["ops"], "total_ns"), json!([42_000, 3_000, 2_000]));
    assert_eq!(sandbox.json("breakdown forward")["total_ns"], 40_000);
    let memory = sandbox.json("memory");
    assert_eq!((&memory["peak_bytes"], &memory["leaked_bytes"]), (&json!(1500), &json!(500)));
    assert_eq!(sql(&sandbox, "SELECT * FROM failures"), json!([["proton", "not installed"]]));
    assert_eq!(
        sql(&sandbox, "SELECT value FROM meta WHERE key = 'created'"),
        json!([["2025-01-02T03:04:05Z"]])
    );
    assert_eq!(sql(&sandbox, "SELECT max(start_ns) FROM launches"), json!([[1_712_195_495_505_782_500_i64]]));
}

#[test]
fn in_version_0_2_operators_that_share_a_kernel_keep_their_stated_totals() {
    let sandbox = changed("ALTER TABLE op_kernel_map DROP COLUMN launch_id");
    sandbox.ok("import input");
    let ops = sandbox.json("ops");
    assert_eq!(column(&ops["ops"], "total_ns"), json!([42_000, 3_000, 2_000]));
    assert_eq!(row(&ops["ops"], "name", "aten::mm")["host_ns"], 100_000);
    assert_eq!(column(&sandbox.json("breakdown aten::mm")["kernels"], "name"), json!(["gemm"]));
}

#[test]
fn the_operators_of_a_layer_without_kernels_are_kept() {
    let sandbox = changed("DELETE FROM launches WHERE layer_id = 4");
    assert_eq!(sandbox.json("ops -s input")["ops"][0]["total_ns"], 42_000);
}

#[test]
fn changes_that_are_still_in_the_log_are_read_and_nothing_is_left_beside_it() {
    let sandbox = holding(sample("gdbg-0.6.gpu.db"));
    let open = Connection::open(sandbox.path("input")).unwrap();
    open.execute_batch("PRAGMA journal_mode = WAL; UPDATE launches SET duration_us = 50 WHERE id = 1")
        .unwrap();
    let files = ["input", "input-wal"]
        .map(|name| (format!("old/{name}"), std::fs::read(sandbox.path(name)).unwrap()));
    files.iter().for_each(|(name, content)| sandbox.write(name, content));

    assert_eq!(totals(&sandbox.json("stats -s old/input")), (2, 52_500));
    assert_eq!(std::fs::read_dir(sandbox.path("old")).unwrap().count(), 2);
    assert!(files.iter().all(|(name, content)| std::fs::read(sandbox.path(name)).unwrap() == *content));
}

#[test]
fn a_session_in_the_store_is_listed_and_opens_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("store/old.gpu.db", sample("gdbg-0.6.gpu.db"));
    assert_eq!(row(&sandbox.json("list")["sessions"], "name", "old")["launches"], 2);
    sandbox.ok("load old");
    assert_eq!(totals(&sandbox.json("stats")), (2, 42_500));
    assert_eq!(std::fs::read(sandbox.path("store/old.gpu.db")).unwrap(), sample("gdbg-0.6.gpu.db"));
}

#[test]
fn a_session_without_kernels_says_which_phase_failed() {
    changed("DELETE FROM launches; DELETE FROM metrics")
        .run("import input")
        .exits(2)
        .says("proton phase failed: not installed");
}
