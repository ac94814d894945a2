//! The line, the module and the rank of a change.

use super::*;

/// A model's two modules, whose functions begin at `first_line`. `more` runs in a third function.
fn model(
    first_line: u32,
    [mlp_us, head_us]: [f64; 2],
    head_kernel: &str,
    more: impl Fn(&mut Script),
) -> Trace {
    Script::steps(8, |script, _| {
        let parts = [("mlp", "Mlp_0", "gemm_a", mlp_us), ("head", "Head_0", head_kernel, head_us)];
        for (at, (function, module, kernel, us)) in (0..).zip(parts) {
            script.within(
                "python_function",
                &format!("model.py({}): {function}", first_line + 10 * at),
                |script| {
                    script.within("python_function", &format!("nn.Module: {module}"), |script| {
                        script.within("cpu_op", "aten::mm", |script| _ = script.launch(kernel, us));
                    });
                },
            );
        }
        script.within("python_function", &format!("model.py({}): log", first_line + 30), &more);
        script.launch("norm", 100.0);
    })
}

fn usual_model() -> Trace {
    model(5, [600.0, 300.0], "gemm_a", |_| {})
}

#[test]
fn a_change_names_its_module_and_its_line_where_the_line_now_stands() {
    let diff = diff_of(&usual_model(), &model(12, [600.0, 360.0], "gemm_a", |_| {}), "", "regressed");
    assert_eq!(
        diff["message"],
        "REGRESSED: GPU work per step rose 6.0%, from 1.00 ms to 1.06 ms. The largest change is gemm_a (+60.0 us) in Head at model.py:22."
    );
    assert_eq!(column(&diff["lines"], "name"), json!(["model.py(22): head", "model.py(12): mlp"]));
    assert_eq!(column(&diff["lines"], "delta_ns"), json!([60_000, 0]));
    assert_eq!(diff["causes"][0]["module"], "Head");
    assert_eq!(diff["modules"][0]["name"], "Head");
}

#[test]
fn a_change_in_several_modules_is_not_laid_on_one() {
    let diff = diff_of(&usual_model(), &model(5, [660.0, 340.0], "gemm_a", |_| {}), "", "regressed");
    assert!(
        diff["message"].as_str().unwrap().contains("(+100 us) in Mlp and other modules"),
        "{}",
        diff["message"]
    );
}

#[test]
fn a_step_time_that_moved_outside_a_filter_is_not_laid_on_the_host() {
    let diff =
        diff_of(&usual_model(), &model(5, [600.0, 900.0], "gemm_a", |_| {}), "--region Mlp", "unchanged");
    let warning = row(&diff["warnings"], "code", "step_not_judged");
    assert!(warning["message"].as_str().unwrap().ends_with("work that the filters leave out."));
}

#[test]
fn a_change_that_a_rule_ignores_is_said_to_be_under_it() {
    let sandbox = Sandbox::new();
    sandbox.write("base.json", usual_model().json());
    sandbox.write("new.json", model(5, [600.0, 900.0], "gemm_a", |_| {}).json());
    sandbox.write("store/gate.toml", "[[module]]\nname = 'Head'\nignore = true");
    let diff = diff_in(&sandbox, "base.json new.json", "unchanged");
    assert!(diff["message"].as_str().unwrap().ends_with("(+60.0%), with +600 us under rules of gate.toml."));
    assert_eq!(diff["warnings"], json!([]));
}

#[test]
fn another_kernel_for_the_same_call_is_one_row_and_no_change() {
    let diff = diff_of(&usual_model(), &model(5, [600.0, 300.0], "gemm_b", |_| {}), "", "unchanged");
    assert_eq!(column(&diff["kernels"], "kernels"), json!([1, 2]));
}

#[test]
fn a_new_sync_and_a_new_copy_name_their_line() {
    let syncing = model(5, [600.0, 300.0], "gemm_a", |script| _ = script.sync().pause(40.0));
    let cause = &diff_of(&usual_model(), &syncing, "", "regressed")["causes"][0];
    assert_eq!(cause["kind"], "sync");
    assert_eq!(cause["source_line"], "model.py(35): log");
    let copying = model(5, [600.0, 300.0], "gemm_a", |script| _ = script.download(1 << 20, 90.0));
    let cause = &diff_of(&usual_model(), &copying, "", "regressed")["causes"][0];
    assert_eq!(cause["kind"], "transfer");
    assert_eq!(cause["source_line"], "model.py(35): log");
}

#[test]
fn gate_toml_can_name_a_module() {
    let sandbox = Sandbox::new();
    sandbox.write("base.json", usual_model().json());
    sandbox.write("new.json", model(5, [600.0, 360.0], "gemm_a", |_| {}).json());
    let cases = [
        ("name = 'head'\nignore = true", "unchanged"),
        ("name = 'head'\nthreshold = 25", "unchanged"),
        ("name = 'head'\nthreshold = 15", "regressed"),
        ("name = 'head'\nthreshold = 25\nbudget = '350 us'", "regressed"),
    ];
    for (rule, verdict) in cases {
        sandbox.write("store/gate.toml", format!("[[module]]\n{rule}"));
        diff_in(&sandbox, "base.json new.json", verdict);
    }
}

#[test]
fn the_one_rank_that_changed_is_named() {
    let sandbox = Sandbox::new();
    for (side, slow_us) in [("base", 500.0), ("new", 700.0)] {
        for rank in 0..3 {
            let program = changed(|program| program.kernels[0].us = if rank == 2 { slow_us } else { 500.0 });
            sandbox.write(&format!("{side}/rank{rank}.json"), program.trace().json());
        }
    }
    let diff = diff_in(&sandbox, "base new", "regressed");
    assert!(diff["message"].as_str().unwrap().ends_with("in forward on rank 2."), "{}", diff["message"]);
}
