//! Kinds of step, how often they come, and steps whose size follows the data.

use super::*;

/// A server's requests: a prefill and then `decodes` steps, with their time per kernel.
fn serving(requests: usize, decodes: usize, prefill_us: f64, decode_us: f64) -> Trace {
    let mut script = Script::new();
    for _ in 0..requests {
        script.step("step[EXTEND bs=1 toks=2048]", |script| _ = script.launch("gemm_wide", prefill_us));
        for _ in 0..decodes {
            script.step("step[DECODE bs=8]", |script| _ = script.launch("gemm_narrow", decode_us));
        }
    }
    script.trace
}

#[test]
fn each_kind_is_compared_with_its_own_whatever_the_traffic() {
    let base = serving(3, 8, 9000.0, 800.0);
    diff_of(&base, &serving(6, 2, 9000.0, 800.0), "", "unchanged");
    let slower = serving(6, 2, 9000.0, 900.0);
    let diff = diff_of(&base, &slower, "", "regressed");
    assert_eq!(diff["step_kind"], "decode");
    assert_eq!(first_cause(&diff), ("kernel", "gemm_narrow", 100_000));
    assert_eq!(column(&diff["kinds"], "name"), json!(["prefill", "decode"]));
    assert_eq!(column(&diff["kinds"], "verdict"), json!(["unchanged", "regressed"]));
    assert!(diff["message"].as_str().unwrap().starts_with("REGRESSED: GPU work per decode step rose 12%"));
    diff_of(&base, &slower, "--kind prefill", "unchanged");
}

#[test]
fn a_gain_in_one_kind_can_outweigh_a_loss_unless_gate_toml_names_that_kind() {
    let sandbox = Sandbox::new();
    sandbox.write("base.json", serving(3, 8, 9000.0, 800.0).json());
    sandbox.write("new.json", serving(3, 8, 6000.0, 880.0).json());
    sandbox.ok("save main -s base.json --summary");
    row(&diff_in(&sandbox, "main new.json", "improved")["warnings"], "code", "outweighed");
    diff_in(&sandbox, "main new.json --kind decode", "regressed");
    let cases = [
        ("name = 'decode'\nthreshold = '5%'", "regressed"),
        ("name = 'decode'\nthreshold = 15", "improved"),
        ("name = 'prefill'\nignore = true", "regressed"),
        ("name = 'decode'\nbudget = '870 \u{3bc}s'", "regressed"),
        ("name = 'decode'\nbudget = { gpu_time = '890 \u{b5}s', syncs = 1, step_time = '1 ms' }", "improved"),
        ("name = 'decode'\nbudget = { launches = 0 }", "regressed"),
        ("name = 'eval'\nbudget = '1 s'", "regressed"),
    ];
    for (rule, verdict) in cases {
        println!("{rule}");
        sandbox.write("store/gate.toml", format!("[[kind]]\n{rule}"));
        diff_in(&sandbox, "main new.json", verdict);
    }
}

/// Training steps, with `batches` evaluation batches after every `period` of them.
fn training(steps: usize, period: usize, batches: usize) -> Trace {
    let mut script = Script::new();
    for step in 1..=steps {
        script.step("step", |script| {
            script.launch("gemm_forward", 300.0).launch("softmax_backward", 100.0).launch("gemm_grad", 600.0);
        });
        for _ in (0..batches).filter(|_| step % period == 0) {
            script.launch("gemm_forward", 300.0).sync();
        }
    }
    script.trace
}

#[test]
fn evaluations_count_by_how_often_they_come_where_the_runs_can_show_it() {
    let base = training(45, 20, 3);
    diff_of(&base, &training(25, 20, 3), "", "unchanged");
    row(&diff_of(&base, &training(15, 20, 3), "", "unchanged")["warnings"], "code", "rare_work");
    let diff = diff_of(&base, &training(25, 10, 3), "", "regressed");
    assert_eq!(first_cause(&diff), ("frequency", "eval steps", 45_000));
    diff_of(&training(25, 10, 3), &base, "", "improved");
    diff_of(&base, &training(45, 20, 6), "", "regressed");
}

/// A step for each of `tokens`. The library picks one of two products by the size.
fn sized(tokens: &[u32], attention: f64) -> Trace {
    Script::steps(tokens.len(), |script, step| {
        let size = f64::from(tokens[step]);
        script
            .blocks(tokens[step])
            .launch("layer_norm", 10.0 + 0.2 * size)
            .launch("flash_fwd_kernel", 0.3 * size * attention);
        script.blocks(132).launch(if tokens[step].is_multiple_of(3) { "gemm_128" } else { "gemm_256" }, size);
    })
}

const SHORT: [u32; 9] = [700, 510, 902, 640, 555, 810, 603, 722, 680];
const LONG: [u32; 8] = [850, 990, 760, 930, 1000, 651, 880, 975];

