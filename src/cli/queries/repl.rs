//! `repl`: the questions at a prompt or from a pipe, on one open session, with filters that persist.

use super::Question;
use super::scope::Scope;
use crate::cli::Status;
use crate::cli::options::{Filters, format_of_errors};
use crate::error::problem;
use crate::model::Diagnostic;
use crate::query::{Inquiry, Selection};
use crate::render::{self, Format};
use crate::session;
use crate::store::Catalogue;
use crate::text::harmless;
use anyhow::Result;
use clap::{CommandFactory, Parser};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use std::io::{BufRead, IsTerminal, Write};
use std::ops::ControlFlow;

/// In the folder of the sessions.
const HISTORY_FILE: &str = ".history";

#[derive(Parser)]
#[command(multicall = true, help_template = "{subcommands}")]
enum Line {
    #[command(flatten)]
    Question(Box<Question>),
    /// From now on, only kernels with TEXT in their name; without TEXT, all again
    Focus { text: Vec<String> },
    /// From now on, also leave out kernels with TEXT in their name; without TEXT, none
    Ignore { text: Vec<String> },
    /// From now on, only work inside a region with TEXT in its name; without TEXT, all again
    Region { text: Vec<String> },
    /// Drop all filters
    Reset,
    /// Leave
    #[command(aliases = ["exit", "q"])]
    Quit,
}

/// As a shell would split it. A statement after `sql` needs no quotes, and then runs to the end of the line.
fn words(line: &str) -> Result<Vec<String>> {
    let statement =
        line.strip_prefix("sql ").map(str::trim_start).filter(|rest| rest.starts_with(char::is_alphabetic));
    let words =
        statement.map_or_else(|| shlex::split(line), |statement| Some(vec!["sql".into(), statement.into()]));
    words.ok_or_else(|| {
        problem(Diagnostic::Usage, "a quote is not closed", "Close it, or put a backslash before it.")
    })
}

fn describe(filters: &Filters) -> String {
    let texts = [
        ("focus", &filters.focus[..]),
        ("ignore", &filters.ignore),
        ("kind", filters.kind.as_slice()),
        ("region", filters.region.as_slice()),
    ];
    let parts = texts
        .iter()
        .flat_map(|(name, texts)| texts.iter().map(move |text| format!("{name} {}", harmless(text))));
    parts.chain(filters.steady.then(|| "steady".to_owned())).collect::<Vec<_>>().join(", ")
}

fn obey(scope: &mut Scope, words: Vec<String>) -> Result<ControlFlow<()>> {
    let joined = |text: Vec<String>| Some(text.join(" ")).filter(|text| !text.is_empty());
    match Line::try_parse_from(words) {
        Ok(Line::Question(question)) => drop(question.ask(scope)?),
        Ok(Line::Focus { text }) => scope.filters.focus = joined(text).into_iter().collect(),
        Ok(Line::Ignore { text }) => match joined(text) {
            Some(text) => scope.filters.ignore.push(text),
            None => scope.filters.ignore.clear(),
        },
        Ok(Line::Region { text }) => scope.filters.region = joined(text),
        Ok(Line::Reset) => scope.filters = Filters::default(),
        Ok(Line::Quit) => return Ok(ControlFlow::Break(())),
        Err(help) if !help.use_stderr() => write!(std::io::stdout(), "{}", help.render())?,
        Err(error) => {
            let text = error.render().to_string();
            let cause = text.split("\n\nUsage").next().unwrap_or_default().trim_start_matches("error: ");
            let lines: Vec<_> = cause
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty() && !line.starts_with("For more"))
                .collect();
            return Err(problem(
                Diagnostic::Usage,
                lines.join("\n"),
                "`help` lists the commands, and `help COMMAND` explains one.",
            ));
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// Runs one line. Only a reader that has left is an error here; any other is told, and the prompt goes on.
fn run_line(scope: &mut Scope, line: &str) -> Result<ControlFlow<()>> {
    let mut format = Format::Table;
    let outcome = words(line.trim()).and_then(|words| {
        format = format_of_errors(&words);
        if words.is_empty() { Ok(ControlFlow::Continue(())) } else { obey(scope, words) }
    });
    match outcome {
        Err(error) if !crate::cli::is_closed_pipe(&error) => {
            render::print_error(&error, format);
            Ok(ControlFlow::Continue(()))
        }
        outcome => outcome,
    }
}

/// Completes commands, their flags, and the session's names.
struct Completions {
    commands: clap::Command,
    names: Vec<String>,
}

impl Completions {
    /// Where the last word of `typed` starts, and what it could become.
    fn of(&self, typed: &str) -> (usize, Vec<String>) {
        let open_quote = if typed.matches('\'').count() % 2 == 1 { typed.rfind('\'') } else { None };
        let start = open_quote.unwrap_or_else(|| typed.rfind(' ').map_or(0, |at| at + 1));
        let word = typed[start..].trim_start_matches('\'');
        let candidates: Vec<String> = match typed[..start].split_whitespace().next() {
            None | Some("help") => {
                self.commands.get_subcommands().map(|command| command.get_name().to_owned()).collect()
            }
            Some(command) if word.starts_with('-') => {
                let mut command = self.commands.find_subcommand(command).cloned().unwrap_or_default();
                command.build();
                let arguments = command.get_arguments();
                arguments.filter_map(|argument| Some(format!("--{}", argument.get_long()?))).collect()
            }
            Some(_) => self.names.clone(),
        };
        let fits = |name: &String| name.starts_with(word) && harmless(name) == *name;
        (start, candidates.into_iter().filter(fits).map(quoted).collect())
    }
}

fn quoted(name: String) -> String {
    let needs_quotes = name.contains(|c: char| c.is_whitespace() || "'\"\\#".contains(c));
    if needs_quotes { format!("'{}'", name.replace('\'', "'\\''")) } else { name }
}

impl rustyline::completion::Completer for Completions {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.of(&line[..at]))
    }
}

