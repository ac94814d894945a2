//! `gate.toml`, summary baselines, and the outputs for CI.

use super::*;

#[test]
fn gate_toml_sets_thresholds_ignores_and_budgets() {
    // gemm_64 is 3% slower, which counts, and tiny 50%, which does not.
    let sandbox = sides(
        &usual(),
        &changed(|program| {
            program.kernels[0].us = 515.0;
            program.kernels[5].us = 6.0;
        }),
    );
    let cases = [
        ("threshold = 5", "unchanged"),
        ("min_share = 2", "unchanged"),
        ("ignore = ['GEMM']", "unchanged"),
        ("[[kernel]]\nname = 'gemm'\nthreshold = 4", "unchanged"),
        ("[[region]]\nname = 'forward'\nignore = true", "unchanged"),
        ("[[region]]\nname = 'forward'\nthreshold = 2.5", "regressed"),
        ("threshold = 5\n[[kernel]]\nname = 'tiny'\nthreshold = 40", "regressed"),
        ("threshold = 5\n[[kernel]]\nname = 'norm'\nbudget = '145 us'", "regressed"),
        ("threshold = 5\n[[region]]\nname = 'backward'\nbudget = '0.43 ms'", "regressed"),
        (
            "threshold = 5\n[budget]\ngpu_time = '1.1 ms'\nstep_time = '2 ms'\npeak_memory = '100 MiB'\ntransfer_bytes = '1 MiB'\nlaunches = 6\nsyncs = 1",
            "unchanged",
        ),
        ("threshold = 5\n[budget]\nlaunches = 5", "regressed"),
        ("threshold = 5\n[budget]\npeak_memory = '100 MB'", "regressed"),
    ];
    for (config, verdict) in cases {
        sandbox.write("store/gate.toml", config);
        println!("{config}");
        diff_in(&sandbox, "base.json new.json", verdict);
    }
    for config in [
        "treshold = 5",
        "[budget]\ngpu_time = 5",
        "[[kernel]]\nname = 'k'",
        "threshold = -1",
        "[[kernel]]\nname = 'k'\nlimit = 1",
    ] {
        sandbox.write("other.toml", config);
        assert_eq!(sandbox.error("diff base.json new.json --config other.toml"), "bad_config", "{config}");
    }
}

#[test]
fn a_summary_baseline_gives_the_same_answer_and_refuses_filters_that_it_cannot_serve() {
    let sandbox = sides(
        &usual(),
        &changed(|program| {
            program.kernels[0].us = 515.0;
            program.syncs = 2;
        }),
    );
    sandbox.ok("import base.json");
    sandbox.ok("save main --summary");
    sandbox.ok("import new.json");
    for flags in ["", "--focus gemm"] {
        let [mut full, mut summary] =
            ["previous", "main"].map(|base| diff_in(&sandbox, &format!("{base} {flags}"), "regressed"));
        [&mut full, &mut summary].into_iter().for_each(|diff| diff["base"]["name"] = Value::Null);
        assert_eq!(full, summary);
    }
    assert_eq!(
        [
            sandbox.error("diff main --region forward"),
            sandbox.error("diff main --skip 2"),
            sandbox.error("kernels -s main")
        ],
        ["summary_only"; 3]
    );
    let text = std::fs::read_to_string(sandbox.path("store/main.gpu.json")).unwrap();
    sandbox.write("newer.gpu.json", text.replace("\"dbg_gpu_summary\":2", "\"dbg_gpu_summary\":3"));
    sandbox.write("cut.gpu.json", &text[..text.len() / 2]);
    assert_eq!(
        [sandbox.error("diff newer.gpu.json"), sandbox.error("diff cut.gpu.json")],
        ["newer_format", "damaged_session"]
    );
}

