//! The grouped list of commands, shell completions and the man page.

use super::{Cli, Status};
use anyhow::Result;
use clap::{Command, CommandFactory, Subcommand};
use std::io::Write;

/// A command that is in no group is listed under "More".
const GROUPS: [(&str, &[&str]); 9] = [
    (
        "Start here",
        &["collect", "import", "stats", "suggest", "lines", "modules", "kernels", "memory", "diff", "report"],
    ),
    ("More answers", &["what-if", "ops", "regions", "breakdown", "steps", "transfers", "layers"]),
    (
        "A kernel",
        &[
            "inspect", "launches", "variance", "outliers", "compare", "callers", "source", "warmup", "small",
            "fuse",
        ],
    ),
    ("An operator", &["top-ops", "trace", "compare-ops", "hotpath", "idle-between"]),
    (
        "The timeline",
        &[
            "timeline",
            "stream-graph",
            "gaps",
            "syncs",
            "streams",
            "overlap",
            "concurrency",
            "hotspot",
            "critical-path",
            "ranks",
        ],
    ),
    ("Counters", &["counters", "roofline", "bound", "bandwidth", "occupancy"]),
    ("More ways to record", &["capture", "bench", "probe", "check"]),
    ("Share", &["history", "export"]),
    ("Sessions", &["save", "load", "list", "rm", "sql", "repl"]),
];

const EXAMPLES: &str = "Examples:
  dbg gpu collect -- python train.py    record a program, and see what limits it
  dbg gpu import trace.json.gz          the same from a trace, without a GPU
  dbg gpu diff                          compare the last two recordings";

#[derive(Subcommand)]
pub enum HelpCommand {
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  dbg gpu completions bash > ~/.local/share/bash-completion/completions/dbg"
    )]
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    #[command(after_help = "Example:\n  dbg gpu man > ~/.local/share/man/man1/dbg-gpu.1")]
    Man,
}

fn listing(gpu: &Command) -> String {
    let line = |command: &Command| {
        format!("  {:<15}{}\n", command.get_name(), command.get_about().unwrap_or_default())
    };
    let mut text = String::new();
    for (title, names) in GROUPS {
        let lines: String = names.iter().filter_map(|name| gpu.find_subcommand(name)).map(line).collect();
        text += &format!("{title}:\n{lines}\n");
    }
    let is_grouped = |command: &Command| GROUPS.iter().any(|(_, names)| names.contains(&command.get_name()));
    let others = gpu.get_subcommands().filter(|command| !is_grouped(command) && !command.is_hide_set());
    text += "More:\n";
    text.extend(others.map(line));
    text
}

/// clap lists subcommands under one heading, so `dbg gpu --help` gets a template of its own.
pub fn grouped(dbg: Command) -> Command {
    dbg.mut_subcommand("gpu", |gpu| {
        let template = format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{EXAMPLES}\n\n{}", listing(&gpu));
        gpu.help_template(template).version(env!("CARGO_PKG_VERSION"))
    })
}

/// One page: `dbg gpu` itself, then each command.
fn man_page(out: &mut Vec<u8>) -> Result<()> {
    let mut dbg = Cli::command().disable_help_subcommand(true);
    dbg.build();
    for gpu in dbg.get_subcommands() {
        let page = clap_mangen::Man::new(gpu.clone().version(env!("CARGO_PKG_VERSION"))).title("DBG-GPU");
        page.render_title(out)?;
        page.render_name_section(out)?;
        page.render_synopsis_section(out)?;
        for command in gpu.get_subcommands().filter(|command| !command.is_hide_set()) {
            writeln!(out, ".SH \"dbg gpu {}\"\n.nf", command.get_name())?;
            for line in command.clone().term_width(72).render_long_help().to_string().lines() {
                writeln!(out, "\\&{}", line.replace('\\', "\\e").replace('-', "\\-"))?;
            }
            writeln!(out, ".fi")?;
        }
    }
    writeln!(
        out,
        ".SH \"EXIT STATUS\"\n0 fine, 1 a regression or a failed check, 2 an error, 3 cannot be compared."
    )?;
    Ok(writeln!(out, "collect passes on a failed target's own status.")?)
}

impl HelpCommand {
    pub fn run(self) -> Result<Status> {
        let mut text = Vec::new();
        match self {
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "dbg", &mut text)
            }
            Self::Man => man_page(&mut text)?,
        }
        std::io::stdout().write_all(&text)?;
        Ok(Status::Fine)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed_and_shows_an_example() {
        Cli::command().debug_assert();
        let mut dbg = Cli::command();
        for command in
            dbg.find_subcommand_mut("gpu").unwrap().get_subcommands_mut().filter(|c| !c.is_hide_set())
        {
            let listed = command.get_about().cloned();
            command.build();
            assert_eq!(command.get_about(), listed.as_ref(), "{}", command.get_name());
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains(&format!("dbg gpu {}", command.get_name())), "{}", command.get_name());
        }
    }
}
