//! Aligns columns as kubectl does: no borders, and three spaces apart.

use comfy_table::{Table, presets};

/// The header, and then a line for each row.
pub fn lines(header: Vec<&str>, rows: Vec<Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(header);
    table.add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}
