//! `report`, `history` and `export`.

use super::Status;
use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum PictureCommand {}

impl PictureCommand {
    pub fn run(self) -> Result<Status> {
        match self {}
    }
}
