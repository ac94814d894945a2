//! The real recorder, with the allocator of tests/stand_in/allocator.c. Each step of blocks.py holds 40 MiB of
//! weights and ten activations of 2 MiB.

use super::{MIB, codes, findings, mark, python};
use crate::common::{Run, Sandbox, column, repository_file, row};
use crate::stand_in::{BUILT, Machine};
use serde_json::{Value, json};

fn machine() -> Machine {
    let machine = Machine::new().with("PYTHONPATH", repository_file("tests/stand_in/site-packages"));
    machine.sandbox.copy("tests/stand_in/programs/blocks.py");
    machine
}

fn collect(machine: &Machine, flags: &str, build: &str, arguments: &str) -> Run {
    let library = BUILT.join(format!("torch/{build}/libc10_cuda.so"));
    machine.run(&format!("collect {flags} -- {} blocks.py {} {arguments}", python(), library.display()))
}

#[track_caller]
fn recorded(arguments: &str, status: i32) -> Sandbox {
    let machine = machine();
    collect(&machine, "", "lazy", arguments).exits(status);
    machine.sandbox
}

/// Each holder's comment, MiB and blocks.
fn holders(rows: &Value) -> Vec<(&str, u64, u64)> {
    let number = |value: &Value| value.as_u64().unwrap();
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| (mark(row), number(&row["bytes"]) / MIB, number(&row["blocks"])))
        .collect()
}

#[test]
fn the_peak_has_its_holders_however_the_allocator_is_linked_and_its_own_profiler_hears_all() {
    for build in ["lazy", "sealed"] {
        let machine = machine();
        // The weights; and in each step 11 tensors, all of which but the last result are freed.
        collect(&machine, "", build, "healthy 12")
            .exits(0)
            .says("profiler heard 264 0")
            .says("Tensors peak at 66.0 MiB");
        let memory = machine.sandbox.json("memory");
        assert_eq!(memory["tensor_peak_bytes"], 66 * MIB);
        assert_eq!(memory["tensor_allocations"], 133);
        assert_eq!(
            holders(&memory["holders"]),
            [("weights", 40, 1), ("activations", 20, 10), ("result", 6, 2)]
        );
        assert_eq!(
            [&memory["growth"], &memory["warnings"], &memory["out_of_memory"]],
            [&json!([]), &json!([]), &Value::Null]
        );
        assert_eq!(codes(&machine.sandbox), json!([]));
    }
}

#[test]
fn a_leak_is_on_the_same_line_in_memory_and_in_the_findings() {
    let sandbox = recorded("leak 20", 0);
    let growth = &sandbox.json("memory")["growth"];
    assert_eq!(holders(growth), [("leak", 100, 20)]);
    assert_eq!(growth[0]["bytes_per_step"], 5 * MIB);
    let first = &sandbox.json("stats")["findings"][0];
    assert_eq!([&first["code"], &first["source_line"]], [&json!("leak"), &growth[0]["source_line"]]);
    sandbox.ok("suggest").says("adds 5.00 MiB of tensors in each step");
    assert_eq!(recorded("sometimes 40", 0).json("memory")["growth"][0]["bytes_per_step"], 5 * MIB / 4);
}

#[test]
fn a_new_leak_fails_the_gate_at_its_line() {
    let machine = machine();
    for case in ["healthy", "leak"] {
        collect(&machine, "", "lazy", &format!("{case} 20")).exits(0);
    }
    let diff = machine.sandbox.run("diff --json").exits(1).json();
    assert_eq!(row(&diff["causes"], "kind", "memory")["line_text"], "kept.append(tensor(5))  # leak");
}

#[test]
fn a_bounded_queue_longer_batches_and_a_list_of_losses_are_no_leaks() {
    for case in ["queue", "longer", "small"] {
        assert_eq!(codes(&recorded(&format!("{case} 40"), 0)), json!([]), "{case}");
    }
}

#[test]
fn a_long_leak_is_found_from_a_few_hundred_notes() {
    let sandbox = recorded("small 6000", 0);
    assert_eq!(sandbox.json("memory")["growth"][0]["bytes_per_step"], 512);
    let stored = sandbox.json("sql \"SELECT length(json) AS bytes FROM part WHERE name = 'pools'\"");
    assert!(stored["rows"][0]["bytes"].as_u64().unwrap() < 200_000, "{stored}");
}