#[test]
fn longer_inputs_are_no_regression_and_hide_none() {
    let diff = diff_of(&sized(&SHORT, 1.0), &sized(&LONG, 1.0), "", "unchanged");
    assert_eq!(diff["gpu"]["delta_ns"], 0);
    assert_eq!(diff["kinds"][0]["at_equal_size"], true);
    assert_eq!(column(&diff["kernels"], "kernels"), json!([1, 1, 2]));
    let diff = diff_of(&sized(&LONG, 1.0), &sized(&SHORT, 1.2), "", "regressed");
    assert_eq!(first_cause(&diff).1, "flash_fwd_kernel");
}

#[test]
fn steps_of_the_same_sizes_are_paired_however_time_grows_with_size() {
    let run = |batches: &[u32], factor: f64| {
        Script::steps(batches.len(), |script, step| {
            script
                .blocks(batches[step])
                .launch("gemm", f64::from(batches[step].pow(2)) * factor + 100.0 * factor);
        })
    };
    let base = run(&[8, 8, 1, 32, 8, 1, 32, 1, 1], 1.0);
    diff_of(&base, &run(&[8, 32, 32, 8, 32, 1, 32, 8], 1.0), "", "unchanged");
    diff_of(&base, &run(&[8, 1, 1, 1, 8, 1, 1, 8], 1.05), "", "regressed");
}

#[test]
fn shapes_tell_the_size_where_grids_do_not() {
    let run = |rows: &[u32]| {
        Script::steps(rows.len(), |script, step| {
            let shapes = json!({"Input Dims": [[rows[step], 64], [64, 64]]});
            script.within_as("cpu_op", "aten::mm", shapes, |script| {
                _ = script.launch("gemm", f64::from(rows[step]))
            });
        })
    };
    assert_eq!(diff_of(&run(&SHORT), &run(&LONG), "", "unchanged")["gpu"]["delta_ns"], 0);
}

#[test]
fn the_size_of_a_warm_up_step_is_no_time_outside_the_steps() {
    let base = sized(&[4000, 500, 4000, 1000, 500, 4000, 4000], 1.0);
    let mut new = sized(&[500, 500, 4000, 1000, 4000, 4000, 4000], 1.0);
    let has_warning = |new: &Trace| {
        let codes = column(&diff_of(&base, new, "--skip 1", "unchanged")["warnings"], "code");
        codes.as_array().unwrap().contains(&json!("outside_steps"))
    };
    assert!(!has_warning(&new));
    assert!(has_warning(new.kernel("autotune", -30_000.0, -29_990.0, 14_000.0)));
}

#[test]
fn sizes_that_are_far_apart_are_not_compared() {
    let diff = diff_of(&sized(&SHORT, 1.0), &sized(&SHORT.map(|tokens| 4 * tokens), 1.0), "", "inconclusive");
    assert_eq!(diff["reasons"][0]["code"], "other_sizes");
}

#[test]
fn noise_that_could_hide_a_change_is_told_with_the_steps_that_would_settle_it() {
    let noisy = |steps| {
        Script::steps(steps, |script, step| _ = script.launch("gemm", [1000.0, 1025.0, 975.0][step % 3]))
    };
    let diff = diff_of(&noisy(9), &noisy(9), "", "unchanged");
    let [low, high] = [0, 1].map(|end| diff["gpu"]["interval_ns"][end].as_i64().unwrap());
    assert!(low < -20_000 && high > 20_000, "{low} {high}");
    let message = row(&diff["warnings"], "code", "too_noisy")["message"].as_str().unwrap();
    let steps: usize = message.split("About ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert_eq!(diff_of(&noisy(steps), &noisy(steps), "", "unchanged")["warnings"], json!([]));
}

#[test]
fn a_kernel_that_starts_early_and_waits_is_no_more_work() {
    let run = |early_us: f64| {
        Script::steps(8, |script, _| {
            _ = script.launch("gemv", 400.0).overlap(early_us).launch("rmsnorm", 100.0 + early_us)
        })
    };
    assert_eq!(diff_of(&run(0.0), &run(80.0), "", "unchanged")["gpu"]["delta_ns"], 0);
}

#[test]
fn waiting_in_a_collective_hides_no_kernel_and_takes_no_blame() {
    let run = |softmax_us: f64, wait_us: f64| {
        Script::steps(10, |script, step| {
            script.launch("gemm", 5000.0).launch("softmax", softmax_us);
            script.launch("ncclDevKernel_AllReduce", wait_us + 900.0 * (step % 4) as f64);
        })
    };
    diff_of(&run(200.0, 45_000.0), &run(200.0, 50_000.0), "", "unchanged");
    let diff = diff_of(&run(200.0, 45_000.0), &run(280.0, 43_000.0), "", "regressed");
    assert_eq!(diff["message"], "REGRESSED: the time of softmax per step rose 40%, from 200 us to 280 us.");
}

#[test]
fn the_tensors_peak_may_grow_with_the_largest_step() {
    let with_peak = |tokens: &[u32], mib: i64| sized(tokens, 1.0).memory(0.0, 1, mib << 20).clone();
    diff_of(&with_peak(&SHORT, 900), &with_peak(&LONG, 990), "", "unchanged");
    assert_eq!(
        first_cause(&diff_of(&with_peak(&LONG, 900), &with_peak(&SHORT, 990), "", "regressed")).0,
        "memory"
    );
}
