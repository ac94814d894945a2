//! Steps as users count them: training, evaluation, prefill and decode, and what is none of them.

use crate::common::{Sandbox, Trace, column, row};
use serde_json::{Value, json};

const LOOKUP: &str = "vectorized_gather_kernel";
const ADAM: &str = "fused_adam_kernel";

/// A program that waits for each kernel, so that each follows the one before.
struct Program {
    trace: Trace,
    now: f64,
}

impl Program {
    /// It has filled its weights with random numbers.
    fn new() -> Self {
        let mut program = Self { trace: Trace::new(), now: 0.0 };
        program.run(&["random_normal"; 6]);
        program
    }

    fn run(&mut self, kernels: &[&str]) -> &mut Self {
        for name in kernels {
            self.trace.kernel(name, self.now, self.now + 2.0, 20.0);
            self.now += 22.0;
        }
        self
    }

    fn upload(&mut self) -> &mut Self {
        self.trace.copy("HtoD (Pinned -> Device)", 64, self.now, self.now + 2.0, 2.0);
        self.now += 4.0;
        self
    }

    /// Three layers. The library picks its product by the length, and the grids grow with that.
    fn forward(&mut self, tokens: u32) -> &mut Self {
        self.trace.blocks = tokens;
        let product = format!("gemm_tile_{}", tokens % 7);
        self.run(&[LOOKUP]);
        for _ in 0..3 {
            self.run(&["rms_norm", &product, "flash_attention", &product, "elementwise_add"]);
        }
        self.run(&[&product])
    }

    fn backward(&mut self) -> &mut Self {
        self.trace.thread += 1;
        for _ in 0..3 {
            self.run(&["gemm_nt", "flash_attention_bwd", "gemm_nt", "rms_norm_backward"]);
        }
        self.trace.thread -= 1;
        self
    }

    fn train(&mut self, micro_batches: u32, tokens: u32) -> &mut Self {
        for batch in 0..micro_batches {
            self.upload().forward(tokens + batch).backward();
        }
        self.run(&[ADAM, ADAM])
    }

    fn within(&mut self, region: &str, body: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.now;
        body(self);
        self.trace.region(region, start, self.now - start);
        self
    }

    fn generate(&mut self, prompt: u32, tokens: u32) {
        self.upload().forward(prompt).run(&["argmax"]);
        for token in 1..tokens {
            self.forward(1).run(&vec!["expert_gemm"; token as usize % 3]).run(&["argmax"]);
        }
    }

    fn sandbox(&self) -> Sandbox {
        Sandbox::with(&self.trace)
    }
}

/// The name and the count of each kind, the main one first.
fn kinds(sandbox: &Sandbox, flags: &str) -> Value {
    let kinds = &sandbox.json(&format!("stats {flags}"))["step_kinds"];
    kinds.as_array().unwrap().iter().map(|kind| json!([kind["name"], kind["count"]])).collect()
}

/// 12 steps of four micro-batches, with three evaluation batches after every fourth.
fn fine_tuning(region: Option<&str>) -> Program {
    let mut program = Program::new();
    for step in 1..=12 {
        match region {
            Some(region) => program.within(region, |program| _ = program.train(4, 100 + 13 * step)),
            None => program.train(4, 100 + 13 * step),
        };
        for batch in 0..if step % 4 == 0 { 3 } else { 0 } {
            program.upload().forward(50 + batch);
        }
    }
    program
}

#[test]
fn a_step_is_an_optimizer_step_and_an_evaluation_batch_is_another_kind() {
    for region in [None, Some("step")] {
        let sandbox = fine_tuning(region).sandbox();
        assert_eq!(kinds(&sandbox, ""), json!([["train", 12], ["eval", 9]]));
        assert_eq!(column(&sandbox.json("steps --kind train")["steps"], "launches"), json!(vec![118; 12]));
        assert_eq!(column(&sandbox.json("steps --kind eval")["steps"], "launches"), json!(vec![17; 9]));
        sandbox.ok("stats").says("A training step takes").says("eval 9");
    }
}

#[test]
fn a_recording_that_begins_within_a_pass_still_knows_an_evaluation_s_length() {
    let mut program = Program { trace: Trace::new(), now: 0.0 };
    program.run(&["gemm_tile_0"]).backward().train(3, 100).train(4, 113);
    for batch in 0..3 {
        program.upload().forward(50 + batch);
    }
    assert_eq!(kinds(&program.sandbox(), ""), json!([["train", 2], ["eval", 3]]));
}

