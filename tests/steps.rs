//! How steps are found: from regions, or from the period of the launches.

use crate::common::{Sandbox, Trace, column, row};
use serde_json::{Value, json};

/// `count` rounds of 100 us. The first is slow and has a kernel of its own.
fn rounds(count: u32, mut round: impl FnMut(&mut Trace, f64, u32)) -> Trace {
    let mut trace = Trace::new();
    trace.kernel("set_up", 0.0, 1.0, 30.0);
    for number in 0..count {
        let start = 100.0 + 100.0 * f64::from(number);
        round(&mut trace, start, number);
        trace.kernel("a", start + 2.0, start + 5.0, if number == 0 { 40.0 } else { 10.0 });
        trace.kernel("b", start + 52.0, start + 55.0, 20.0).kernel("b", start + 54.0, start + 75.0, 20.0);
    }
    trace
}

fn steps(trace: &Trace, flags: &str) -> Value {
    Sandbox::with(trace).json(&format!("stats {flags}"))["steps"].clone()
}

#[test]
fn steps_are_the_outermost_region_that_repeats_without_its_warm_up() {
    let mut trace = rounds(10, |trace, start, number| {
        trace.region(&format!("ProfilerStep#{number}"), start, 90.0).region("inner", start + 50.0, 10.0);
    });
    trace.region("main", 0.0, 2000.0);
    assert_eq!(
        steps(&trace, ""),
        json!({"kind": "ProfilerStep", "region": "ProfilerStep", "count": 10, "steady": 9, "gpu_ns": 50_000, "wall_ns": 90_000, "between_ns": 10_000})
    );
    assert_eq!(
        steps(&trace, "--step inner --skip 4"),
        json!({"kind": "inner", "region": "inner", "count": 10, "steady": 6, "gpu_ns": 40_000, "wall_ns": 10_000, "between_ns": 90_000})
    );
    let sandbox = Sandbox::with(&trace);
    assert_eq!(row(&sandbox.json("kernels --steady")["kernels"], "name", "a")["total_ns"], 90_000);
    assert_eq!(
        [sandbox.error("stats --step absent"), sandbox.error("stats --skip 10")],
        ["unknown_name", "no_steps"]
    );
}

#[test]
fn regions_that_take_turns_make_one_step() {
    let trace = rounds(10, |trace, start, _| {
        trace.region("forward", start, 40.0).region("backward", start + 50.0, 40.0);
    });
    assert_eq!(
        steps(&trace, ""),
        json!({"kind": "forward", "region": "forward", "count": 10, "steady": 9, "gpu_ns": 50_000, "wall_ns": 90_000, "between_ns": 10_000})
    );
    assert_eq!(
        column(&Sandbox::with(&trace).json("stats")["phases"], "name"),
        json!(["forward", "backward"])
    );
}

#[test]
fn without_annotations_the_period_of_the_launches_gives_the_steps() {
    assert_eq!(
        steps(&rounds(10, |_, _, _| {}), ""),
        json!({"kind": "step", "region": null, "count": 10, "steady": 9, "gpu_ns": 50_000, "wall_ns": 100_000, "between_ns": 0})
    );
}

#[test]
fn what_repeats_but_holds_little_of_the_time_is_no_step() {
    let mut trace = rounds(10, |trace, start, _| {
        trace.region("step", start, 90.0);
    });
    assert_eq!(steps(trace.kernel("huge", 2000.0, 2001.0, 5000.0), ""), Value::Null);
}

#[test]
fn loading_weights_is_no_loop_of_steps_and_does_not_hide_the_one_that_follows() {
    for is_annotated in [false, true] {
        let mut trace = rounds(10, |trace, start, _| {
            if is_annotated {
                trace.region("step", start, 90.0);
            }
        });
        for start in (1..=30).map(|tensor| -1000.0 * f64::from(tensor)) {
            trace.copy("HtoD (Pageable -> Device)", 1 << 22, start, start + 1.0, 900.0);
            trace.kernel("cast", start + 901.0, start + 902.0, 2.0);
        }
        let steps = steps(&trace, "");
        assert_eq!([&steps["count"], &steps["gpu_ns"]], [10, 50_000]);
    }
}

#[test]
fn kernels_that_a_compiler_tries_out_do_not_hide_the_steps() {
    let mut trace = rounds(10, |trace, start, _| {
        trace.region("jit_step", start, 90.0);
    });
    trace.region("XlaCompile:#module=jit_step#", -30_000.0, 30_000.0);
    for start in (1..=20).map(|trial| -1000.0 * f64::from(trial)) {
        trace.region("gemm_fusion_dot.4", start, 10.0).kernel("candidate", start + 1.0, start + 2.0, 900.0);
    }
    let steps = steps(&trace, "");
    assert_eq!(steps["region"], "jit_step");
    assert_eq!(steps["count"], 10);
}

/// The work of each phase, back to back: a kernel's name or "copy", how often, and how long each takes.
fn phases(list: &[(&str, u32, f64)]) -> Trace {
    let mut trace = Trace::new();
    let mut start = 0.0;
    for &(name, count, duration) in list {
        for _ in 0..count {
            match name {
                "copy" => trace.copy("HtoD (Pageable -> Device)", 1 << 22, start, start + 1.0, duration),
                _ => trace.kernel(name, start, start + 1.0, duration),
            };
            start += duration + 1.0;
        }
    }
    trace
}

