//! `collect --counters`, against the card of tests/stand_in/sampling.c.

use super::*;
use crate::stand_in::BUILT;

/// 20 steps of 3 ms. The sleep stands for the wait for them.
const STEPS: &str = "init [=20 push=step ns=1000000 kernel=copy kernel=gemm ns=2000 kernel=tiny ns=1000000 kernel=fma pop ] sleep=70";

fn with_fault(fault: &str) -> Machine {
    machine().with("STAND_IN_FAULT", fault)
}

#[track_caller]
fn assert_kernels_have_their_loads(machine: &Machine) {
    let kernels = &machine.sandbox.json("kernels")["kernels"];
    let expected = [
        ("copy", [90.0, 10.0, 0.0], "memory"),
        ("gemm", [20.0, 30.0, 80.0], "compute"),
        ("fma", [2.0, 95.0, 0.0], "compute"),
    ];
    for (name, loads, bound) in expected {
        let kernel = row(kernels, "name", name);
        for (field, pct) in ["dram_pct", "issue_pct", "tensor_pct"].into_iter().zip(loads) {
            assert_near(&kernel[field], pct);
        }
        assert_eq!([&kernel["bound"], &kernel["sampling"]], [bound, "inside"]);
    }
}

#[test]
fn each_kernel_gets_the_samples_inside_it_and_a_short_one_gets_none() {
    let machine = machine();
    let summary = machine.collect("--counters", STEPS, 0);
    assert_eq!((&summary["launches"], warnings(&summary)), (&json!(80), json!([])));
    assert_kernels_have_their_loads(&machine);
    let kernels = &machine.sandbox.json("kernels")["kernels"];
    let tiny = row(kernels, "name", "tiny");
    assert_eq!(
        [&tiny["dram_pct"], &tiny["bound"], &tiny["sampling"]],
        [&Value::Null, &Value::Null, &json!("too_short")]
    );
    assert!(summary["sampled"]["tensor_pct"].as_f64().unwrap() > 0.0);
    assert_eq!(std::fs::read_dir(machine.sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn without_the_flag_the_counters_are_left_alone() {
    let machine = with_fault("crash");
    let summary = machine.collect("", STEPS, 0);
    assert_eq!((&summary["sampled"], warnings(&summary)), (&Value::Null, json!([])));
    machine.sandbox.run("bound copy").exits(2).says("collect --counters");
}

#[test]
fn a_short_program_is_sampled_whole_however_slow_the_sampler() {
    let machine = with_fault("slow");
    machine.collect("--counters", "init ns=15000000 kernel=copy kernel=gemm kernel=fma sleep=70", 0);
    assert_kernels_have_their_loads(&machine);
}

#[test]
fn a_sampler_that_cannot_keep_up_still_sees_late_kernels() {
    let machine = with_fault("slow");
    let steps = "init ns=10000000 [=80 kernel=fma sleep=10 ] [=400 kernel=copy sleep=10 ]";
    assert_eq!(warnings(&machine.collect("--counters", steps, 0)), json!([]));
    assert_near(&row(&machine.sandbox.json("kernels")["kernels"], "name", "copy")["dram_pct"], 90.0);
}

#[test]
fn sampling_wakes_again_after_a_rest() {
    let machine = machine();
    machine.collect(
        "--counters",
        "init ns=1000000 kernel=fma sleep=500 ns=10000000 [=50 kernel=copy sleep=10 ]",
        0,
    );
    assert_near(&row(&machine.sandbox.json("kernels")["kernels"], "name", "copy")["dram_pct"], 90.0);
}

#[test]
fn samples_a_little_off_the_timeline_are_moved_onto_it() {
    let machine = with_fault("skew");
    let steps = "init ns=1000000 [=20 kernel=copy kernel=gemm kernel=fma sleep=5 ] sleep=20";
    assert_eq!(warnings(&machine.collect("--counters", steps, 0)), json!([]));
    let kernels = &machine.sandbox.json("kernels")["kernels"];
    let copy_pct = row(kernels, "name", "copy")["dram_pct"].as_f64().unwrap();
    assert!((copy_pct - 90.0).abs() < 2.0, "{copy_pct}");
}

#[test]
fn a_program_that_is_killed_keeps_its_samples() {
    let machine = machine();
    let summary = machine.collect("--counters", &format!("{STEPS} sleep=600 raise=9"), 137);
    assert!(!warnings(&summary).as_array().unwrap().contains(&json!("no_counters")));
    assert_kernels_have_their_loads(&machine);
}

#[test]
fn a_refusal_costs_only_the_counters_and_check_foretells_it() {
    let old = machine().with("DBG_GPU_CUPTI", BUILT.join("old"));
    let cases = [
        (
            with_fault("closed"),
            "counters_closed",
            "administrators only",
            "NVreg_RestrictProfilingToAdminUsers=0",
        ),
        (with_fault("busy"), "counters_busy", "another program uses the counters", "dcgmi profile --pause"),
        (with_fault("mig"), "counters_unsupported", "MIG", "Use a whole card"),
        (with_fault("turing"), "counters_unsupported", "older than Ampere", "--with ncu"),
        (with_fault("virtual"), "counters_unsupported", "a virtual GPU", "allow profiling"),
        (with_fault("unknown-chip"), "counters_unsupported", "GH100 are not known", "--with ncu"),
        (with_fault("crash"), "cupti_broken", "ended without a report", "DBG_GPU_CUPTI"),
        (old, "cupti_too_old", "older than 12.6", "DBG_GPU_CUPTI"),
    ];
    for (machine, code, reason, remedy) in cases {
        let summary = machine.collect("--counters", STEPS, 0);
        assert_eq!((&summary["launches"], &summary["sampled"]), (&json!(80), &Value::Null));
        assert_eq!(warnings(&summary), json!(["no_counters"]), "{code}");
        assert_says(&summary["warnings"][0]["message"], reason);
        assert_says(&summary["warnings"][0]["message"], remedy);
        machine.sandbox.ok("diff latest latest");

        let parts = &machine.run("check --json").exits(0).json()["components"];
        let issue = &row(parts, "name", "sampling")["issue"];
        assert_eq!(issue["code"], code);
        assert_says(&issue["message"], reason);
    }
    let parts = &machine().run("check --json").json()["components"];
    assert_eq!(row(parts, "name", "sampling")["issue"], Value::Null);
}

#[test]
fn samples_that_cannot_be_trusted_are_left_out() {
    let cases = [
        ("other-clock", "no_counters", "off the host's"),
        ("overflow", "lost_samples", "No sample"),
        ("blind", "lost_samples", "show no work"),
    ];
    for (fault, code, reason) in cases {
        let machine = with_fault(fault);
        let summary = machine.collect("--counters", STEPS, 0);
        assert_eq!((&summary["sampled"], warnings(&summary)), (&Value::Null, json!([code])), "{fault}");
        assert_says(&summary["warnings"][0]["message"], reason);
        assert_eq!(machine.sandbox.json("kernels")["kernels"][0]["bound"], Value::Null);
    }
}

#[test]
fn a_failure_on_the_way_keeps_what_was_sampled() {
    let machine = with_fault("breaks");
    let summary = machine.collect("--counters", STEPS, 0);
    assert_eq!(warnings(&summary), json!(["lost_samples"]));
    assert_says(&summary["warnings"][0]["message"], "ended early");
    assert_kernels_have_their_loads(&machine);
}
