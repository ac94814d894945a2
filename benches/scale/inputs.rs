//! Large traces, made once under `target/tmp`. Together they take about 8 GB.

use crate::measure::Job;
use anyhow::Result;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

pub const TORCH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/traces/train.pt.trace.json.gz");
pub const NSYS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/traces/train.sqlite.gz");
const ENLARGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/enlarge.py");

pub struct Inputs(PathBuf);

/// Writes the events of a made-up PyTorch trace.
struct Events(BufWriter<File>);

impl Events {
    fn event(
        &mut self,
        category: &str,
        name: &str,
        start: u64,
        duration: u64,
        correlation: u64,
    ) -> Result<()> {
        let common = format!(r#""ph":"X","cat":"{category}","name":"{name}","pid":1,"tid":1"#);
        Ok(writeln!(
            self.0,
            r#"{{{common},"ts":{start},"dur":{duration},"args":{{"correlation":{correlation}}}}},"#
        )?)
    }

    fn launch(&mut self, kernel: &str, time: u64) -> Result<()> {
        self.event("cuda_runtime", "cudaLaunchKernel", time, 1, time)?;
        self.event("kernel", kernel, time + 2, 3, time)
    }

    fn region(&mut self, number: u64, start: u64, duration: u64) -> Result<()> {
        self.event("user_annotation", &format!("r{number}"), start, duration, 0)
    }
}

impl Inputs {
    pub fn new() -> Result<Self> {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scale");
        fs::create_dir_all(&folder)?;
        // The time of `list` must not depend on what an earlier run has left.
        if folder.join("store").exists() {
            fs::remove_dir_all(folder.join("store"))?;
        }
        Ok(Self(folder))
    }

    pub fn job(&self, program: &str, arguments: &[&str]) -> Job {
        Job {
            words: std::iter::once(&program).chain(arguments).map(|word| (*word).to_owned()).collect(),
            folder: self.0.clone(),
        }
    }

    pub fn dbg(&self, words: &str) -> Job {
        // A statement of `sql` is one argument.
        let parts = if words.starts_with("sql ") { 2 } else { usize::MAX };
        let words: Vec<_> = std::iter::once("gpu").chain(words.splitn(parts, ' ')).collect();
        self.job(&std::env::var("DBG_BINARY").unwrap_or(env!("CARGO_BIN_EXE_dbg").to_owned()), &words)
    }

    pub fn megabytes(&self, file: &str) -> Result<f64> {
        Ok(self.0.join(file).metadata()?.len() as f64 / 1e6)
    }

    /// The name of a file that `make` writes, unless an earlier run has.
    fn made(&self, name: String, make: impl FnOnce(&Path) -> Result<()>) -> Result<String> {
        if !self.0.join(&name).exists() {
            make(&self.0.join("draft"))?;
            fs::rename(self.0.join("draft"), self.0.join(&name))?;
        }
        Ok(name)
    }

    fn enlarged(&self, original: &str, copies: u32, extension: &str) -> Result<String> {
        let enlarge = self.job("python3", &[ENLARGE, original, &copies.to_string(), "draft"]);
        self.made(format!("x{copies}.{extension}"), |_| enlarge.output().map(drop))
    }

    pub fn torch(&self, copies: u32) -> Result<String> {
        self.enlarged(TORCH, copies, "json")
    }

    pub fn nsys(&self, copies: u32) -> Result<String> {
        self.enlarged(NSYS, copies, "sqlite")
    }

    /// The export, with its steps named as torch.profiler names them.
    pub fn nsys_numbered(&self, copies: u32) -> Result<String> {
        let plain = self.nsys(copies)?;
        self.made(format!("numbered-{plain}"), |path| {
            fs::copy(self.0.join(&plain), path)?;
            let rename = "UPDATE NVTX_EVENTS SET text = 'ProfilerStep#' || rowid WHERE text = 'step'";
            let steps = rusqlite::Connection::open(path)?.execute(rename, [])?;
            anyhow::ensure!(steps > 0, "the export has no steps to number");
            Ok(())
        })
    }

    pub fn torch_gzipped(&self) -> Result<String> {
        let plain = self.torch(100)?;
        self.made(format!("{plain}.gz"), |path| {
            let mut packer =
                flate2::write::GzEncoder::new(File::create(path)?, flate2::Compression::default());
            std::io::copy(&mut File::open(self.0.join(&plain))?, &mut packer)?;
            Ok(packer.try_finish()?)
        })
    }

    /// A folder of traces that have their ranks in their names.
    pub fn ranks(&self, count: u32) -> Result<String> {
        let one = self.0.join(self.torch(10)?);
        self.made(format!("ranks{count}"), |folder| {
            fs::create_dir(folder)?;
            (0..count).try_for_each(|rank| Ok(fs::hard_link(&one, folder.join(format!("rank{rank}.json")))?))
        })
    }

    fn made_up(&self, name: &str, write: fn(&mut Events) -> Result<()>) -> Result<String> {
        self.made(format!("{name}.json"), |path| {
            let mut events = Events(BufWriter::new(File::create(path)?));
            write!(events.0, r#"{{"traceEvents":["#)?;
            write(&mut events)?;
            write!(events.0, "{{}}]}}")?;
            Ok(events.0.flush()?)
        })
    }

    pub fn shapes(&self) -> Result<[(&'static str, String); 3]> {
        let many = |events: &mut Events| {
            (0..1_000_000).try_for_each(|at| {
                events.region(at, 10 + 10 * at, 8).and_then(|()| events.launch("k", 11 + 10 * at))
            })
        };
        let deep = |events: &mut Events| {
            (0..10_000).try_for_each(|at| events.region(at, 10 + 10 * at, 4_000_000 - 20 * at))?;
            (0..500_000).try_for_each(|at| events.launch("k", 11 + 10 * at))
        };
        let distinct = |events: &mut Events| {
            events.region(0, 1, 2_000_000)?;
            (0..100_000).try_for_each(|at| {
                events.launch(&format!("void n{at}::k<float, {}>(float*)", at % 7), 11 + 10 * at)
            })
        };
        Ok([
            ("a million distinct ranges", self.made_up("many", many)?),
            ("ranges nested 10,000 deep", self.made_up("deep", deep)?),
            ("100,000 distinct kernels", self.made_up("distinct", distinct)?),
        ])
    }
}