#[test]
fn one_call_that_is_repeated_is_a_step_only_if_it_is_most_of_the_program() {
    let copies = phases(&[("copy", 8, 5000.0), ("a", 1, 900.0), ("b", 1, 900.0), ("copy", 1, 5000.0)]);
    let kernels = phases(&[("long", 20, 500.0), ("a", 30, 2.0), ("b", 30, 2.0)]);
    assert_eq!([steps(&copies, ""), steps(&kernels, "")], [Value::Null, Value::Null]);
    assert_eq!(steps(&phases(&[("a", 30, 2.0), ("long", 20, 500.0), ("copy", 60, 9.0)]), "")["count"], 20);
}

#[test]
fn one_pause_does_not_make_steps_of_a_quick_run_of_launches() {
    let launches = |apart_us: f64, duration_us: f64| {
        let mut trace = Trace::new();
        for number in 0..40 {
            let pause_us = if number < 20 { 0.0 } else { 5000.0 };
            let call = pause_us + apart_us * f64::from(number);
            let start = pause_us + apart_us.max(duration_us) * f64::from(number) + 1.0;
            trace.kernel("layer", call, start, duration_us);
        }
        steps(&trace, "")
    };
    assert_eq!(launches(4.0, 1.0), Value::Null);
    assert_eq!(launches(30.0, 1.0)["count"], 40);
    assert_eq!(launches(4.0, 30.0)["count"], 40);
}

#[test]
fn a_few_turns_are_not_cut_at_a_kernel_that_comes_twice_in_each() {
    let turn = [("gemm", 1, 100.0), ("a", 3, 100.0), ("b", 2, 100.0), ("gemm", 1, 100.0), ("c", 2, 50.0)];
    let count = |turns| steps(&phases(&turn.repeat(turns)), "")["count"].clone();
    assert_eq!([2, 3, 4, 6].map(count), [Value::Null, Value::Null, json!(4), json!(6)]);
}

#[test]
fn a_kernel_that_also_runs_between_two_loops_does_not_split_a_step() {
    let step = [("a", 1, 100.0), ("b", 1, 100.0), ("c", 1, 100.0)];
    let program = [step.repeat(40), vec![("a", 3, 1.0)], step.repeat(40)].concat();
    assert_eq!(steps(&phases(&program), "")["count"], 80);
}

#[test]
fn of_two_equal_loops_neither_stands_for_the_program() {
    let program =
        [[("a", 1, 100.0), ("b", 1, 102.0)].repeat(20), [("c", 1, 100.0), ("d", 1, 100.0)].repeat(20)];
    assert_eq!(steps(&phases(&program.concat()), ""), Value::Null);
}

#[test]
fn checkpoints_that_take_longer_than_the_steps_do_not_hide_them() {
    let epoch = [[("a", 1, 100.0), ("b", 1, 100.0)].repeat(30), vec![("copy", 20, 2000.0)]].concat();
    let trace = phases(&epoch.repeat(3));
    assert_eq!(steps(&trace, "")["count"], 90);
    let once = Sandbox::with(&phases(&epoch));
    once.ok("stats")
        .says("30 steps found")
        .says("The steady steps leave out 40.0 ms of GPU work, 87% of all");
}

#[test]
fn requests_that_threads_serve_at_once_are_no_steps() {
    let mut trace = Trace::new();
    for request in 0..40_u32 {
        let start = 30.0 * f64::from(request);
        trace.thread = 200 + u64::from(request % 4);
        trace.region("request", start, 110.0).kernel(
            &format!("k{}", request % 2),
            start + 1.0,
            start + 2.0,
            20.0,
        );
    }
    assert_eq!(steps(&trace, "")["region"], Value::Null);
}

#[test]
fn work_that_was_queued_before_the_trace_began_is_in_no_step() {
    // The host is six steps ahead of the GPU.
    let mut trace = Trace::new();
    for number in 0..20_u32 {
        let start = 100.0 * f64::from(number);
        for (name, offset) in [("a", 0.0), ("b", 30.0), ("c", 60.0)] {
            trace.kernel(name, start + offset - 600.0, start + offset + 5.0, 29.0);
            if number < 6 {
                trace.without_call();
            }
        }
    }
    let sandbox = Sandbox::with(&trace);
    assert_eq!(column(&sandbox.json("steps")["steps"], "launches"), json!(vec![3; 14]));
    let counts = sandbox.json("sql 'SELECT count(*) AS total, count(step) AS in_steps FROM launches'");
    assert_eq!(counts["rows"], json!([{"total": 60, "in_steps": 42}]));
}

#[test]
fn a_host_that_catches_up_with_its_gpu_makes_no_slow_step() {
    let mut trace = Trace::new();
    let mut gpu_free = 5.0;
    for number in 0..10_u32 {
        let start = 100.0 * f64::from(number);
        let kernel_us = if number == 6 { 1020.0 } else { 1000.0 };
        let host_us = if number == 9 { 9130.0 } else { 100.0 };
        trace.region("step", start, host_us).kernel("gemm", start + 1.0, gpu_free, kernel_us);
        gpu_free += kernel_us;
    }
    trace.call("cudaDeviceSynchronize", 905.0, 9121.0);
    Sandbox::with(&trace)
        .ok("steps")
        .says("The slowest, step 7, takes 1.02 ms")
        .says("Lengths are the host's");
}

#[test]
fn where_some_steps_stall_the_verdict_is_the_mean_step_s() {
    let mut trace = Trace::new();
    let mut start = 0.0;
    for number in 0..20 {
        let stall_us = if number % 4 == 3 { 9000.0 } else { 0.0 };
        trace.region("step", start, stall_us + 1010.0);
        trace.kernel("gemm", start + stall_us + 1.0, start + stall_us + 5.0, 1000.0);
        start += stall_us + 1010.0;
    }
    Sandbox::with(&trace)
        .ok("stats")
        .says("A step takes 1.01 ms")
        .says("of it, and otherwise waits for the host");
}
