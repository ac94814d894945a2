//! What a person reads, before it is laid out for a terminal or as Markdown.

use crate::query::{Listing, LongList};
use crate::units;

/// A longer table is laid out in parts, each under its own header, so that it is never whole in memory.
const ROWS_PER_PART: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Good,
    Bad,
    Faint,
}

pub enum Block {
    /// Wrapped to the width. Successive faint ones stand together.
    Text(Tone, String),
    /// In one part, unless it is very long.
    Table(Box<dyn Iterator<Item = Grid>>),
    /// A numbered headline with a figure at its right, and sentences beneath.
    Item { number: usize, headline: String, figure: String, details: Vec<String> },
    /// Lines that must stay as they are, such as a plot. They should fit `Page::width`.
    Drawing(Vec<String>),
}

pub struct Page {
    pub width: usize,
    pub blocks: Vec<Block>,
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self { width, blocks: Vec::new() }
    }

    /// Whether tables have room for their lesser columns.
    pub fn is_wide(&self) -> bool {
        self.width >= 100
    }

    pub fn toned(&mut self, tone: Tone, text: impl Into<String>) {
        self.blocks.push(Block::Text(tone, text.into()));
    }

    /// The answer, in a sentence.
    pub fn headline(&mut self, text: impl Into<String>) {
        self.toned(Tone::Strong, text);
    }

    pub fn text(&mut self, text: impl Into<String>) {
        self.toned(Tone::Plain, text);
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.toned(Tone::Faint, text);
    }

    /// A table without rows is left out.
    pub fn table<T>(&mut self, table: Table<T>) {
        if !table.rows.is_empty() {
            self.blocks.push(Block::Table(Box::new(std::iter::once(table.grid))));
        }
    }

    pub fn long_table<T: 'static>(
        &mut self,
        list: &LongList<T>,
        table: impl Fn(&Listing<T>) -> Table<T> + 'static,
    ) {
        let parts = list.clone().parts(ROWS_PER_PART).map(move |part| table(&part).grid);
        self.blocks.push(Block::Table(Box::new(parts)));
    }

    pub fn drawing(&mut self, lines: Vec<String>) {
        if !lines.is_empty() {
            self.blocks.push(Block::Drawing(lines));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Number,
    /// Short text that is never cut.
    Word,
    /// Text that loses its middle where the table is too wide.
    Name,
}

pub struct Column {
    pub header: String,
    pub kind: Kind,
    pub cells: Vec<String>,
}

pub struct Grid {
    pub columns: Vec<Column>,
    /// Rows that the limit cut off.
    pub more: usize,
}

/// Builds a table column by column. An unknown value shows as a dash, and a column of nothing else is left out.
pub struct Table<'a, T> {
    rows: &'a [T],
    grid: Grid,
}

impl<'a, T> Table<'a, T> {
    pub fn of(rows: &'a [T]) -> Self {
        Self { rows, grid: Grid { columns: Vec::new(), more: 0 } }
    }

    pub fn listing(listing: &'a Listing<T>) -> Self {
        Self { rows: &listing.rows, grid: Grid { columns: Vec::new(), more: listing.more } }
    }

    pub fn rows(&self) -> &'a [T] {
        self.rows
    }

    fn column(mut self, header: &str, kind: Kind, cell: impl Fn(&'a T) -> Option<String>) -> Self {
        self.grid.add(header, kind, self.rows.len(), &|at| cell(&self.rows[at]));
        self
    }

    /// Right-aligned text.
    pub fn figure<V: Into<Option<String>>>(self, header: &str, cell: impl Fn(&'a T) -> V) -> Self {
        self.column(header, Kind::Number, |row| cell(row).into())
    }

    pub fn time<V: Into<Option<i64>>>(self, header: &str, cell: impl Fn(&'a T) -> V) -> Self {
        self.figure(header, |row| cell(row).into().map(units::time))
    }

    pub fn count<V: Into<Option<u64>>>(self, header: &str, cell: impl Fn(&'a T) -> V) -> Self {
        self.figure(header, |row| cell(row).into().map(units::count))
    }

    pub fn bytes<V: Into<Option<u64>>>(self, header: &str, cell: impl Fn(&'a T) -> V) -> Self {
        self.figure(header, |row| cell(row).into().map(units::bytes))
    }

    pub fn percent<V: Into<Option<f64>>>(self, header: &str, cell: impl Fn(&'a T) -> V) -> Self {
        self.figure(header, |row| cell(row).into().map(units::percent))
    }

    pub fn word<V: Into<Option<String>>>(self, header: &str, cell: impl Fn(&'a T) -> V) -> Self {
        self.column(header, Kind::Word, |row| cell(row).into())
    }

    pub fn name<V: Into<Option<String>>>(self, header: &str, cell: impl Fn(&'a T) -> V) -> Self {
        self.column(header, Kind::Name, |row| cell(row).into())
    }
}

impl Column {
    pub fn header_and_cells(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.header).chain(&self.cells)
    }
}

impl Grid {
    /// Not generic, since hundreds of columns would each compile a copy.
    fn add(&mut self, header: &str, kind: Kind, rows: usize, cell: &dyn Fn(usize) -> Option<String>) {
        let cells: Vec<Option<String>> = (0..rows).map(cell).collect();
        if cells.iter().any(Option::is_some) {
            let unknown = if kind == Kind::Number { "-" } else { "" };
            let cells = cells.into_iter().map(|cell| cell.unwrap_or_else(|| unknown.to_owned())).collect();
            self.columns.push(Column { header: header.to_owned(), kind, cells });
        }
    }

    pub fn len(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }

    pub fn more_text(&self) -> Option<String> {
        (self.more > 0).then(|| format!("and {} more; --limit 0 shows all", units::count(self.more as u64)))
    }
}
