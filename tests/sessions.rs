//! Named sessions, and the promise that a stored session keeps opening.

use crate::common::{Sandbox, Trace, column, repository_file};
use serde_json::{Value, json};

/// A sandbox with `1.json`, `2.json` and `3.json`, which have that many launches.
fn numbered() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut trace = Trace::new();
    for count in 1..=3 {
        sandbox.write(
            &format!("{count}.json"),
            trace.kernel("k", f64::from(count), f64::from(count) + 1.0, 0.5).json(),
        );
    }
    sandbox
}

fn launches(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.json(&format!("stats {flags}"))["launches"].clone()
}

fn edit(sandbox: &Sandbox, file: &str, sql: &str) {
    sandbox.write("edited.gpu.db", std::fs::read(sandbox.path(file)).unwrap());
    rusqlite::Connection::open(sandbox.path("edited.gpu.db")).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn the_last_two_recordings_are_kept_and_load_moves_nothing() {
    let sandbox = numbered();
    ["import 1.json --save one", "import 2.json", "import 3.json", "load one"]
        .iter()
        .for_each(|words| drop(sandbox.ok(words)));
    assert_eq!(
        ["", "-s latest", "-s previous"].map(|flags| launches(&sandbox, flags)),
        [1, 3, 2].map(Value::from)
    );
    sandbox.ok("save copy");
    assert_eq!(launches(&sandbox, "-s copy"), 1);
    sandbox.ok("rm one");
    assert_eq!(launches(&sandbox, ""), 3);
    sandbox.ok("load 2.json");
    assert_eq!(launches(&sandbox, ""), 2);
    sandbox.ok("import 1.json");
    assert_eq!(launches(&sandbox, ""), 1);
    assert_eq!(column(&sandbox.json("list")["sessions"], "name"), json!(["latest", "previous", "copy"]));
    sandbox.run("rm one").exits(2).says("copy, latest, previous");
}

#[test]
fn a_saved_session_changes_only_by_force() {
    let sandbox = numbered();
    sandbox.ok("import 1.json --save kept");
    let before = std::fs::read(sandbox.path("store/kept.gpu.db")).unwrap();
    assert_eq!([sandbox.error("import absent --save kept"), sandbox.error("save kept")], ["name_taken"; 2]);
    sandbox.ok("import --add --runs 2.json");
    assert_eq!(std::fs::read(sandbox.path("store/kept.gpu.db")).unwrap(), before);
    assert_eq!([launches(&sandbox, ""), launches(&sandbox, "--run 1")], [2, 1].map(Value::from));
    assert_eq!(sandbox.error("stats -s previous"), "no_session");
    sandbox.ok("save kept --force");
    assert_eq!(launches(&sandbox, "-s kept"), 2);
}

#[test]
fn two_traces_of_one_source_and_rank_must_be_called_runs() {
    let sandbox = numbered();
    sandbox.run("import 1.json 2.json").exits(2).says("--runs");
    sandbox.ok("import --runs 1.json 2.json 3.json").says("This is run 3");
    assert_eq!(sandbox.error("stats --run 4"), "no_data");
}

#[test]
fn a_failed_import_leaves_the_earlier_sessions_untouched() {
    let sandbox = numbered();
    ["import 1.json", "import 2.json"].iter().for_each(|words| drop(sandbox.ok(words)));
    ["import 3.json absent", "import --add 3.json"]
        .iter()
        .for_each(|words| drop(sandbox.run(words).exits(2)));
    assert_eq!([launches(&sandbox, ""), launches(&sandbox, "-s previous")], [2, 1].map(Value::from));
}

#[test]
fn a_name_cannot_leave_the_store_or_take_a_reserved_one() {
    let sandbox = numbered();
    sandbox.ok("import 1.json");
    sandbox.write("outside.gpu.db", "mine");
    for words in [
        "save ../outside --force",
        "save /tmp/x",
        "save a/b",
        "save ..",
        "save .lock",
        "save ''",
        "save latest --force",
        "rm ../outside",
        "import 2.json --save previous",
    ] {
        assert_eq!(sandbox.error(words), "bad_name", "{words}");
    }
    assert_eq!(std::fs::read(sandbox.path("outside.gpu.db")).unwrap(), b"mine");
}

#[test]
fn sessions_live_at_the_git_root_and_stay_out_of_git() {
    let sandbox = numbered();
    let git = |words: &str| {
        String::from_utf8(
            std::process::Command::new("git")
                .args(words.split(' '))
                .current_dir(sandbox.path(""))
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    git("init");
    for words in ["import ../1.json", "save main --summary"] {
        assert!(
            sandbox
                .command(words)
                .env_remove("DBG_GPU_DIR")
                .current_dir(sandbox.path("tmp"))
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    assert!(sandbox.path(".dbg/gpu/latest.gpu.db").exists());
    assert_eq!(git("status --porcelain -uall .dbg"), "?? .dbg/gpu/main.gpu.json\n");
}

#[test]
fn a_session_of_a_newer_format_is_refused() {
    let sandbox = numbered();
    sandbox.ok("import 1.json");
    edit(&sandbox, "store/latest.gpu.db", "PRAGMA user_version = 3");
    sandbox.run("stats -s edited.gpu.db").exits(2).says("format version 3").says("Upgrade dbg");
    assert_eq!(sandbox.error("import edited.gpu.db"), "newer_format");
}

#[test]
fn a_damaged_session_gives_an_error_that_names_it() {
    let sandbox = numbered();
    sandbox.ok("import 3.json");
    for sql in [
        "DELETE FROM work WHERE id = 2",
        "UPDATE work SET variant = 99",
        "UPDATE work SET start = 'x'",
        "DROP TABLE tally",
        "DELETE FROM part",
        "DELETE FROM layer",
    ] {
        sandbox.forge("store/latest.gpu.db", "edited.gpu.db", sql);
        sandbox.run("timeline -s edited.gpu.db").exits(2).says("the session edited.gpu.db is damaged");
    }
    let whole = std::fs::read(sandbox.path("store/latest.gpu.db")).unwrap();
    for length in [0, 50, 1000, whole.len() / 2, whole.len() - 1] {
        sandbox.write("store/cut.gpu.db", &whole[..length]);
        sandbox.run("stats -s cut").exits(2).says("the session cut is damaged");
    }
    sandbox.ok("list").says("latest").says("the session cut is damaged");
}

#[test]
fn sql_and_save_notice_a_block_of_zeros() {
    let sandbox = numbered();
    sandbox.ok("import 3.json --save good");
    let path = sandbox.path("store/good.gpu.db");
    let db = rusqlite::Connection::open(format!("file:{}?immutable=1", path.display())).unwrap();
    let sql = "SELECT rootpage * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'variant'";
    let end = db.query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap() as usize;
    let mut bytes = std::fs::read(path).unwrap();
    bytes[end - 4096..end].fill(0);
    sandbox.write("zeroed.gpu.db", bytes);
    for words in ["sql 'SELECT count(*) FROM launches'", "save good --force"] {
        sandbox
            .run(&format!("{words} -s zeroed.gpu.db"))
            .exits(2)
            .says("the session zeroed.gpu.db is damaged");
    }
    assert_eq!(launches(&sandbox, "-s good"), 3);
}

#[test]
fn a_flipped_bit_is_an_error_or_changes_nothing() {
    let sandbox = numbered();
    sandbox.ok("import 3.json --save good");
    let whole = std::fs::read(sandbox.path("store/good.gpu.db")).unwrap();
    let questions = ["stats", "timeline", "sql 'SELECT * FROM launches'"];
    let ask = |bytes: &[u8], question| {
        sandbox.write("flipped.gpu.db", bytes);
        sandbox.run(&format!("{question} -s flipped.gpu.db --json"))
    };
    let answers = questions.map(|question| ask(&whole, question).exits(0).stdout.clone());
    // Most of a small session is empty, so the flips go to the header and to bytes that are in use.
    let used: Vec<usize> = (0..whole.len()).filter(|at| whole[*at] != 0).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let header = [16, 18, 20, 27, 31, 63, 95];
    let places = header.into_iter().chain((0..60).map(|_| used[random.usize(..used.len())]));
    let mut noticed = 0;
    for at in places {
        let mut bytes = whole.clone();
        bytes[at] ^= 4;
        for (question, answer) in questions.iter().zip(&answers) {
            let run = ask(&bytes, question);
            if run.stdout != *answer {
                run.exits(2);
                noticed += 1;
            }
        }
        sandbox.run("save copy -s flipped.gpu.db").exits(2);
    }
    assert!(noticed > 100, "{noticed}");
}

#[test]
fn a_session_that_another_sqlite_rewrote_is_derived_anew_and_is_no_damage() {
    let sandbox = numbered();
    sandbox.ok("import 3.json");
    for sql in ["VACUUM", "CREATE INDEX mine ON work (start); DELETE FROM tally"] {
        edit(&sandbox, "store/latest.gpu.db", sql);
        assert_eq!(sandbox.json("kernels -s edited.gpu.db")["kernels"], sandbox.json("kernels")["kernels"]);
    }
}

#[test]
fn the_views_and_triggers_of_someone_elses_session_are_not_trusted() {
    let sandbox = numbered();
    sandbox.ok("import 3.json");
    let endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT x FROM n";
    let sql = format!(
        "DROP VIEW launches; CREATE VIEW launches AS {endless}; CREATE TRIGGER t AFTER INSERT ON layer BEGIN DELETE FROM work; END"
    );
    sandbox.forge("store/latest.gpu.db", "edited.gpu.db", &sql);
    assert_eq!(
        sandbox.json("sql 'SELECT count(*) AS n FROM launches' -s edited.gpu.db")["rows"],
        json!([{"n": 3}])
    );
    std::fs::rename(sandbox.path("edited.gpu.db"), sandbox.path("store/latest.gpu.db")).unwrap();
    sandbox.ok("import --add --runs 1.json");
    assert_eq!(sandbox.json("sql 'SELECT count(*) AS n FROM launches'")["rows"], json!([{"n": 4}]));

    edit(
        &sandbox,
        "store/latest.gpu.db",
        &format!(
            "DROP TABLE failure; CREATE VIEW failure AS SELECT x AS id, '' AS phase, '' AS error FROM ({endless})"
        ),
    );
    assert_eq!(sandbox.error("stats -s edited.gpu.db"), "damaged_session");
}

/// Later releases may add fields, so only those that were there must match.
#[track_caller]
fn assert_holds(answer: &Value, expected: &Value, at: &str) {
    match (answer, expected) {
        (Value::Object(answer), Value::Object(expected)) => {
            expected.iter().for_each(|(key, value)| {
                assert_holds(answer.get(key).unwrap_or(&json!("absent")), value, &format!("{at}.{key}"))
            });
        }
        (Value::Array(answer), Value::Array(expected)) if answer.len() == expected.len() => {
            answer.iter().zip(expected).for_each(|(answer, expected)| assert_holds(answer, expected, at));
        }
        _ => assert_eq!(answer, expected, "{at}"),
    }
}

/// The files in tests/data/sessions are never regenerated: they stand for what users have stored.
#[test]
fn a_session_and_a_summary_of_each_format_give_their_answers_also_when_derived_anew() {
    for format in ["format-1", "format-2"] {
        let file = |suffix: &str| format!("tests/data/sessions/{format}.{suffix}");
        let read = |suffix: &str| std::fs::read(repository_file(&file(suffix))).unwrap();
        let sandbox = Sandbox::new();
        sandbox.write("stored.gpu.db", zstd::decode_all(&read("gpu.db.zst")[..]).unwrap());
        sandbox.copy(&file("gpu.json"));
        edit(
            &sandbox,
            "stored.gpu.db",
            "UPDATE layer SET derived_version = 0; DELETE FROM tally; DELETE FROM context; UPDATE kernel SET short = '', class = 'gone'",
        );
        let answers: Value = serde_json::from_slice(&read("answers.json")).unwrap();
        for session in ["stored.gpu.db", "edited.gpu.db"] {
            for (words, expected) in answers.as_object().unwrap() {
                assert_holds(&sandbox.json(&format!("{words} -s {session}")), expected, words);
            }
            assert_eq!(sandbox.json(&format!("diff {format}.gpu.json {session}"))["gpu"]["delta_ns"], 0);
        }
    }
}
