//! The rows of `sql`, as they are.

use crate::query::sql::{Answer, Row};
use crate::render::{Page, Records, Report, Table};
use serde_json::Value;

fn cell(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| if value.is_null() { "NULL".to_owned() } else { value.to_string() }, str::to_owned)
}

impl Report for Answer {
    fn present(&self, page: &mut Page) {
        let values = &self.rows.values;
        if values.is_empty() {
            return page.text("No rows.");
        }
        let table =
            self.rows.columns.iter().enumerate().fold(Table::listing(values), |table, (at, header)| {
                match values.iter().any(|row| row[at].is_string()) {
                    true => table.name(header, |row| cell(&row[at])),
                    false => table.figure(header, |row| cell(&row[at])),
                }
            });
        page.table(table);
    }

    fn records(&self) -> Records<'_> {
        Box::new(self.rows.values.iter().map(|values| serde_json::to_value(Row(&self.rows.columns, values))))
    }
}