#[test]
fn a_kind_filters_any_query() {
    let sandbox = fine_tuning(None).sandbox();
    assert_eq!(row(&sandbox.json("kernels --kind eval")["kernels"], "name", LOOKUP)["launches"], 9);
    assert_eq!(sandbox.json("stats --kind EVAL")["steps"]["kind"], "eval");
    assert_eq!(sandbox.json("timeline --kind eval")["events"].as_array().unwrap().len(), 9 * 18);
    assert_eq!(sandbox.json("transfers --kind eval")["routes"][0]["count_per_step"], 1.0);
    assert_eq!(
        row(&sandbox.json("diff latest latest --kind eval")["kernels"], "name", LOOKUP)["before_ns"],
        20_000
    );
    let unknown = sandbox.json("kernels --kind decode");
    assert_eq!(unknown["kernels"], json!([]));
    assert!(unknown["warnings"][0]["message"].as_str().unwrap().ends_with("The kinds are: train, eval."));
}

#[test]
fn regions_around_micro_batches_or_epochs_give_way_to_the_optimizer() {
    let mut batches = Program::new();
    let mut epochs = Program::new();
    for _ in 0..3 {
        for _ in 0..4 {
            batches.within("micro-batch", |program| _ = program.upload().forward(64).backward());
        }
        batches.run(&[ADAM]);
        epochs.within("epoch", |program| (0..5).for_each(|_| _ = program.train(1, 64)));
    }
    assert_eq!(kinds(&batches.sandbox(), ""), json!([["train", 3]]));
    let sandbox = epochs.sandbox();
    assert_eq!(kinds(&sandbox, ""), json!([["train", 15]]));
    let candidates = &sandbox.json("steps --explain")["candidates"];
    assert_eq!(row(candidates, "detector", "optimizer")["chosen"], true);
    assert_eq!(row(candidates, "detector", "regions")["steps"], "3 x train");
    sandbox.ok("steps --explain").says("a step ends with the optimizer's kernels").says("Not regions");
}

#[test]
fn two_optimizers_that_take_turns_make_one_step() {
    let mut program = Program::new();
    for _ in 0..8 {
        program.train(2, 64).train(1, 64);
    }
    assert_eq!(kinds(&program.sandbox(), ""), json!([["train", 8]]));
}

#[test]
fn generation_has_a_prefill_for_each_request_and_a_decode_for_each_further_token() {
    for is_marked in [false, true] {
        let mut program = Program::new();
        for prompt in [32, 32, 512, 4096] {
            if is_marked {
                program.within("request", |program| program.generate(prompt, 10));
            } else {
                program.generate(prompt, 10);
            }
        }
        let sandbox = program.sandbox();
        assert_eq!(kinds(&sandbox, ""), json!([["decode", 36], ["prefill", 4]]));
        let generation = &sandbox.json("stats")["generation"];
        assert_eq!(generation, &json!({"first_token_ns": 400_000, "per_token_ns": 418_000}));
        sandbox.ok("stats").says("400 us to the first token, and 418 us per token");
    }
}

#[test]
fn a_single_pass_is_one_step_and_a_classifier_does_not_decode() {
    assert_eq!(kinds(&Program::new().forward(64).sandbox(), ""), json!([["step", 1]]));
    assert_eq!(kinds(&Program::new().train(1, 64).sandbox(), ""), json!([["train", 1]]));
    let mut program = Program::new();
    for tokens in [90, 20, 64, 200, 31, 77, 150, 12] {
        program.upload().forward(tokens).run(&["argmax"]);
    }
    assert_eq!(kinds(&program.sandbox(), ""), json!([["step", 8]]));
}

#[test]
fn without_a_prefill_it_takes_the_pick_of_a_token_to_tell_decoding_from_denoising() {
    for (last, kind) in [("argmax", "decode"), ("elementwise_div", "step")] {
        let mut program = Program::new();
        for _ in 0..8 {
            program.run(&["indexSelectSmallIndex"]).forward(1).run(&[last]);
        }
        assert_eq!(kinds(&program.sandbox(), ""), json!([[kind, 8]]));
    }
}

/// As in T5, whose first layer looks up a bias for the positions.
fn biased_pass(program: &mut Program, tokens: u32) -> &mut Program {
    program.trace.blocks = tokens;
    program.run(&[LOOKUP, "gemm_qkv"]).forward(tokens)
}

#[test]
fn a_second_lookup_before_the_first_attention_begins_no_pass() {
    let mut program = Program::new();
    for tokens in [90, 20, 64, 200, 31, 77] {
        biased_pass(&mut program, tokens);
    }
    let sandbox = program.sandbox();
    assert_eq!(kinds(&sandbox, ""), json!([["step", 6]]));
    sandbox.ok("steps --explain").says("one pass from a lookup");
}

