//! `collect` with other tools, Python and CUDA sources, and `check`, against stand-ins.

use crate::common::{Trace, column, repository_file, row};
use crate::stand_in::{BUILT, Machine};
use serde_json::json;

const COUNTERS: &str = r#""ID","Process ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value"
"0","1","hot(float *)","GPU Speed Of Light Throughput","Duration","ns","9000"
"0","1","hot(float *)","GPU Speed Of Light Throughput","Compute (SM) Throughput","%","90"
"0","1","hot(float *)","GPU Speed Of Light Throughput","Memory Throughput","%","20"
"#;
/// Each step launches `hot` twice, and the first, which is warm-up, another kernel too. The made-up
/// kernels are so long that no delay on the host changes which steps are steady.
const STEPS: &str = "init ns=1 kernel=rare push=step kernel=extra ns=900000000 kernel=_Z3hotPf kernel=_Z3hotPf pop \
                     [=5 push=step kernel=_Z3hotPf kernel=_Z3hotPf pop ]";

fn with_ncu(machine: Machine) -> Machine {
    machine.sandbox.write("counters.csv", COUNTERS);
    machine.tool(
        "ncu",
        "[ $1 = --help ] && echo $NEWER_FLAGS && exit\n[ $1 = --version ] && exit\ncp counters.csv \"$(after --export \"$@\").ncu-rep\"",
    )
}

/// A script that imports torch, runs the stand-in program, and goes on with `rest`.
fn with_script(steps: &str, rest: &str) -> Machine {
    let machine = Machine::new().with("STAND_IN_TRACE", "torch.json");
    machine.sandbox.write(
        "torch.json",
        Trace::new().op("aten::mm", 0.0, 5.0).kernel("hot(float*)", 1.0, 3.0, 9.0).json(),
    );
    machine.sandbox.write(
        "train.py",
        format!(
            "import os, sys, torch\nprint('imported', flush=True)\nos.system('program {steps}')\n{rest}\n"
        ),
    );
    machine
}

#[test]
fn ncu_profiles_a_steady_launch_of_the_hottest_kernels_in_one_run_and_leaves_the_clocks_alone() {
    let machine = with_ncu(Machine::new());
    machine.collect("--with ncu", STEPS, 0);
    let calls = machine.calls_of("ncu");
    assert_eq!(calls.lines().filter(|call| !["--help", "--version"].contains(call)).count(), 1);
    assert!(
        calls.contains("--clock-control none")
            && calls.contains("mangled --kernel-id ::regex:^(_Z3hotPf)$:^(3)$"),
        "{calls}"
    );
    assert_eq!(machine.sandbox.json("kernels")["kernels"][0]["bound"], "compute");
}

#[test]
fn ncu_leaves_machine_code_out_where_it_knows_how() {
    for flags in ["--import-sass", ""] {
        let machine = with_ncu(Machine::new()).with("NEWER_FLAGS", flags);
        machine.collect("--with ncu", STEPS, 0);
        assert_eq!(machine.calls_of("ncu").contains("--import-sass no"), !flags.is_empty());
    }
}

#[test]
fn launches_are_numbered_for_each_kernel_whatever_their_shapes() {
    let steps = "init ns=1 grid=7 [=4 kernel=_Z3hotPf ] ns=900000000 grid=9 [=3 kernel=_Z3hotPf ]";
    let machine = with_ncu(Machine::new());
    machine.collect("--with ncu", steps, 0);
    let calls = machine.calls_of("ncu");
    assert!(calls.contains(":^(5)$"), "{calls}");
}

#[test]
fn torch_s_profiler_says_that_it_is_writing() {
    let slow = "import time\ntorch.profile.stop = lambda _: time.sleep(1)\ntorch.cuda.synchronize()";
    with_script("", slow).run("collect --with torch -- train.py").exits(0).says("is gathering its events");
}

#[test]
fn adding_counters_uses_the_timeline_that_is_there() {
    let machine = with_ncu(Machine::new());
    machine.collect("", STEPS, 0);
    machine.collect("--add --with ncu", STEPS, 0);
    assert_eq!(column(&machine.sandbox.json("layers")["layers"], "source"), json!(["native", "ncu"]));
}

#[test]
fn a_phase_that_fails_is_kept_with_its_remedy_and_the_rest_stand() {
    let machine = Machine::new();
    machine
        .run(&format!("collect --deep -- program {STEPS}"))
        .exits(0)
        .says("The ncu phase failed: ncu was not found");
    for flags in ["", "--repeat 2"] {
        let error = machine.error(&format!("collect --json --with ncu {flags} -- program say=ran"));
        assert_eq!(error["code"], "ncu_missing");
    }
    let machine = machine.tool(
        "ncu",
        "[ $# = 1 ] && exit\necho '==ERROR== ERR_NVGPUCTRPERM' > \"$(after --log-file \"$@\")\"; exit 1",
    );
    assert_eq!(machine.collect("--deep", STEPS, 0)["launches"], 14);
    machine.sandbox.ok("stats").says("counters are closed").says("NVreg_RestrictProfilingToAdminUsers");
}

