//! The sites that the real recorder finds in real programs, against a stand-in libcupti. The programs are in
//! tests/stand_in/programs, where a comment at the end of a line names it.
//!
//! They run under python3, or the Python that DBG_TEST_PYTHON names. `.ci/pythons` tries several.

use crate::common::{column, repository_file};
use crate::stand_in::Machine;
use serde_json::{Value, json};

/// One entry of a site.
#[derive(Clone, Debug, PartialEq)]
struct Label {
    kind: String,
    name: String,
    shapes: Value,
    types: Value,
    detail: Value,
}

/// Outermost first.
#[derive(Debug)]
struct Site(Vec<Label>);

impl Site {
    fn names(&self, kind: &str) -> Vec<&str> {
        self.0.iter().filter(|label| label.kind == kind).map(|label| label.name.as_str()).collect()
    }

    fn users(&self) -> impl DoubleEndedIterator<Item = &Label> {
        let is_users = |name: &str| !name.starts_with('<') && !name.starts_with("site-packages/");
        self.0.iter().filter(move |label| label.kind == "frame" && is_users(&label.name))
    }

    /// The comments at the ends of the user's lines, where they have one.
    fn marks(&self) -> Vec<&str> {
        self.users()
            .filter_map(|label| {
                Some(label.detail.as_str()?.split(['#', '/']).filter(|part| !part.is_empty()).nth(1)?.trim())
            })
            .collect()
    }

    fn line(&self) -> &str {
        self.users().next_back().map_or("", |label| &label.name)
    }

    /// The parts before and after the mark of a backward pass.
    fn at_backward(&self) -> (Site, Site) {
        let at = self.0.iter().position(|label| label.kind == "backward").unwrap();
        (Site(self.0[..at].to_vec()), Site(self.0[at + 1..].to_vec()))
    }
}

fn python() -> String {
    std::env::var("DBG_TEST_PYTHON").unwrap_or("python3".to_owned())
}

struct Recording {
    machine: Machine,
    summary: Value,
    /// Each site's parent and label.
    levels: Vec<(Option<u64>, Label)>,
}

impl Recording {
    fn of(machine: Machine, flags: &str, command: &str) -> Self {
        let summary = machine.run(&format!("collect {flags} --json -- {command}")).exits(0).json();
        Self::current(machine, summary)
    }

    fn current(machine: Machine, summary: Value) -> Self {
        let mut recording = Self { machine, summary, levels: Vec::new() };
        for row in recording.rows("SELECT * FROM site JOIN label ON label.id = site.label ORDER BY site.id") {
            let text = |field: &str| row[field].as_str().unwrap().to_owned();
            let [shapes, types, detail] = ["shapes", "types", "detail"].map(|field| row[field].clone());
            let label = Label { kind: text("kind"), name: text("name"), shapes, types, detail };
            recording.levels.push((row["parent"].as_u64(), label));
        }
        recording
    }

    fn python(flags: &str, script: &str, arguments: &str) -> Self {
        let machine = Machine::new().with("PYTHONPATH", repository_file("tests/stand_in/site-packages"));
        machine.sandbox.copy(&format!("tests/stand_in/programs/{script}"));
        Self::of(machine, flags, &format!("{} {script} {arguments}", python()))
    }

    fn stacks(case: &str) -> Self {
        Self::python("", "stacks.py", case)
    }

    fn rows(&self, query: &str) -> Vec<Value> {
        self.machine.sandbox.json(&format!("sql \"{query}\""))["rows"].as_array().unwrap().clone()
    }

    fn site(&self, row: &Value) -> Site {
        let ids = std::iter::successors(row["site"].as_u64(), |id| self.levels[*id as usize - 1].0);
        let mut labels: Vec<Label> = ids.map(|id| self.levels[id as usize - 1].1.clone()).collect();
        labels.reverse();
        Site(labels)
    }

    /// The sites of a kernel with their counts of launches, in the order in which they first launched.
    fn launches(&self, kernel: &str) -> Vec<(Site, u64)> {
        let rows = self.rows(&format!(
            "SELECT site, count(*) AS count FROM work JOIN variant ON variant.id = work.variant JOIN kernel ON \
             kernel.id = variant.kernel WHERE kernel.name = '{kernel}' GROUP BY site ORDER BY min(work.id)"
        ));
        rows.iter().map(|row| (self.site(row), row["count"].as_u64().unwrap())).collect()
    }

