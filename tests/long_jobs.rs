//! Jobs that do not end: `--stop`, the size limit, `--standby` and `capture`, against the stand-ins.

use crate::common::{Run, column, row};
use crate::stand_in::Machine;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

/// A launch every 5 ms, for ten minutes.
const ENDLESS: &str = "[=120000 kernel=k sleep=5 ]";

fn warnings(summary: &Value) -> Value {
    column(&summary["warnings"], "code")
}

fn signal(name: &str, pid: &str) -> bool {
    Command::new("sh").args(["-c", &format!("kill -{name} {pid} 2>/dev/null")]).status().unwrap().success()
}

fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z"))
}

#[track_caller]
fn wait_until(mut is_true: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_true() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn stop_ends_the_program_and_all_that_it_started_and_answers_in_full() {
    let machine = Machine::new();
    let script = format!("sleep 600 & echo $! > helper; program init {ENDLESS}; echo went on");
    let run = machine.run(&format!("collect --duration 2 --stop --json -- sh -c '{script}'")).exits(0);
    let summary = run.json();
    assert!((1..=450).contains(&summary["launches"].as_u64().unwrap()));
    assert_eq!(warnings(&summary), json!([]));
    assert_eq!(summary["meta"]["status"], "ok");
    assert!(!run.stderr.contains("went on"));
    assert!(!is_running(&std::fs::read_to_string(machine.sandbox.path("helper")).unwrap()));
}

#[test]
fn stop_lets_the_program_clean_up_and_keeps_a_failure_that_came_first() {
    let machine = Machine::new();
    let script = format!("trap \"sleep 0.3; echo saved; exit 3\" TERM; program init {ENDLESS} & wait");
    machine.run(&format!("collect --duration 2 --stop -- sh -c '{script}'")).exits(0).says("saved");
    machine.collect("--duration 600 --stop", "init kernel=k exit=7", 7);
    assert_eq!(machine.error("collect --json --stop -- program")["code"], "usage");
}

#[test]
fn a_recording_stops_at_its_size_and_the_program_runs_on() {
    let machine = Machine::new();
    let steps = "init [=30000 kernel=early ] echo [=30000 kernel=late alloc=8 ] say=done";
    let mut command = machine.command(&format!("collect --max-mib 1 --json -- program {steps}"));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(said.next().unwrap().unwrap().contains("stopped at its limit of 1.00 MiB"));
    std::thread::sleep(Duration::from_secs(2));
    child.stdin.take().unwrap().write_all(b"go on\n").unwrap();
    assert_eq!(said.last().unwrap().unwrap(), "done");
    let summary = Run::from(child.wait_with_output().unwrap()).exits(0).json();
    assert_eq!(warnings(&summary), json!(["size_limit"]));
    assert_eq!(column(&machine.sandbox.json("kernels")["kernels"], "name"), json!(["early"]));
    assert_eq!(machine.sandbox.json("sql 'SELECT * FROM allocations'")["rows"], json!([]));
}

/// `collect --standby`. It is ended when it is dropped.
struct Job {
    machine: Machine,
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Job {
    /// Returns when the command has printed a line.
    fn start(flags: &str, command: &str) -> Self {
        let machine = Machine::new();
        let mut collect = machine.command(&format!("collect --standby {flags} -- {command}"));
        collect.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        let mut child = collect.spawn().unwrap();
        let mut job = Self { machine, output: BufReader::new(child.stdout.take().unwrap()), child };
        job.line();
        job
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.output.read_line(&mut line).unwrap(), 0);
        line
    }

    /// Lets it pass its next `echo`.
    fn go_on(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        self.line();
    }

    fn capture(&self, seconds: f64) -> Command {
        self.machine.command(&format!("capture {} --duration {seconds} --json", self.child.id()))
    }

    fn captured(&self) -> Value {
        Run::from(self.capture(1.0).output().unwrap()).exits(0).json()
    }

    /// The paths and sizes of its spools, at a depth beneath TMPDIR: 3 for its own, and 4 for a take's.
    fn spools(&self, depth: &str) -> String {
        let mut find = Command::new("find");
        find.arg(self.machine.sandbox.path("tmp")).args(["-mindepth", depth, "-maxdepth", depth]);
        Run::from(find.args(["-name", "*.spool", "-size", "+0", "-printf", "%p %s\n"]).output().unwrap())
            .stdout
    }

    /// Returns once a process records for it.
    fn long_capture(&self) -> Child {
        let before = self.spools("4");
        let capture = self.capture(600.0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until(|| !["", &before].contains(&self.spools("4").as_str()));
        // The window opens just after the spool is made.
        std::thread::sleep(Duration::from_millis(300));
        capture
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        signal("KILL", &format!("-{}", self.child.id()));
        self.child.wait().unwrap();
    }
}

fn interrupt(capture: Child) -> Value {
    assert!(signal("INT", &capture.id().to_string()));
    Run::from(capture.wait_with_output().unwrap()).exits(0).json()
}

#[test]
fn each_capture_has_the_work_of_its_window_and_of_no_other() {
    for flags in ["", "--light"] {
        let steps = "init alloc=4096 kernel=before say=ready \
                     echo [=5 push=step kernel=both pop ] kernel=first say=done \
                     echo alloc=100 kernel=between say=done \
                     echo [=7 push=step kernel=both pop ] push=outlasts say=done echo exit=5";
        let mut job = Job::start(flags, &format!("program {steps}"));
        let advance = |job: &mut Job| {
            job.go_on();
            job.line();
        };
        let capture = job.long_capture();
        advance(&mut job);
        assert_eq!(interrupt(capture)["launches"], 6);
        advance(&mut job);
        let capture = job.long_capture();
        advance(&mut job);
        let second = interrupt(capture);
        assert_eq!(warnings(&second), json!([]));
        assert_eq!([&second["launches"], &second["steps"]["count"]], [7, 7]);
        assert_eq!(second["gpus"], json!(["Stand-in GPU"]));
        let sandbox = &job.machine.sandbox;
        assert_eq!(column(&sandbox.json("kernels")["kernels"], "name"), json!(["both"]));
        assert_eq!(sandbox.json("memory")["peak_bytes"], 4196);
        assert_eq!(sandbox.json("stats -s previous")["launches"], 6);
        job.go_on();
        assert_eq!(job.child.wait().unwrap().code(), Some(5));
        assert_eq!(std::fs::read_dir(job.machine.sandbox.path("tmp")).unwrap().count(), 0);
    }
}

#[test]
fn a_job_on_standby_writes_nothing_as_it_runs() {
    let mut job = Job::start(
        "",
        "program init kernel=k sleep=1000 say=ready echo [=50000 push=a kernel=k alloc=8 pop ] sleep=500 say=done echo",
    );
    let before = job.spools("3");
    job.go_on();
    job.line();
    assert_ne!(before, "");
    assert_eq!(job.spools("3"), before);
}

#[test]
fn a_capture_has_every_rank_and_is_found_by_any_process_of_the_job() {
    let rank = |rank| format!("RANK={rank} program init say=ready {ENDLESS} &");
    let mut job = Job::start("", &format!("sh -c '{} {} echo $! > rank; wait'", rank(0), rank(1)));
    job.line();
    let pid = std::fs::read_to_string(job.machine.sandbox.path("rank")).unwrap();
    // From another terminal, with another TMPDIR and no GPU library.
    let elsewhere = crate::common::Sandbox::new();
    let summary = elsewhere.json(&format!("capture {pid} --duration 1 --save now"));
    assert_eq!(column(&summary["devices"], "rank"), json!([0, 1]));
    assert_eq!(warnings(&summary), json!([]));
    assert_eq!(elsewhere.json("lines -s now")["attributed_pct"], 100.0);

    assert!(signal("STOP", pid.trim()));
    assert_eq!(warnings(&job.captured()), json!(["rank_missing"]));
}

#[test]
fn a_process_that_does_not_answer_is_reported() {
    let script = format!("program init kernel=k sleep=1000 say=ready raise=19 & program init {ENDLESS}");
    let job = Job::start("", &format!("sh -c '{script}'"));
    assert_eq!(warnings(&job.captured()), json!(["process_missing"]));
}

#[test]
fn a_capture_waits_a_while_for_running_kernels() {
    for (busy_ms, expected) in [(800, json!([])), (600_000, json!(["unfinished_work"]))] {
        let mut job =
            Job::start("", &format!("program init say=ready echo kernel=k busy={busy_ms} say=done echo"));
        let capture = job.long_capture();
        job.go_on();
        job.line();
        let summary = interrupt(capture);
        assert_eq!(summary["launches"], 1);
        assert_eq!(warnings(&summary), expected);
    }
}

#[test]
fn a_job_that_ends_during_a_capture_leaves_what_it_did() {
    let mut job = Job::start("", "program init say=ready echo [=3 kernel=k ]");
    let capture = job.long_capture();
    job.go_on();
    let summary = Run::from(capture.wait_with_output().unwrap()).exits(0).json();
    assert_eq!(summary["launches"], 3);
    assert_eq!(warnings(&summary), json!(["job_ended"]));
    assert!(job.child.wait().unwrap().success());
}

#[test]
fn one_capture_runs_at_a_time_and_one_that_is_killed_lets_the_job_sleep_again() {
    let job = Job::start("", &format!("program init say=ready {ENDLESS}"));
    let mut first = job.long_capture();
    assert_eq!(
        Run::from(job.capture(1.0).output().unwrap()).exits(2).json()["error"]["code"],
        "already_recording"
    );
    first.kill().unwrap();
    first.wait().unwrap();
    wait_until(|| {
        let before = job.spools("4");
        std::thread::sleep(Duration::from_millis(500));
        job.spools("4") == before
    });
    assert_eq!(warnings(&job.captured()), json!([]));
}

#[test]
fn a_capture_that_cannot_be_had_says_why() {
    let code =
        |job: &Job| Run::from(job.capture(0.3).output().unwrap()).exits(2).json()["error"]["code"].clone();
    let idle = Job::start("", "program init kernel=k say=ready echo");
    assert_eq!(code(&idle), "no_kernels");
    let taken = Job::start("", "env STAND_IN_TAKEN=1 program init say=ready echo");
    assert_eq!(code(&taken), "profiler_conflict");

    let mut edit = Command::new("find");
    edit.arg(taken.machine.sandbox.path("tmp")).args(["-name", "*subject.json", "-exec", "sh", "-c"]);
    assert!(edit.args([r#"echo '{"version": "0.0.1"}' > "$0""#, "{}", ";"]).status().unwrap().success());
    Run::from(taken.capture(0.3).output().unwrap()).exits(2).says("started by dbg \"0.0.1\"");

    let sandbox = &idle.machine.sandbox;
    assert_eq!(sandbox.error("capture --duration 1"), "ambiguous_name");
    assert_eq!(sandbox.error(&format!("capture {} --duration 1", std::process::id())), "not_on_standby");
    assert_eq!(sandbox.error("capture 4194305 --duration 1"), "not_on_standby");
    assert_eq!(sandbox.error("capture --duration 0"), "usage");
    assert_eq!(idle.machine.error("collect --json --standby --duration 1 -- program")["code"], "usage");
}

#[test]
fn a_job_s_folder_is_its_owner_s_alone_and_it_has_no_socket() {
    let job = Job::start("", "sh -c 'echo $$ > pid; exec program init say=ready echo'");
    let mut find = Command::new("find");
    find.arg(job.machine.sandbox.path("tmp")).args(["-mindepth", "1", "-maxdepth", "1", "-printf", "%m"]);
    assert_eq!(Run::from(find.output().unwrap()).stdout, "700");
    let program = std::fs::read_to_string(job.machine.sandbox.path("pid")).unwrap();
    for pid in [job.child.id().to_string().as_str(), program.trim()] {
        let files = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let mut files = files.filter_map(|file| std::fs::read_link(file.unwrap().path()).ok());
        assert!(!files.any(|file| file.to_string_lossy().starts_with("socket:")));
    }
}

#[test]
fn each_capture_has_a_tensor_peak_of_its_own_with_the_lines_of_earlier_tensors() {
    let folder = crate::common::repository_file("tests/stand_in").display().to_string();
    let library = crate::stand_in::BUILT.join("torch/lazy/libc10_cuda.so");
    let script = format!("{folder}/programs/blocks.py {} serves 6000", library.display());
    let job = Job::start("", &format!("env PYTHONPATH={folder}/site-packages python3 {script}"));
    let peaks = [(); 2].map(|()| {
        let peak = job.captured()["tensor_peak_bytes"].as_u64().unwrap();
        let memory = job.machine.sandbox.json("memory");
        let holders = memory["holders"].as_array().unwrap();
        assert_eq!(holders.iter().map(|holder| holder["bytes"].as_u64().unwrap()).sum::<u64>(), peak);
        assert!(holders.iter().any(|own| own["bytes"] == 40 << 20 && own["source_line"].is_string()));
        assert!(row(&memory["roles"], "role", "unknown")["bytes"].as_u64().unwrap() >= 9 << 20);
        assert_eq!(memory["growth"][0]["bytes_per_step"], 64 << 10);
        peak
    });
    // Before the first capture, the program held 300 and 500 MiB more for a moment.
    assert!(69 << 20 < peaks[0] && peaks[0] < peaks[1] && peaks[1] < 300 << 20, "{peaks:?}");
}
