//! Clocks and neighbours, against tests/stand_in/nvml.c.

use super::*;
use crate::stand_in::BUILT;

fn watched() -> Machine {
    machine().with("DBG_GPU_NVML", BUILT.join("nvml"))
}

/// 20 steps of five kernels, which last a second or more.
fn steps(kernel_ms: u32) -> String {
    let kernels = "kernel=a kernel=b kernel=c kernel=d kernel=e";
    format!("init ns={kernel_ms}000000 [=20 push=step {kernels} pop ] sleep=1000")
}

fn record_steps(machine: &Machine, name: &str, steps: &str, variables: &[(&str, &str)]) -> Value {
    machine.sandbox.write("ledger", "");
    let mut command = machine.command(&format!("collect --save {name} --json -- program {steps}"));
    crate::common::Run::from(command.envs(variables.iter().copied()).output().unwrap()).exits(0).json()
}

fn record(machine: &Machine, name: &str, kernel_ms: u32, variables: &[(&str, &str)]) -> Value {
    record_steps(machine, name, &steps(kernel_ms), variables)
}

fn is_throttled(machine: &Machine) -> bool {
    column(&machine.sandbox.json("suggest")["findings"], "code")
        .as_array()
        .unwrap()
        .contains(&json!("throttled"))
}

#[test]
fn every_recording_notes_the_card_s_state_and_a_held_clock_is_a_finding() {
    let machine = watched();
    let summary = record(&machine, "free", 10, &[]);
    let clocks = &summary["conditions"]["clocks"];
    let state = ["sm_mhz", "power_w", "temperature_c", "throttled_pct"].map(|field| clocks[field].as_f64());
    assert_eq!(state, [2000.0, 650.0, 70.0, 0.0].map(Some));
    assert_eq!((&summary["conditions"]["neighbours"]["count"], warnings(&summary)), (&json!(0), json!([])));
    assert!(!is_throttled(&machine));
    machine.sandbox.ok("stats").says("SM clock 2000 MHz, 650 W of 700 W, up to 70 °C");

    record(&machine, "capped", 10, &[("STAND_IN_MHZ", "1500")]);
    let findings = &machine.sandbox.json("suggest")["findings"];
    let finding = row(findings, "code", "throttled");
    assert_eq!(finding["message"], "the card holds its SM clock at 1500 of 2000 MHz (power cap)");
    machine.sandbox.ok("stats").says("the card holds its SM clock");
    let rows =
        &machine.sandbox.json("sql 'SELECT DISTINCT device, sm_mhz, throttle_reasons FROM readings'")["rows"];
    assert_eq!(rows, &json!([{"device": 0, "sm_mhz": 1500, "throttle_reasons": 4}]));

    record(&machine, "at-its-own-pace", 10, &[("STAND_IN_MHZ", "1500"), ("STAND_IN_FULL_POWER", "1")]);
    assert!(!is_throttled(&machine));
    machine.sandbox.ok("stats").says("power cap");
}

#[test]
fn diff_tells_the_clock_from_the_code_by_the_readings_and_infers_only_without_them() {
    let machine = watched();
    record(&machine, "base", 10, &[]);
    record(&machine, "capped", 12, &[("STAND_IN_MHZ", "1650")]);
    record(&machine, "worse", 12, &[]);
    record(&machine, "both", 20, &[("STAND_IN_MHZ", "1650")]);
    record(&machine, "unread", 12, &[("STAND_IN_FAULT", "nvml-fails")]);
    let diff = |words: &str| machine.sandbox.run(&format!("diff {words} --json"));
    diff("base capped").exits(3).says("other_clocks").says("2000 MHz before and 1650 MHz after");
    diff("capped base").exits(3);
    diff("base worse").exits(1);
    diff("base both").exits(1).says("other_clocks");
    diff("base unread").exits(3).says("other_clocks");

    machine.sandbox.ok("save summary --summary -s base");
    diff("summary worse").exits(1);
}