#[test]
fn a_run_that_runs_out_leads_with_the_line_that_filled_the_gpu() {
    let machine = machine();
    let run = collect(&machine, "", "lazy", "leak 100").exits(1);
    run.says(
        "blocks.py:24 held 140 MiB of the 200 MiB of tensors when blocks.py:24 asked for 5.00 MiB more.",
    );
    let summary = machine.sandbox.json("stats");
    let shortage = &summary["out_of_memory"];
    assert_eq!([&shortage["requested_bytes"], &shortage["tensor_bytes"]], [5 * MIB, 200 * MIB]);
    assert_eq!(
        holders(&shortage["holders"]),
        [("leak", 140, 28), ("weights", 40, 1), ("activations", 20, 10)]
    );
    assert_eq!(
        (&summary["findings"][0]["code"], mark(&summary["findings"][0])),
        (&json!("out_of_memory"), "leak")
    );
    assert_eq!(codes(&machine.sandbox), json!(["out_of_memory"]));
}

#[test]
fn one_request_that_is_too_large_is_itself_the_cause_even_before_any_kernel_or_in_a_crash() {
    for (arguments, status, line) in [("huge 9", 1, "huge"), ("unloadable 9", 1, "weights")] {
        let found = findings(&recorded(arguments, status));
        assert_eq!(mark(&found[0]), line);
        assert!(found[0]["message"].as_str().unwrap().ends_with("at once"), "{found:?}");
    }
    assert_eq!(recorded("aborts 9", 134).json("stats")["out_of_memory"]["requested_bytes"], 5000 * MIB);
}

#[test]
fn a_request_that_the_program_recovers_from_ends_nothing() {
    let sandbox = recorded("recovers 9", 0);
    assert_eq!(sandbox.json("stats")["out_of_memory"], Value::Null);
    assert_eq!(codes(&sandbox), json!([]));
    sandbox.ok("memory").says("1 request ran out of memory, and the program went on.");
}

#[test]
fn a_reserve_far_above_the_tensors_is_fragmentation_unless_its_fix_is_in_use() {
    let sandbox = recorded("pieces 20", 0);
    assert_eq!(sandbox.json("memory")["reserved_peak_bytes"], 2100 * MIB);
    assert_eq!(codes(&sandbox), json!(["fragmentation"]));
    assert_eq!(codes(&recorded("pieces 8", 0)), json!([]));
    let machine = machine().with("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments: True");
    collect(&machine, "", "lazy", "pieces 20").exits(0);
    assert_eq!(codes(&machine.sandbox), json!([]));
}

#[test]
fn each_gpu_has_its_own_peak() {
    let sandbox = recorded("second_gpu 9", 0);
    assert_eq!(holders(&sandbox.json("memory")["holders"]), [("second", 1000, 2)]);
    assert_eq!(sandbox.json("memory --device 0")["tensor_peak_bytes"], 60 * MIB);
}

#[test]
fn tensors_from_before_cuda_started_count_and_a_forked_child_s_do_not() {
    let memory = recorded("late 9", 0).json("memory");
    assert_eq!(memory["tensor_peak_bytes"], 73 * MIB);
    assert_eq!(memory["roles"][1], json!({"role": "unknown", "bytes": 7 * MIB}));
    assert_eq!(recorded("forks 9", 0).json("memory")["tensor_peak_bytes"], 60 * MIB);
}

#[test]
fn an_allocator_that_is_not_understood_gives_a_warning_and_no_figures() {
    for (build, case) in [("silent", "healthy 9"), ("lazy", "miscounted 9")] {
        let summary = collect(&machine(), "--json", build, case).exits(0).json();
        assert_eq!(column(&summary["warnings"], "code"), json!(["no_tensors"]), "{case}");
        assert_eq!([&summary["tensor_peak_bytes"], &summary["launches"]], [&Value::Null, &json!(54)]);
    }
}

#[test]
fn a_light_recording_leaves_tensors_out() {
    let summary = collect(&machine(), "--light --json", "lazy", "healthy 9").exits(0).json();
    assert_eq!([&summary["tensor_peak_bytes"], &summary["warnings"]], [&Value::Null, &json!([])]);
}