    #[track_caller]
    fn only_site(&self, kernel: &str) -> Site {
        let mut launches = self.launches(kernel);
        assert_eq!(launches.len(), 1, "{launches:#?}");
        launches.remove(0).0
    }

    /// Every launch of each kernel is on the line that is marked with its name.
    #[track_caller]
    fn has_marked(&self, kernels: &[(&str, u64)]) {
        for (kernel, count) in kernels {
            let launches = self.launches(kernel);
            assert!(launches.iter().all(|(site, _)| site.marks().last() == Some(kernel)), "{launches:#?}");
            assert_eq!(launches.iter().map(|(_, count)| count).sum::<u64>(), *count, "{kernel}");
        }
    }

    fn warnings(&self) -> Value {
        column(&self.summary["warnings"], "code")
    }
}

#[test]
fn a_launch_has_the_python_line_that_is_running_and_its_text() {
    let recording = Recording::stacks("lines");
    recording.has_marked(&[("first", 1), ("loop", 3), ("handler", 1), ("unicode", 1), ("constructor", 101)]);
    let site = recording.only_site("first");
    assert_eq!(site.names("frame")[1..], ["stacks.py(14): lines", "site-packages/gpu.py(16): launch"]);
    assert_eq!(site.0[1].detail, "gpu.launch(\"first\")  # first");
    assert!(recording.only_site("unicode").line().ends_with(": größe_测"));
    assert!(recording.launches("constructor").iter().all(|(site, _)| site.0.len() == 4));
    assert_eq!(recording.warnings(), json!([]));
    assert_eq!(recording.summary["host_inflated"], false);
}

#[test]
fn the_text_of_lines_can_be_left_out_and_light_has_no_sites() {
    let recording = Recording::python("--no-source", "stacks.py", "lines");
    assert_eq!(recording.only_site("first").line(), "stacks.py(14): lines");
    assert!(recording.levels.iter().all(|(_, label)| label.detail.is_null()));
    let light = Recording::python("--light", "stacks.py", "lines");
    assert_eq!(light.summary["launches"], recording.summary["launches"]);
    assert!(light.levels.is_empty());
}

#[test]
fn a_folder_of_the_user_s_is_theirs_even_with_the_name_of_a_library() {
    let machine = Machine::new().with("PYTHONPATH", repository_file("tests/stand_in/site-packages"));
    machine.sandbox.write("datasets/__init__.py", "import gpu\ngpu.launch('load')\n");
    machine.sandbox.write("train.py", "import datasets\n");
    let recording = Recording::of(machine, "", &format!("{} train.py", python()));
    let lines = recording.rows("SELECT source_line FROM launches");
    assert_eq!(lines, [json!({"source_line": "./datasets/__init__.py(2): <module>"})]);
}

#[test]
fn a_generator_is_beneath_whoever_resumes_it() {
    let recording = Recording::stacks("generators");
    let launches = recording.launches("generator");
    let marks: Vec<_> = launches.iter().map(|(site, _)| site.marks()).collect();
    assert_eq!(marks, [["one consumer", "generator"], ["another consumer", "generator"]]);
    recording.has_marked(&[("coroutine", 1)]);
    assert!(recording.only_site("coroutine").names("frame")[2].starts_with("<python>/asyncio/"));
}

#[test]
fn each_thread_has_its_own_stack() {
    let recording = Recording::stacks("threads");
    recording.has_marked(&[("main", 1), ("odd", 5000), ("even", 5000)]);
    assert!(recording.only_site("odd").names("frame")[0].starts_with("<python>/threading.py("));
}

#[test]
fn forked_children_have_their_lines_and_come_to_no_harm() {
    let recording = Recording::stacks("forks");
    recording.has_marked(&[("child", 1), ("parent", 1)]);
    assert_eq!(recording.warnings(), json!([]));
}

#[test]
fn a_deep_stack_keeps_both_its_ends() {
    let site = Recording::stacks("recursion").only_site("deep");
    assert_eq!(site.marks(), ["descend", "deep"]);
    assert_eq!(site.0.len(), 201);
    assert_eq!(site.0[100].name, "<frames left out>");
}

#[test]
fn code_at_the_address_of_freed_code_has_its_own_name() {
    let recording = Recording::stacks("freed_code");
    let rows = recording.rows("SELECT name, site FROM variant JOIN kernel ON kernel.id = variant.kernel");
    assert_eq!(rows.len(), 200);
    for row in rows {
        let number: u32 = row["name"].as_str().unwrap()[1..].parse().unwrap();
        assert_eq!(recording.site(&row).line(), format!("made_{number}.py({}): <module>", number + 1));
    }
}