#[test]
fn a_neighbour_is_reported_and_makes_diff_inconclusive() {
    let machine = watched();
    record(&machine, "base", 10, &[]);
    let summary = record(&machine, "shared", 15, &[("STAND_IN_NEIGHBOUR", "40")]);
    assert_eq!(warnings(&summary), json!(["shared_gpu"]));
    assert_says(&summary["warnings"][0]["message"], "1 other process (up to 40% busy)");
    let diff = machine.sandbox.run("diff base shared --json").exits(3).says("shared_gpu").json();
    assert_eq!(diff["verdict"], "inconclusive");

    let summary = record(&machine, "idle", 15, &[("STAND_IN_NEIGHBOUR", "0")]);
    assert_says(&summary["warnings"][0]["message"], "(idle)");
    machine.sandbox.run("diff base idle").exits(1);
}

#[test]
fn a_neighbour_whose_load_is_unknown_is_blamed_only_for_a_change() {
    let machine = watched().with("STAND_IN_FAULT", "no-loads");
    record(&machine, "base", 10, &[]);
    record(&machine, "same", 10, &[("STAND_IN_NEIGHBOUR", "40")]);
    record(&machine, "slower", 15, &[("STAND_IN_NEIGHBOUR", "40")]);
    machine.sandbox.ok("diff base same");
    machine.sandbox.run("diff base slower").exits(3).says("shared its GPU");
}

#[test]
fn in_a_container_the_program_is_not_its_own_neighbour() {
    let machine = watched().with("STAND_IN_FAULT", "container");
    assert_eq!(warnings(&record(&machine, "alone", 10, &[])), json!([]));
    let summary = record(&machine, "shared", 10, &[("STAND_IN_NEIGHBOUR", "40")]);
    assert_eq!(summary["conditions"]["neighbours"], json!({"count": 1, "busy_pct": 40}));
}

#[test]
fn a_busy_neighbour_spoils_the_samples() {
    let machine = watched().with("STAND_IN_NEIGHBOUR", "40");
    let summary = machine.collect("--counters", "init ns=50000000 kernel=copy sleep=60", 0);
    assert_eq!(
        (&summary["sampled"], warnings(&summary)),
        (&Value::Null, json!(["shared_gpu", "lost_samples"]))
    );
}

#[test]
fn an_nvml_that_fails_crashes_or_hangs_costs_only_the_readings() {
    let cases = [
        ("nvml-fails", json!([])),
        ("nvml-crashes", json!(["no_readings"])),
        ("nvml-hangs", json!(["no_readings"])),
    ];
    for (fault, expected) in cases {
        let machine = watched().with("STAND_IN_FAULT", fault);
        let summary = machine.collect("", "init kernel=a exit=0", 0);
        assert_eq!((&summary["launches"], &summary["conditions"]), (&json!(1), &Value::Null));
        assert_eq!(warnings(&summary), expected);
        machine.sandbox.ok("diff latest latest");
    }
}

#[test]
fn check_says_what_is_wrong_with_nvml() {
    let code = |machine: Machine| {
        row(&machine.run("check --json").exits(0).json()["components"], "name", "nvml")["issue"]["code"]
            .clone()
    };
    assert_eq!(code(watched()), Value::Null);
    assert_eq!(code(machine()), "nvml_missing");
    assert_eq!(code(watched().with("STAND_IN_FAULT", "nvml-fails")), "nvml_broken");
}

#[test]
fn a_new_stall_is_a_regression_whatever_the_clock_did_to_the_kernels() {
    let machine = watched();
    let sides = [("base", 10_000_000, "", "1890"), ("stalls", 9_550_000, "sleep=100", "1980")];
    for (name, ns, stall, mhz) in sides {
        let steps = format!(
            "init ns={ns} [=20 push=step kernel=a {stall} kernel=b kernel=c kernel=d pop ] sleep=1000"
        );
        record_steps(&machine, name, &steps, &[("STAND_IN_MHZ", mhz)]);
    }
    let diff = machine.sandbox.run("diff base stalls --json").exits(1).json();
    assert_eq!(diff["causes"][0]["kind"], "idle");
    row(&diff["warnings"], "code", "other_clocks");
}
