//! The time and the peak memory of a process.

use anyhow::{Result, ensure};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub megabytes: f64,
}

pub struct Job {
    pub words: Vec<String>,
    pub folder: PathBuf,
}

impl Job {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir(&self.folder).env("DBG_GPU_DIR", "store");
        command
    }

    pub fn output_whatever_the_status(&self) -> Result<String> {
        Ok(String::from_utf8(self.command().output()?.stdout)?)
    }

    pub fn output(&self) -> Result<String> {
        let output = self.command().output()?;
        ensure!(
            output.status.success(),
            "{:?} failed: {}",
            self.words,
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    #[allow(unsafe_code)]
    pub fn cost(&self) -> Result<Cost> {
        let started = Instant::now();
        let child = self.command().stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let mut status = 0;
        // SAFETY: `rusage` is plain data, for which zeros are valid, and the process is our own child.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage);
            usage
        };
        ensure!(status == 0, "{:?} failed", self.words);
        Ok(Cost {
            seconds: started.elapsed().as_secs_f64(),
            megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6,
        })
    }
}

/// The median time and the largest memory.
fn usual(mut runs: Vec<Cost>) -> Cost {
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let megabytes = runs.iter().map(|run| run.megabytes).fold(0.0, f64::max);
    Cost { seconds: runs[runs.len() / 2].seconds, megabytes }
}

/// Runs the jobs in turn, `rounds` times, since the machine's speed drifts. Gives each one's usual cost.
pub fn in_turn<'a>(jobs: impl IntoIterator<Item = &'a Job>, rounds: usize) -> Result<Vec<Cost>> {
    let jobs = Vec::from_iter(jobs);
    let mut runs = vec![Vec::new(); jobs.len()];
    for _ in 0..rounds {
        for (job, own) in jobs.iter().zip(&mut runs) {
            own.push(job.cost()?);
        }
    }
    Ok(runs.into_iter().map(usual).collect())
}

/// The same for a fixed number of jobs.
pub fn alternate<const N: usize>(jobs: [Job; N], rounds: usize) -> Result<[Cost; N]> {
    let costs = in_turn(&jobs, rounds)?;
    Ok(std::array::from_fn(|at| costs[at]))
}

/// The same, and the cost of a peer that takes its turn too, where it is installed.
pub fn with_peer(jobs: &[Job], peer: Option<&Job>, rounds: usize) -> Result<(Vec<Cost>, Option<Cost>)> {
    let mut costs = in_turn(jobs.iter().chain(peer), rounds)?;
    let peer = peer.and_then(|_| costs.pop());
    Ok((costs, peer))
}