#[test]
fn a_beam_search_s_encoder_and_first_token_are_its_prefill() {
    let mut program = Program::new();
    for prompt in [800, 960, 1120] {
        biased_pass(program.upload(), prompt);
        for _ in 0..10 {
            biased_pass(&mut program, 32).run(&["gatherTopK"]);
        }
    }
    assert_eq!(kinds(&program.sandbox(), ""), json!([["decode", 27], ["prefill", 3]]));
}

#[test]
fn a_router_s_choice_of_experts_is_no_beam_search() {
    let mut program = Program::new();
    for prompt in [800, 960, 1120] {
        for tokens in [prompt, 1, 1, 1, 1] {
            program.trace.blocks = tokens;
            program.run(&[LOOKUP]);
            for _ in 0..4 {
                program.run(&["rms_norm", "flash_attention", "gemm", "gatherTopK", LOOKUP, "expert_gemm"]);
            }
        }
    }
    let explained = program.sandbox().ok("steps --explain");
    assert!(!explained.stdout.contains("beams"), "{}", explained.stdout);
}

#[test]
fn a_short_loop_is_not_the_steps_because_all_before_it_passes_for_start_up() {
    let mut program = Program::new();
    for request in 0..4 {
        let sized = format!("tile_{}", "abcd".split_at(request).1);
        for _ in 0..6 + request {
            program.run(&["encode", &sized]);
        }
        for length in 0..60 {
            program.run(&[&format!("decode_{request}_{length}")]);
        }
    }
    assert_eq!(kinds(&program.sandbox(), ""), json!([]));
}

#[test]
fn like_layers_are_no_steps_even_where_nothing_happens_just_once() {
    let mut program = Program::new();
    for _ in 0..10 {
        program.run(&["up"; 4]).run(&["down", "update"].repeat(4));
    }
    assert_eq!(kinds(&program.sandbox(), ""), json!([["step", 10]]));
}

#[test]
fn a_metric_now_and_then_does_not_make_ten_steps_one() {
    let mut program = Program::new();
    for step in 0..60 {
        program.run(&["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"]);
        program.run(if step % 10 == 5 { &["reduce_sum"] } else { &[] });
    }
    assert_eq!(kinds(&program.sandbox(), ""), json!([["step", 60]]));
}

#[test]
fn an_engine_s_names_give_the_kinds_whatever_their_counts() {
    let mut program = Program::new();
    for request in 1..=3 {
        program.within(&format!("step[EXTEND bs=1 toks={request}00]"), |program| _ = program.forward(100));
        for batch in 1..=7 {
            let name = format!("execute_context_0(0)_generation_{batch}({request})");
            program.within(&name, |program| _ = program.forward(1));
        }
    }
    let sandbox = program.sandbox();
    assert_eq!(kinds(&sandbox, ""), json!([["decode", 21], ["prefill", 3]]));
    assert_eq!(sandbox.json("stats")["phases"], json!([]));
}

#[test]
fn a_short_marker_begins_or_ends_a_step_that_runs_to_the_next() {
    let mut program = Program::new();
    for _ in 0..6 {
        program.within("load", |program| _ = program.upload()).forward(64).backward();
        program.within("Optimizer.step#SGD.step", |program| _ = program.run(&["update"]));
    }
    let sandbox = program.sandbox();
    for marker in ["Optimizer.step", "load"] {
        let steps = &sandbox.json(&format!("steps --step {marker}"))["steps"];
        assert_eq!(column(steps, "launches"), json!(vec![30; 6]), "{marker}");
    }
}

#[test]
fn compiling_is_one_off_wherever_it_comes_and_a_stall_is_not() {
    let mut program = Program::new();
    for step in 1..=20 {
        program.now += if step == 12 || step == 16 { 50_000.0 } else { 0.0 };
        program.upload().run(if step == 12 { &["triton_poi_new"] } else { &[] }).train(1, 64);
    }
    let steps = &program.sandbox().json("steps")["steps"];
    assert_eq!([&steps[11]["state"], &steps[15]["state"]], ["one-off", "steady"]);
    // The host's time before a step's first launch is that step's.
    assert_eq!(steps[15]["wall_ns"].as_i64().unwrap() - steps[14]["wall_ns"].as_i64().unwrap(), 50_000_000);
}

