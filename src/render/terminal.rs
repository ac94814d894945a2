//! Lays a page out for a terminal of some width.

use super::page::{Block, Grid, Kind, Page, Tone};
use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GUTTER: &str = "  ";
/// A name cut shorter than this says nothing, so the line overflows instead.
const SHORTEST_NAME: usize = 12;

pub struct Terminal {
    pub width: usize,
    colour: bool,
}

/// Control characters, and those that reorder text, become visible escapes.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let is_harmful =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Nearly all text is printable ASCII, which a pass without branches confirms fastest.
    if text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'))
        || !text.contains(is_harmful)
    {
        return text.into();
    }
    text.chars().map(|c| if is_harmful(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn fitting(letters: impl Iterator<Item = char>, width: usize) -> Vec<char> {
    let mut used = 0;
    letters
        .take_while(|letter| {
            used += letter.width().unwrap_or(0);
            used <= width
        })
        .collect()
}

/// Cuts out the middle: kernel names differ at both ends.
pub fn elided(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(1);
    let (head, tail) = (fitting(text.chars(), room - room / 2), fitting(text.chars().rev(), room / 2));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// A word that is longer than a line is broken, so that an address or a full name loses nothing.
fn pieces(word: &str, width: usize) -> Vec<String> {
    let (mut pieces, mut used) = (vec![String::new()], 0);
    for letter in word.chars() {
        used += letter.width().unwrap_or(0);
        match pieces.last_mut().filter(|_| used <= width) {
            Some(piece) => piece.push(letter),
            None => {
                pieces.push(letter.into());
                used = letter.width().unwrap_or(0);
            }
        }
    }
    pieces
}

fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    for word in harmless(text).split(' ').flat_map(|word| pieces(word, width)) {
        match lines.last_mut() {
            Some(line) if line.is_empty() => *line = word,
            Some(line) if line.width() + 1 + word.width() <= width => *line = format!("{line} {word}"),
            _ => lines.push(word),
        }
    }
    lines
}

impl Terminal {
    /// For pipes and files.
    pub const USUAL_WIDTH: usize = 100;

    pub fn of_stdout() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let measured =
            || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0));
        let width = variable("COLUMNS")
            .and_then(|columns| columns.parse().ok())
            .or_else(measured)
            .unwrap_or(Self::USUAL_WIDTH);
        let colour = io::stdout().is_terminal()
            && variable("NO_COLOR").is_none()
            && variable("TERM").as_deref() != Some("dumb");
        Self { width: width.clamp(40, 400), colour }
    }

    fn line(&self, out: &mut dyn Write, tone: Tone, text: &str) -> io::Result<()> {
        let code = match tone {
            Tone::Plain => "",
            Tone::Strong => "1",
            Tone::Good => "1;32",
            Tone::Bad => "1;31",
            Tone::Faint => "2",
        };
        match self.colour && !code.is_empty() {
            true => writeln!(out, "\x1b[{code}m{}\x1b[0m", text.trim_end()),
            false => writeln!(out, "{}", text.trim_end()),
        }
    }

    pub fn write(&self, out: &mut dyn Write, page: &Page) -> io::Result<()> {
        for (at, block) in page.blocks.iter().enumerate() {
            let is_faint = |block: &Block| matches!(block, Block::Text(Tone::Faint, _));
            if at > 0 && !(is_faint(block) && is_faint(&page.blocks[at - 1])) {
                writeln!(out)?;
            }
            match block {
                Block::Text(tone, text) => {
                    wrapped(text, self.width).iter().try_for_each(|line| self.line(out, *tone, line))?
                }
                Block::Table(grid) => self.table(out, grid)?,
                Block::Drawing(lines) => {
                    lines.iter().try_for_each(|line| self.line(out, Tone::Plain, &harmless(line)))?
                }
                Block::Item { number, headline, figure, details } => {
                    let width = self.width.min(Self::USUAL_WIDTH + 20) - 3;
                    let room = width.saturating_sub(figure.width() + 2).max(SHORTEST_NAME);
                    for (at, line) in wrapped(headline, room).iter().enumerate() {
                        let padding = " ".repeat(room.saturating_sub(line.width()));
                        let line = if at == 0 {
                            format!("{number:<2} {line}{padding}  {figure}")
                        } else {
                            format!("   {line}")
                        };
                        self.line(out, Tone::Strong, &line)?;
                    }
                    details
                        .iter()
                        .flat_map(|detail| wrapped(detail, width))
                        .try_for_each(|line| writeln!(out, "   {line}"))?;
                }
            }
        }
        Ok(())
    }

    fn table(&self, out: &mut dyn Write, grid: &Grid) -> io::Result<()> {
        let columns: Vec<Vec<Cow<str>>> = grid
            .columns
            .iter()
            .map(|column| {
                std::iter::once(&column.header).chain(&column.cells).map(|cell| harmless(cell)).collect()
            })
            .collect();
        let mut widths: Vec<usize> = columns
            .iter()
            .map(|cells| cells.iter().map(|cell| cell.width()).max().unwrap_or(0).min(self.width))
            .collect();
        for _ in self.width..widths.iter().map(|width| width + GUTTER.len()).sum() {
            let names = widths
                .iter_mut()
                .zip(&grid.columns)
                .filter(|(width, column)| column.kind == Kind::Name && **width > SHORTEST_NAME);
            let Some((widest, _)) = names.max_by_key(|(width, _)| **width) else { break };
            *widest -= 1;
        }
        for row in 0..columns.first().map_or(0, Vec::len) {
            let mut line = String::new();
            for ((cells, column), width) in columns.iter().zip(&grid.columns).zip(&widths) {
                let cell = elided(&cells[row], *width);
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                line.extend(if column.kind == Kind::Number {
                    [GUTTER, &padding, &cell]
                } else {
                    [GUTTER, &cell, &padding]
                });
            }
            self.line(out, if row == 0 { Tone::Faint } else { Tone::Plain }, &line)?;
        }
        grid.more_text().map_or(Ok(()), |more| self.line(out, Tone::Faint, &format!("{GUTTER}{more}")))
    }
}
