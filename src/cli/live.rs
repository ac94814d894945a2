//! `bench` and `probe`.

use super::Status;
use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum LiveCommand {}

impl LiveCommand {
    pub fn run(self) -> Result<Status> {
        match self {}
    }
}
