//! Arguments and exit status. Each group of commands has a file.

mod capture;
mod collect;
mod diff;
mod files;
mod help;
mod history;
mod live;
mod options;
mod queries;
mod sessions;

use crate::model::Diagnostic;
use crate::render::{self, Format};
use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use std::process::ExitCode;

/// The exit status of a command that ran to its end. An error is 2.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Fine,
    /// A regression or a failed check.
    Failed,
    Incomparable,
    /// The recorded program's own status.
    Target(u8),
}

const ERROR_STATUS: u8 = 2;

#[derive(Parser)]
#[command(
    name = "dbg",
    version,
    about = "Profile GPU programs: see `dbg gpu --help`",
    arg_required_else_help = true
)]
enum Cli {
    /// Say why a GPU program is slow, and whether a change made it slower
    #[command(subcommand, arg_required_else_help = true)]
    Gpu(Command),
}

// With `defer`, only the command that is run has its flags built, which takes a quarter off a quick query. A doc comment
// on an `Args` struct would then replace its command's description, so those have plain ones.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    #[command(flatten)]
    Collect(collect::CollectCommand),
    #[command(flatten)]
    Capture(capture::CaptureCommand),
    /// Say whether a change made the program slower, and why
    #[command(visible_alias = "regressions")]
    Diff(Box<diff::Diff>),
    #[command(flatten)]
    Sessions(sessions::SessionCommand),
    #[command(flatten)]
    Query(queries::QueryCommand),
    #[command(flatten)]
    Live(live::LiveCommand),
    #[command(flatten)]
    Files(files::FileCommand),
    /// GPU time over commits and machines, or as a leaderboard
    History(history::History),
    #[command(flatten)]
    Help(help::HelpCommand),
}

impl Command {
    fn run(self) -> Result<Status> {
        match self {
            Self::Collect(command) => command.run(),
            Self::Capture(command) => command.run(),
            Self::Diff(diff) => diff.run(),
            Self::Sessions(command) => command.run(),
            Self::Query(command) => command.run(),
            Self::Live(command) => command.run(),
            Self::Files(command) => command.run(),
            Self::History(history) => history.run(),
            Self::Help(command) => command.run(),
        }
    }
}

fn parse(error_format: Format) -> Result<Command> {
    // Only help and errors show the list of commands, so only they pay for it.
    let matches =
        Cli::command().try_get_matches().or_else(|_| help::grouped(Cli::command()).try_get_matches());
    let parsed = matches.and_then(|matches| Cli::from_arg_matches(&matches));
    match parsed {
        Ok(Cli::Gpu(command)) => Ok(command),
        Err(error) if error.use_stderr() && error_format == Format::Json => {
            let text = error.render().to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            Err(crate::error::problem(Diagnostic::Usage, cause, "Add --help for the usage."))
        }
        Err(error) => error.exit(),
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

/// A reader that has left (`| head`) is no error, and does not change the exit status.
fn unless_pipe_closed(written: Result<()>) -> Result<()> {
    written.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

pub fn run() -> ExitCode {
    let error_format = options::format_of_errors(&Vec::from_iter(std::env::args_os()));
    ExitCode::from(match parse(error_format).and_then(Command::run) {
        Ok(Status::Fine) => 0,
        Ok(Status::Failed) => 1,
        Ok(Status::Incomparable) => 3,
        Ok(Status::Target(status)) => status,
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) => {
            render::print_error(&error, error_format);
            ERROR_STATUS
        }
    })
}
