//! The rows of `sql`, as they are.

use crate::query::sql::{Answer, Cell, Row};
use crate::render::{Page, Records, Report, Table, made_records};

fn cell(value: &Cell) -> String {
    match value {
        Cell::Null => "NULL".to_owned(),
        Cell::Integer(number) => number.to_string(),
        Cell::Real(number) => format!("{number:?}"),
        Cell::Text(text) => text.to_string(),
    }
}

impl Report for Answer {
    fn present(&self, page: &mut Page) {
        let values = &self.rows.values;
        if values.is_empty() {
            return page.text("No rows.");
        }
        let mut table = Table::listing(values);
        for (at, header) in self.rows.columns.iter().enumerate() {
            let has_text = values.iter().any(|row| matches!(row[at], Cell::Text(_)));
            table = if has_text {
                table.name(header, |row| cell(&row[at]))
            } else {
                table.figure(header, |row| cell(&row[at]))
            };
        }
        page.table(table);
    }

    fn records(&self) -> Records<'_> {
        made_records(self.rows.values.iter().map(|values| Ok(Row(&self.rows.columns, values))))
    }
}
