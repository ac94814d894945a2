//! The Python package, the plugin and long jobs on a real GPU. They need a python3 with torch, pytest and the wheel.

use crate::common::{Run, Sandbox, column, row};
use crate::gpu::workloads;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

const MODEL: &str = "import torch
model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU()).cuda()
batch = torch.ones(64, 256, device='cuda')
def step(logs=False):
    loss = model(batch).sum()
    loss.backward()
    if logs:
        print(loss.item())
step()
";

fn python(sandbox: &Sandbox, words: &[&str]) -> Run {
    let mut command = Command::new("python3");
    command.args(words).current_dir(sandbox.path("")).env("DBG_GPU_DIR", sandbox.path("store"));
    let run = Run::from(command.output().unwrap());
    println!("{}{}", run.stdout, run.stderr);
    run
}

#[test]
#[ignore = "needs a GPU"]
fn a_process_records_itself_twice_after_cuda_has_started() {
    let sandbox = workloads(&[]);
    sandbox.write("model.py", MODEL);
    let script = "import dbg_gpu, model
for count in (2, 6):
    with dbg_gpu.record() as run:
        for _ in range(count):
            model.step()
    print(run, run.text('lines'))
    run.save(f'steps-{count}')
    model.step()
";
    sandbox.write("twice.py", script);
    python(&sandbox, &["twice.py"]).exits(0);
    let launches = ["steps-2", "steps-6"].map(|name| {
        let summary = sandbox.json(&format!("stats -s {name}"));
        assert_eq!(summary["warnings"], json!([]));
        assert!(summary["gpus"][0].as_str().unwrap().contains("NVIDIA"));
        assert_eq!(sandbox.json(&format!("syncs -s {name}"))["count"], 0);
        let lines = sandbox.json(&format!("lines -s {name}"));
        assert!(
            row(&lines["lines"], "source_line", "model.py(5): step")["backward_ns"].as_u64().unwrap() > 0
        );
        summary["launches"].as_u64().unwrap()
    });
    assert_eq!(3 * launches[0], launches[1]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_budget_fails_on_a_planted_item_and_names_it() {
    let sandbox = workloads(&[]);
    sandbox.write("model.py", MODEL);
    let tests = "import model, pytest
@pytest.mark.parametrize('logs', [False, True])
@pytest.mark.gpu_budget(syncs=0, peak_memory='1 GiB')
def test_step(logs):
    model.step(logs)
";
    sandbox.write("test_model.py", tests);
    python(&sandbox, &["-m", "pytest", "-q"])
        .exits(1)
        .says("1 failed, 1 passed")
        .says("model.py:8 print(loss.item())");
}

/// A launch that is made just as a window opens or closes may lack its call, or its kernel.
fn assert_window_is_whole(sandbox: &Sandbox, name: &str) {
    assert!(sandbox.json(&format!("lines -s {name}"))["attributed_pct"].as_f64().unwrap() > 99.0);
    let warnings = sandbox.json(&format!("stats -s {name}"))["warnings"].take();
    println!("{}", column(&warnings, "message"));
    let is_of_an_edge =
        |warning: &Value| warning["code"] == "no_launch_call" || warning["code"] == "missing_ends";
    assert!(warnings.as_array().unwrap().iter().all(is_of_an_edge), "{warnings}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_running_job_is_captured_twice() {
    let sandbox = workloads(&[]);
    sandbox.write("endless.py", format!("{MODEL}print(flush=True)\nwhile True:\n    step()\n"));
    let mut job = sandbox.command("collect --standby -- endless.py").stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(job.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let captures = ["first", "second"]
        .map(|name| sandbox.run(&format!("capture {} --duration 2 --save {name}", job.id())));
    let has_run_on = job.try_wait().unwrap().is_none();
    Command::new("sh").args(["-c", &format!("kill {}", job.id())]).status().unwrap();
    job.wait().unwrap();
    for capture in captures {
        println!("{}", capture.exits(0).stdout);
    }
    assert!(has_run_on);
    for name in ["first", "second"] {
        assert_window_is_whole(&sandbox, name);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn stop_answers_in_full() {
    let sandbox = workloads(&[]);
    let summary =
        sandbox.ok("collect --delay 20 --duration 2 --stop --json -- train.py --steps 1000000").json();
    assert!(summary["steps"]["steady"].as_u64().unwrap() > 10);
    assert_window_is_whole(&sandbox, "latest");
}