impl rustyline::hint::Hinter for Completions {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Completions {}
impl rustyline::validate::Validator for Completions {}
impl rustyline::Helper for Completions {}

fn converse(scope: &mut Scope, catalogue: &Catalogue, names: Vec<String>) -> Result<()> {
    let config = Config::builder().auto_add_history(true).completion_type(CompletionType::List).build();
    let mut editor = Editor::<Completions, FileHistory>::with_config(config)?;
    editor.set_helper(Some(Completions { commands: Line::command(), names }));
    let history = catalogue.folder.join(HISTORY_FILE);
    let remember = |outcome: rustyline::Result<()>| {
        outcome.unwrap_or_else(|error| render::tell("warning", &format!("The history is not kept: {error}")));
    };
    if history.exists() {
        remember(editor.load_history(&history));
    }
    writeln!(std::io::stdout(), "`stats` gives the summary, `help` lists the commands, and `quit` leaves.")?;
    loop {
        let filters = describe(&scope.filters);
        let prompt = if filters.is_empty() { "gpu> ".to_owned() } else { format!("gpu [{filters}]> ") };
        match editor.readline(&prompt) {
            Ok(line) if run_line(scope, &line)?.is_continue() => {}
            Err(ReadlineError::Interrupted) => {}
            Ok(_) | Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        }
    }
    if catalogue.folder.is_dir() {
        remember(editor.append_history(&history));
    }
    Ok(())
}

pub fn run(reference: Option<&str>, filters: Filters) -> Result<Status> {
    let catalogue = Catalogue::locate()?;
    let session = session::resolve(&catalogue, reference)?;
    let is_typed = std::io::stdin().is_terminal();
    let names =
        if is_typed { Inquiry::new(&session, Selection::default(), None).names()? } else { Vec::new() };
    let mut scope = Scope { session: Some(session), filters };
    if is_typed {
        return converse(&mut scope, &catalogue, names).map(|()| Status::Fine);
    }
    for line in std::io::stdin().lock().split(b'\n') {
        if run_line(&mut scope, &String::from_utf8_lossy(&line?))?.is_break() {
            break;
        }
    }
    Ok(Status::Fine)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_flags_and_names_are_completed() {
        let names = ["elementwise gelu bf16", "tick", "tick\x1b[2J"].map(String::from).into();
        let completions = Completions { commands: Line::command(), names };
        assert_eq!(completions.of("stream"), (0, vec!["stream-graph".into(), "streams".into()]));
        assert_eq!(completions.of("gaps --reg"), (5, vec!["--region".into()]));
        assert_eq!(completions.of("inspect t"), (8, vec!["tick".into()]));
        assert_eq!(completions.of("inspect 'elementwise g"), (8, vec!["'elementwise gelu bf16'".into()]));
    }
}