#[test]
fn deep_takes_the_timeline_then_operators_then_counters_and_notices_a_changed_target() {
    let steps = "init ns=9000 kernel=_Z3hotPf kernel=at::native::k";
    let machine =
        with_ncu(with_script(steps, "torch.cuda.synchronize()\nopen(__file__, 'a').write('# edited\\n')"));
    machine
        .run("collect --deep -- train.py")
        .exits(0)
        .says("profiler on, stacks True")
        .says("The target changed between the layers");
    assert_eq!(
        column(&machine.sandbox.json("layers")["layers"], "source"),
        json!(["native", "torch", "ncu"])
    );
    assert_eq!(machine.sandbox.json("breakdown aten::mm")["total_ns"], 9000);
}

#[test]
fn nsys_is_driven_and_its_result_imported() {
    let export = repository_file("examples/traces/clinic.sqlite.gz");
    let machine =
        Machine::new().tool("nsys", &format!("cp {} \"$(after -o \"$@\").nsys-rep\"", export.display()));
    assert_eq!(machine.collect("--with nsys", "say=x", 0)["launches"], 2379);
    assert!(machine.calls_of("nsys").contains("--cuda-graph-trace=node"));
    let machine = machine.tool("nsys", "touch \"$(after -o \"$@\").qdstrm\"");
    machine.run("collect --with nsys -- program").exits(2).says("Install libdw");
}

#[test]
fn protons_result_survives_an_exception_and_sys_exit() {
    for (ending, status) in [("raise ValueError", 1), ("sys.exit(4)", 4)] {
        let machine = with_script("", &format!("torch.cuda.synchronize()\n{ending}"));
        let summary = machine.run("collect --json --with proton -- train.py").exits(status).json();
        assert_eq!((&summary["source"], &summary["launches"]), (&json!("proton"), &json!(3)));
    }
}

