//! `history`.

use super::Status;
use super::options::{Output, key_and_value};
use crate::diff::{Config, Percent};
use crate::export::Target;
use crate::history::{self, Layout, Outcome, Request};
use crate::render::html;
use crate::store::Catalogue;
use crate::units::counted;
use anyhow::Result;
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
#[command(after_help = "Examples:
  dbg gpu history
  dbg gpu history artifacts/ --kernel flash_fwd --tag model=gpt
  dbg gpu history artifacts/ --by machine --pivot variant --baseline variant=fp32
  dbg gpu history artifacts/ -o history.html")]
pub struct History {
    /// Folders to search for sessions and summaries, or such files [default: the saved ones]
    #[arg(value_name = "DIR")]
    places: Vec<PathBuf>,
    /// Follow this kernel's time instead of all GPU work
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// The least move that counts as a change [default: that of `diff`, 2]
    #[arg(long, value_name = "PERCENT")]
    threshold: Option<Percent>,
    /// The keys that part one trend from another [default: machine, GPU, command and all tags]
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    series: Vec<String>,
    /// Write a dashboard to this HTML file. `-` is standard output
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    file: Option<PathBuf>,
    /// A row for each combination of these: tags, machine, host, gpu, driver, cuda, commit, target
    #[arg(long, value_name = "KEYS", value_delimiter = ',', help_heading = "Leaderboard")]
    by: Vec<String>,
    /// Put this tag's values side by side
    #[arg(long, value_name = "TAG", help_heading = "Leaderboard")]
    pivot: Option<String>,
    /// Add each cell's speed-up over the one with this value
    #[arg(long, value_name = "TAG=VALUE", value_parser = key_and_value, help_heading = "Leaderboard")]
    baseline: Option<(String, String)>,
    /// Only machines with TEXT in their name (may be repeated)
    #[arg(long = "machine", value_name = "TEXT", help_heading = "Filters")]
    machines: Vec<String>,
    /// Only runs with this tag (may be repeated; values of one key are alternatives)
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = key_and_value, help_heading = "Filters")]
    tags: Vec<(String, String)>,
    /// Only runs that were ok, or that failed
    #[arg(long, value_name = "ok|failed", help_heading = "Filters")]
    status: Option<Outcome>,
    #[command(flatten)]
    output: Output,
}

impl History {
    pub fn run(self) -> Result<Status> {
        let catalogue = Catalogue::locate()?;
        let target = self.file.map(|file| Target::new(&file, &self.places)).transpose()?;
        let threshold_pct = match self.threshold {
            Some(Percent(given)) => given,
            None => Config::load(None, &catalogue)?.threshold(),
        };
        let request = Request {
            places: self.places,
            kernel: self.kernel,
            machines: self.machines,
            tags: self.tags,
            status: self.status,
            series: self.series,
            threshold_pct,
            layout: Layout { by: self.by, pivot: self.pivot, baseline: self.baseline },
            limit: if target.is_none() { self.output.rows() } else { None },
        };
        let mut warnings = Vec::new();
        let history = history::history(&catalogue, &request, &mut warnings)?;
        if let Some(target) = target {
            let page = html::dashboard(&history, &warnings)?;
            target.write(|out| out.write_all(page.as_bytes()))?;
            let what = format!("a dashboard of {}", counted(history.runs.len() as u64, "run"));
            self.output.confirm(&target, &what, warnings)?;
        } else {
            self.output.print(&history, warnings)?;
        }
        Ok(Status::Fine)
    }
}