#[test]
fn host_time_before_the_first_kernel_of_the_only_step_is_its_idle_time() {
    let mut program = Program { trace: Trace::new(), now: 0.0 };
    program.within("ProfilerStep#3", |program| {
        program.within("preprocess", |program| program.now += 30_000.0).forward(64);
    });
    let sandbox = program.sandbox();
    let finding = &sandbox.json("suggest")["findings"][0];
    assert_eq!(finding["region"], "preprocess");
    assert_eq!(finding["saving_ns"], 30_002_000);
    sandbox
        .ok("stats")
        .says("A step takes 30.4 ms. The GPU works for 340 us of it, and otherwise waits for the host.");
    sandbox.ok("stats --focus flash").says("The selected work takes 60.0 us of the GPU's time");
}

#[test]
fn a_library_s_own_ranges_are_neither_phases_nor_steps() {
    let mut program = Program::new();
    for _ in 0..5 {
        program.forward(64).within("cub::DeviceRadixSort", |program| _ = program.run(&["sort"; 30]));
    }
    let sandbox = program.sandbox();
    let stats = sandbox.json("stats");
    assert_eq!(stats["phases"], json!([]));
    assert_eq!(stats["steps"]["region"], Value::Null);
    assert_eq!(sandbox.json("regions")["regions"][0]["launches"], 150);
}

#[test]
fn many_numbered_regions_share_their_sums_and_can_still_be_named() {
    let mut program = Program::new();
    for step in 1..=40 {
        program.within(&format!("ProfilerStep#{step}"), |program| _ = program.run(&vec!["k"; 1 + step % 2]));
    }
    let sandbox = program.sandbox();
    let sql = |statement: &str| sandbox.json(&format!("sql \"{statement}\""))["rows"][0]["n"].clone();
    assert!(sql("SELECT count(*) AS n FROM tally").as_i64().unwrap() <= 4);
    assert_eq!(sql("SELECT count(*) AS n FROM launches WHERE region = 'ProfilerStep#7'"), 2);
    assert_eq!(sandbox.json("regions")["regions"][0]["calls"], 40);
    assert_eq!(sandbox.json("regions 'Step#37'")["regions"][0]["total_ns"], 40_000);
    assert_eq!(sandbox.json("kernels --region 'ProfilerStep#38'")["kernels"][0]["launches"], 1);
    assert_eq!(sandbox.json("breakdown 'ProfilerStep#39'")["kernels"][0]["launches"], 2);
    assert_eq!(sandbox.json("launches k")["launches"][59]["region"], "ProfilerStep#40");
}

/// Two recordings from an H100, in format 1.
#[test]
fn real_programs_have_the_steps_that_they_ran() {
    let sandbox = Sandbox::new();
    sandbox.copy("tests/data/sessions/healthy.gpu.db.zst").copy("tests/data/sessions/comp.gpu.db.zst");
    assert_eq!(kinds(&sandbox, "-s healthy.gpu.db.zst"), json!([["train", 13]]));
    let steps = &sandbox.json("steps -s comp.gpu.db.zst")["steps"];
    let is_one_off = |step: &&Value| step["state"] == "one-off";
    assert_eq!(steps.as_array().unwrap().len(), 40);
    assert_eq!(steps.as_array().unwrap().iter().skip(2).find(is_one_off).unwrap()["step"], 26);
}

#[test]
fn a_summary_of_another_release_says_so_and_is_refused_where_its_steps_are_another_unit() {
    let mut short = Program::new();
    let mut long = Program::new();
    (0..8).for_each(|_| _ = short.train(4, 64));
    (0..20).for_each(|_| _ = long.train(4, 64));
    let sandbox = short.sandbox();
    sandbox.write("long.json", long.trace.json());
    sandbox.ok("save main --summary");
    let mut summary: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("store/main.gpu.json")).unwrap()).unwrap();
    summary["derived_version"] = 1.into();
    sandbox.write("old.gpu.json", summary.to_string());
    let diff = sandbox.json("diff old.gpu.json long.json");
    assert_eq!(diff["verdict"], "unchanged");
    assert_eq!(diff["warnings"][0]["code"], "other_version");

    // As if that release had taken each micro-batch for a step.
    for entry in summary["runs"][0][0]["kinds"][0]["processes"][0]["entries"].as_array_mut().unwrap() {
        for slot in entry["slots"].as_array_mut().unwrap() {
            slot["count"] = (slot["count"].as_f64().unwrap() / 4.0).into();
        }
    }
    sandbox.write("old.gpu.json", summary.to_string());
    assert_eq!(
        sandbox.run("diff old.gpu.json long.json --json").exits(3).json()["reasons"][0]["code"],
        "other_version"
    );
    assert_eq!(sandbox.json("diff old.gpu.json latest")["basis"], "total");
}