#[test]
fn ops_turns_operators_on_at_import_without_starting_cuda_and_keeps_the_users_sitecustomize() {
    let machine =
        with_script(r#"init "push=aten::mm, seq = 1, op_id = 2, sizes = [[4, 4]]" kernel=k pop"#, "");
    machine.sandbox.write("site/sitecustomize.py", "print('own site')");
    let path = std::env::join_paths([repository_file("tests/stand_in/python"), machine.sandbox.path("site")])
        .unwrap();
    let machine = machine.with("PYTHONPATH", path);
    let run = machine.run("collect --json --ops -- python3 -m train").exits(0);
    assert_eq!(
        (run.stderr.as_str(), &run.json()["host_inflated"]),
        ("own site\noperators on, shapes True\nimported\noperators off\n", &json!(true))
    );
    assert_eq!(machine.sandbox.json("breakdown aten::mm")["launches"], 1);
    machine.run("collect --ops -- program init kernel=k").exits(0).says("--ops found no PyTorch operators");
}

#[test]
fn ops_can_leave_the_shapes_out() {
    with_script("init kernel=k", "")
        .run("collect --ops --no-shapes -- train.py")
        .exits(0)
        .says("shapes False");
}

#[test]
fn ops_reaches_the_threads_that_a_script_starts() {
    let script = "import threading\nthread = threading.Thread(target=print, args=['working'])\nthread.start()\nthread.join()";
    let run = with_script("init kernel=k", script).run("collect --ops -- train.py").exits(0);
    run.says("imported operators on, shapes True working operators off operators off");
}

#[test]
fn torch_s_profiler_stops_on_the_thread_that_started_it() {
    let script = "import threading\nthread = threading.Thread(target=torch.cuda.synchronize)\nthread.start()\nthread.join()\nprint('joined')";
    with_script("", script).run("collect --with torch -- train.py").exits(0).says("profiler off joined");
}

#[test]
fn workers_that_multiprocessing_forks_lose_nothing() {
    let script = "import ctypes, multiprocessing
def work():
    torch.cuda.synchronize()
    ctypes.CDLL('libcuda.so.1').cuInit(0)
    cupti = ctypes.CDLL('libcupti.so.13')
    cupti.stand_in_call(b'cudaLaunchKernel')
    cupti.stand_in_kernel(b'k', 1000)
for _ in range(2):
    worker = multiprocessing.get_context('fork').Process(target=work)
    worker.start()
    worker.join()";
    for flags in ["", "--with torch"] {
        let summary =
            with_script("", script).run(&format!("collect {flags} --json -- train.py")).exits(0).json();
        assert_eq!((&summary["launches"], &summary["warnings"]), (&json!(2), &json!([])), "{flags}");
    }
}

#[test]
fn a_script_with_its_own_profiler_is_told_why_its_trace_is_empty() {
    let machine = with_script("init kernel=k", "torch.profiler.profile().start()");
    machine.run("collect -- train.py").exits(0).says("The script ran torch.profiler itself");
    machine.run("collect --ops -- train.py").exits(0).says("operators off profiler on");
}

#[test]
fn a_cuda_source_is_compiled_outside_its_folder() {
    let machine = Machine::new()
        .tool("nvcc", &format!("cp {} \"$(after -o \"$@\")\"", BUILT.join("bin/program").display()));
    machine.sandbox.write("source/app.cu", "");
    assert_eq!(machine.run("collect --json -- source/app.cu init kernel=k").exits(0).json()["launches"], 1);
    assert!(machine.calls_of("nvcc").starts_with("-O2 -lineinfo -g"));
    assert_eq!(std::fs::read_dir(machine.sandbox.path("source")).unwrap().count(), 1);
    let machine = machine.tool("nvcc", "echo 'app.cu(1): error: expected a ;' >&2; exit 1");
    machine.run("collect -- source/app.cu").exits(2).says("expected a ;");
}

#[test]
fn check_gives_a_path_and_version_or_a_code_the_places_and_the_fix() {
    let machine = Machine::new().tool("ncu", "echo 'Version 2025.3.1.0 (build 1)'");
    let parts = &machine.run("check --json").exits(0).json()["components"];
    assert_eq!(
        [&row(parts, "name", "gpus")["version"], &row(parts, "name", "ncu")["version"]],
        ["Stand-in GPU", "2025.3.1.0"]
    );
    assert_eq!(row(parts, "name", "torch")["path"], json!(repository_file("tests/stand_in/python/torch")));
    let nsys = &row(parts, "name", "nsys")["issue"];
    assert_eq!(
        (&nsys["code"], &nsys["searched"]),
        (&json!("nsys_missing"), &json!([machine.sandbox.path("tools")]))
    );
    machine.with("DBG_GPU_LIBCUDA", "/nowhere").run("check").exits(1).says("Install the NVIDIA driver");
}

#[test]
fn libcupti_is_found_in_wheels_conda_and_the_toolkit() {
    let layouts = [
        ("PYTHONPATH", "nvidia/cu13/lib"),
        ("PYTHONPATH", "nvidia/cuda_cupti/lib"),
        ("CONDA_PREFIX", "lib"),
        ("CUDA_HOME", "extras/CUPTI/lib64"),
        ("CUDA_HOME", "targets/x86_64-linux/lib"),
    ];
    for (variable, folder) in layouts {
        let machine = Machine::new().with("LD_LIBRARY_PATH", BUILT.join("driver"));
        let root = machine.sandbox.path("root");
        let file = format!("root/{folder}/libcupti.so.13");
        machine.sandbox.write(&file, std::fs::read(BUILT.join("lib/libcupti.so.13")).unwrap());
        // Too new for the driver, so it is passed over.
        machine.sandbox.write(
            &format!("root/{folder}/libcupti.so.14"),
            std::fs::read(BUILT.join("lib/libcupti.so.13")).unwrap(),
        );
        let machine = machine.with(variable, root);
        assert_eq!(
            row(&machine.run("check --json").json()["components"], "name", "cupti")["path"],
            json!(machine.sandbox.path(&file))
        );
    }
}

#[test]
fn a_toolkit_that_is_too_new_for_the_driver_is_passed_over_under_each_of_its_names() {
    let machine = Machine::new().with("LD_LIBRARY_PATH", BUILT.join("driver"));
    let cupti = std::fs::read(BUILT.join("lib/libcupti.so.13")).unwrap();
    machine.sandbox.write("new/lib/libcupti.so.2027.1.0", &cupti);
    machine.sandbox.write("old/lib/libcupti.so.13", &cupti);
    for link in ["new/lib/libcupti.so.14", "new/lib/libcupti.so"] {
        std::os::unix::fs::symlink("libcupti.so.2027.1.0", machine.sandbox.path(link)).unwrap();
    }
    let [new, old] = ["new", "old"].map(|name| machine.sandbox.path(name));
    let parts = &machine.with("CUDA_HOME", new).with("CONDA_PREFIX", &old).run("check --json").json();
    assert_eq!(row(&parts["components"], "name", "cupti")["path"], json!(old.join("lib/libcupti.so.13")));
}

#[test]
fn a_library_whose_dependency_is_missing_is_told_from_a_missing_one() {
    let machine = Machine::new();
    let build = "cc -shared -fPIC -xc /dev/null -o libgone.so && cc -shared -fPIC -xc /dev/null -Wl,--no-as-needed -L. -lgone -o libcupti.so.13 && rm libgone.so";
    assert!(
        std::process::Command::new("sh")
            .args(["-c", build])
            .current_dir(machine.sandbox.path(""))
            .status()
            .unwrap()
            .success()
    );
    let path = machine.sandbox.path("libcupti.so.13");
    let error = machine.with("DBG_GPU_CUPTI", path).error("collect --json -- program");
    assert_eq!(error["code"], "cupti_dependency_missing");
    assert!(error["message"].as_str().unwrap().contains("libgone.so"));
}