#[test]
fn the_recorder_times_itself_and_the_replay_leaves_that_out() {
    let timed = "SELECT value ->> 'launch_ns' AS ns FROM part, json_each(part.json) WHERE name = 'tolls'";
    let recording = Recording::stacks("lines");
    let tolls = recording.rows(timed);
    assert!(!tolls.is_empty() && tolls.iter().all(|row| row["ns"].as_i64().unwrap() > 0), "{tolls:?}");
    let replay = recording.machine.sandbox.json("what-if");
    assert!(replay["bare_step_ns"].as_i64().unwrap() < replay["step_ns"].as_i64().unwrap(), "{replay}");
    assert!(Recording::python("--light", "stacks.py", "lines").rows(timed).is_empty());
}

#[test]
fn samples_and_collections_say_what_the_host_did_between_launches() {
    let recording = Recording::stacks("host");
    let samples = recording.rows("SELECT site, is_running, duration FROM host_sample");
    let ms = |mark: &str, states: &[i64]| {
        let is_wanted = |row: &&Value| {
            recording.site(row).marks() == [mark] && states.contains(&row["is_running"].as_i64().unwrap())
        };
        samples.iter().filter(is_wanted).map(|row| row["duration"].as_i64().unwrap()).sum::<i64>() / 1_000_000
    };
    // Each takes 500 ms. On a crowded machine, a thread that wants to run often waits for a processor.
    assert!(ms("busy", &[0, 1]) > 250 && ms("busy", &[1]) > 0, "{samples:?}");
    assert!(ms("asleep", &[0]) > 250 && ms("asleep", &[1]) < 100, "{samples:?}");
    let pauses = recording.rows("SELECT site, reason FROM pause WHERE kind = 'garbage collection'");
    for (mark, reason) in [("collect", "generation 2"), ("frozen", "generation 2, after gc.freeze()")] {
        assert!(pauses.iter().any(|row| recording.site(row).marks() == [mark] && row["reason"] == reason));
    }
}

#[test]
fn frames_that_vanish_under_the_sampler_do_no_harm() {
    let recording = Recording::stacks("churn");
    recording.has_marked(&[("churn", 20)]);
    let samples = recording.rows("SELECT DISTINCT site FROM host_sample");
    assert!(samples.iter().any(|row| recording.site(row).line().starts_with("spun.py(")));
}

#[test]
fn what_a_compiler_s_own_threads_launch_goes_to_the_line_that_waits_for_them() {
    let recording = Recording::stacks("tuning");
    recording.has_marked(&[("tuned", 1)]);
    assert_eq!(recording.only_site("apart").line(), "");
    assert_eq!(
        recording.rows("SELECT reason FROM pause WHERE kind = 'compilation'"),
        [json!({"reason": "XLA program"})]
    );
}

#[test]
fn a_graph_s_kernels_have_the_lines_that_were_captured_even_before_the_window() {
    for flags in ["--profiler-api ignore", "--profiler-api wait"] {
        let launches = Recording::python(flags, "graphs.py", "").launches("node");
        let marks: Vec<_> = launches.iter().map(|(site, count)| (site.marks(), *count)).collect();
        assert_eq!(marks, [(vec!["captured first"], 3), (vec!["captured second"], 3)]);
    }
}

#[test]
fn launches_that_go_into_a_graph_are_no_lost_work() {
    let recording = Recording::python("", "late_graph.py", "");
    assert_eq!(recording.summary["launches"], 7);
    assert_eq!(recording.warnings(), json!([]));
}

#[test]
#[ignore = "needs DBG_TEST_PYTHON to name a Python whose layout is not known"]
fn an_unknown_python_loses_its_stacks_and_nothing_else() {
    let recording = Recording::stacks("lines");
    assert_eq!(recording.summary["launches"], 107);
    assert_eq!(recording.warnings(), json!(["no_stacks"]));
    assert!(recording.levels.is_empty());
}

const LIBRARIES: [&str; 2] = ["-l:libcuda.so.1", "-l:libcupti.so.13"];