#[test]
fn markdown_and_junit_name_the_cause_and_keep_names_as_text() {
    let sandbox = sides(
        &usual(),
        &changed(|program| program.kernels.push(kernel("<b x=\"1\">|@all\u{1b}", "backward", 100.0))),
    );
    let markdown = sandbox.run("regressions base.json new.json --format markdown").exits(1).stdout;
    assert!(
        markdown.starts_with("**REGRESSED")
            && !markdown.contains("<b")
            && !markdown.contains("@all")
            && markdown.contains("| +100 us |"),
        "{markdown}"
    );
    let junit = sandbox
        .run("diff base.json new.json --format junit")
        .exits(1)
        .says("tests=\"8\" failures=\"2\" errors=\"0\"")
        .stdout;
    let mut reader = quick_xml::Reader::from_str(&junit);
    let mut elements = std::collections::BTreeSet::new();
    loop {
        match reader.read_event().unwrap() {
            quick_xml::events::Event::Start(tag) | quick_xml::events::Event::Empty(tag) => {
                elements.insert(format!("{:?}", tag.name()));
            }
            quick_xml::events::Event::Eof => break,
            _ => {}
        }
    }
    assert!(elements.len() == 5 && !junit.contains('\u{1b}'), "{elements:?}");
}

#[test]
fn a_budget_on_nothing_fails_and_an_ignored_region_may_launch_more() {
    let sandbox =
        sides(&usual(), &changed(|program| program.kernels.extend([kernel("probe", "debug", 1.0); 5])));
    sandbox.write("store/gate.toml", "[[region]]\nname = 'debug'\nignore = true");
    diff_in(&sandbox, "base.json new.json", "unchanged");
    sandbox.write("store/gate.toml", "[[region]]\nname = 'absent'\nbudget = '1 s'");
    diff_in(&sandbox, "base.json base.json", "regressed");
}

#[test]
fn a_stale_session_does_not_shadow_the_summary_of_its_name() {
    let sandbox = sides(&usual(), &usual());
    sandbox.ok("import base.json --save main");
    sandbox.ok("save main --summary");
    sandbox.ok("diff main");
    sandbox.ok("import new.json");
    sandbox.ok("save main --summary --force");
    assert_eq!(sandbox.error("diff main"), "ambiguous_name");
}

#[test]
fn a_summary_keeps_its_choice_of_steps_and_applies_it_to_the_other_side() {
    let sandbox = sides(&usual(), &changed(|program| program.kernels[0].us = 515.0));
    sandbox.ok("save main -s base.json --summary --step step --skip 4");
    for flags in ["", "--step step --skip 4"] {
        let diff = diff_in(&sandbox, &format!("main new.json {flags}"), "regressed");
        assert_eq!([&diff["base"]["steps"]["steady"], &diff["new"]["steps"]["steady"]], [6, 6]);
    }
    assert_eq!(sandbox.error("diff main new.json --skip 2"), "summary_only");
    assert_eq!(sandbox.json("history")["warnings"], json!([]));
}

#[test]
fn a_rule_for_a_renamed_region_makes_no_work_appear_and_one_for_a_new_region_holds() {
    let check = |new: Program, warning: &str| {
        let sandbox = sides(&usual(), &new);
        sandbox.write("gate.toml", "[[region]]\nname = 'evaluate'\nignore = true");
        for order in ["base.json new.json", "new.json base.json"] {
            let diff = diff_in(&sandbox, &format!("{order} --config gate.toml"), "unchanged");
            row(&diff["warnings"], "code", warning);
        }
    };
    check(changed(|program| program.kernels[0].region = "evaluate"), "one_sided_rule");
    check(changed(|program| program.kernels.push(kernel("gemm_64", "evaluate", 500.0))), "outside_steps");
}

#[test]
fn an_ignored_kernel_fails_no_region_and_an_idle_ignore_is_a_warning() {
    let sandbox = sides(&usual(), &changed(|program| program.kernels[0].us = 900.0));
    let rules = "ignore = ['nothing']\n[[kernel]]\nname = 'gemm'\nignore = true\n[[region]]\nname = 'forward'\nthreshold = 5";
    sandbox.write("gate.toml", rules);
    let diff = diff_in(&sandbox, "base.json new.json --config gate.toml", "unchanged");
    row(&diff["warnings"], "code", "unused_rule");
}

#[test]
fn no_output_replaces_a_summary_or_the_loaded_trace() {
    let sandbox = sides(&usual(), &usual());
    sandbox.ok("load base.json");
    sandbox.ok("save main --summary");
    for file in ["base.json", "store/main.gpu.json"] {
        assert_eq!(sandbox.error(&format!("export --to folded -o {file}")), "bad_output");
    }
}