#[test]
fn a_native_launch_has_its_function_and_with_debug_information_its_line() {
    let record = |flags: &[&str]| {
        let machine = Machine::new();
        machine.compile("cc", "native.c", &[flags, &LIBRARIES].concat());
        Recording::of(machine, "", "./app")
    };
    let recording = record(&["-O2", "-g"]);
    for kernel in ["first", "second"] {
        let launches = recording.launches(kernel);
        let marks: Vec<_> = launches.iter().map(|(site, count)| (site.marks(), *count)).collect();
        assert_eq!(marks, [(vec!["loop", kernel], 100), (vec!["once more", kernel], 1)]);
    }
    assert_eq!(recording.launches("first")[0].0.names("frame"), ["native.c(19): main", "native.c(12): step"]);
    assert_eq!(record(&["-O2"]).only_site("first").names("frame"), ["app: main", "app: step"]);
    assert_eq!(record(&["-O2", "-s"]).only_site("first").names("frame"), ["<app>: ?"]);
}

#[test]
fn in_rust_the_standard_library_is_not_the_user_s() {
    let machine = Machine::new();
    let flags =
        ["-g", "--edition=2024", "-ldylib:+verbatim=libcuda.so.1", "-ldylib:+verbatim=libcupti.so.13"];
    machine.compile("rustc", "native.rs", &flags);
    let site = Recording::of(machine, "", "./app").only_site("rust");
    assert_eq!(site.line(), "native.rs(11): native::step");
    assert!(site.names("frame").iter().any(|frame| frame.starts_with("<rust>/core/src/iter/")), "{site:#?}");
}

/// These need DBG_TEST_PYTHON to name a Python with a CPU build of PyTorch.
mod pytorch {
    use super::*;

    #[test]
    #[ignore = "needs PyTorch"]
    fn a_block_that_records_itself_has_the_same_sites() {
        let folders = ["tests/stand_in/site-packages", "python"].map(repository_file);
        let machine = Machine::new().with("PYTHONPATH", std::env::join_paths(folders).unwrap());
        machine
            .sandbox
            .copy("tests/stand_in/programs/training.py")
            .copy("tests/stand_in/programs/in_place.py");
        machine.python(&python(), "in_place.py").exits(0).says("profiler_conflict").says("sees no GPU work");
        machine.sandbox.ok("load second");
        let summary = machine.sandbox.json("stats");
        let recording = Recording::current(machine, summary);
        let site = recording.only_site("mm_4x3x5");
        assert_eq!(site.marks(), ["first", "block"]);
        assert_eq!(site.names("module"), ["Net", "layers.0", "layers.0.mlp"]);
        assert_eq!(site.0.last().unwrap().shapes, "[[4, 3], [3, 5]]");
        assert_eq!(recording.only_site("mm_5x4x3").at_backward().0.marks(), ["first", "block"]);
        assert_eq!(recording.warnings(), json!(["own_profiler"]));
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn forward_work_has_its_module_path_operators_shapes_and_types() {
        let recording = Recording::python("", "training.py", "2");
        let site = recording.only_site("mm_2x3x5");
        assert_eq!(site.marks(), ["first", "block"]);
        assert_eq!(site.names("module"), ["Net", "layers.0", "layers.0.mlp"]);
        assert_eq!(site.0.iter().rfind(|label| label.kind == "module").unwrap().detail, "Linear");
        assert_eq!(site.names("operator"), ["aten::linear", "aten::matmul", "aten::mm"]);
        let product = site.0.last().unwrap();
        assert_eq!([&product.shapes, &product.types], ["[[2, 3], [3, 5]]", r#"["float", "float"]"#]);
        assert_eq!(recording.warnings(), json!([]));
        assert!(
            Recording::python("--no-shapes", "training.py", "2")
                .only_site("mm_2x3x5")
                .0
                .last()
                .unwrap()
                .shapes
                .is_null()
        );
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn convolutions_and_attention_have_the_values_of_their_arguments() {
        let recording = Recording::python("", "arguments.py", "");
        let values = |kernel| -> Vec<String> {
            let detail = recording.only_site(kernel).0.pop().unwrap().detail;
            serde_json::from_str(detail.as_str().unwrap()).unwrap()
        };
        assert_eq!(values("conv"), ["", "", "", "[2, 3]", "[1, 1]", "[1, 1]", "False", "[0, 0]", "1"]);
        assert_eq!(values("causal")[5], "True");
        assert_eq!(values("full")[5], "False");
        assert!(recording.only_site("narrow").0.last().unwrap().detail.is_null());

        // An output of 4 x 8 x 6, each element from 3 x 3 x 3 products.
        let shapes = recording.machine.sandbox.json("breakdown aten::convolution")["shapes"].take();
        assert_eq!(shapes[0]["flops"], 2.0 * 4.0 * 8.0 * 6.0 * 27.0);
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn backward_and_recomputed_work_goes_to_the_forward_line_and_module() {
        let recording = Recording::python("", "training.py", "2");
        let (forward, backward) = recording.only_site("mm_5x2x3").at_backward();
        assert_eq!(forward.marks(), ["first", "block"]);
        assert_eq!(forward.names("module").last(), Some(&"layers.0.mlp"));
        assert_eq!(backward.names("operator")[1..], ["MmBackward0", "aten::mm"]);
        assert_eq!(recording.only_site("scale_backward").at_backward().0.marks(), ["scale"]);
        assert_eq!(recording.only_site("gradient_hook").at_backward().0.marks(), ["backward"]);
        let (forward, again) = recording.launches("mm_2x5x7")[1].0.at_backward();
        assert_eq!(forward.marks(), ["second", "block"]);
        assert_eq!(again.names("module"), ["layers.1", "layers.1.mlp"]);
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn recalled_sites_are_the_reported_ones_and_new_shapes_are_noticed() {
        let recording = Recording::python("", "training.py", "2*400 4*3 2*400");
        for kernel in ["mm_2x3x5", "mm_7x2x5", "mm_2x7x5", "mm_5x2x3"] {
            let launches = recording.launches(kernel);
            assert_eq!(launches.iter().map(|(_, count)| *count).collect::<Vec<_>>(), [800], "{launches:#?}");
        }
        // Only the launch that shows the change can go without shapes. It never gets the old ones.
        for (site, _) in recording.launches("mm_4x3x5") {
            let product = site.0.last().unwrap();
            assert_eq!(product.name, "aten::mm");
            assert!(product.shapes.is_null() || product.shapes == "[[4, 3], [3, 5]]");
        }
        assert_eq!(recording.only_site("mm_5x4x3").0.last().unwrap().shapes, "[[5, 4], [4, 3]]");
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn inductor_s_calls_go_to_the_user_s_lines_and_modules_also_from_its_cache() {
        let check = |recording: &Recording| {
            let site = recording.only_site("mm_2x5x7");
            assert_eq!(site.marks(), ["call", "down"]);
            assert_eq!(site.names("module"), ["Net", "down"]);
            assert_eq!(recording.only_site("mm_5x2x3").at_backward().1.marks(), ["up"]);
            assert_eq!(recording.warnings(), json!([]));
        };
        let cold = Recording::python("", "fused.py", "");
        check(&cold);
        check(&Recording::of(cold.machine, "", &format!("{} fused.py", python())));
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn without_the_hook_work_keeps_its_lines_and_a_warning_says_what_is_lost() {
        let machine = Machine::new();
        machine
            .sandbox
            .copy("tests/stand_in/programs/training.py")
            .copy("tests/stand_in/site-packages/gpu.py");
        let recording = Recording::of(machine, "", &format!("{} -E training.py 2", python()));
        assert_eq!(recording.only_site("mm_2x3x5").marks(), ["first", "block"]);
        assert_eq!(recording.warnings(), json!(["no_operators"]));
    }

    #[test]
    #[ignore = "needs PyTorch"]
    fn compilations_have_their_reasons_and_graph_breaks_their_lines() {
        let recording = Recording::python("", "compiled.py", "");
        let compilations =
            recording.rows("SELECT site, kind, reason FROM pause WHERE kind LIKE '%compilation'");
        assert!(compilations.iter().all(|row| recording.site(row).marks()[0] == "call"));
        assert_eq!(
            [&compilations[0]["kind"], &compilations[0]["reason"]],
            ["compilation", "first compilation"]
        );
        let again = compilations.iter().find(|row| row["kind"] == "recompilation").unwrap();
        assert!(again["reason"].as_str().unwrap().contains("expected 2, actual 3"), "{again}");
        let breaks = recording.rows("SELECT site FROM pause WHERE kind = 'graph break'");
        assert_eq!(recording.site(&breaks[0]).marks(), ["call", "break"]);
        assert_eq!(recording.warnings(), json!(["own_profiler"]));
        assert_eq!(recording.summary["launches"], 2);
    }
}
