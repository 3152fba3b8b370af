//! The tables of the manual.

use crate::{captures, pages, root};

pub struct Table {
    pub page: String,
    /// The nearest heading above it.
    pub heading: String,
    /// The cells of each row, without the head.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// What its first column has in backticks.
    pub fn names(&self) -> Vec<String> {
        self.rows.iter().flat_map(|row| quoted(&row[0])).collect()
    }
}

pub fn quoted(cell: &str) -> Vec<String> {
    captures("`([^`]+)`", cell)
}

/// Every table whose first column has this title.
pub fn titled(title: &str) -> Vec<Table> {
    let head = format!("| {title} |");
    let mut tables = Vec::new();
    for page in pages::all(root()) {
        let mut heading = "";
        for paragraph in page.prose.split("\n\n").map(str::trim) {
            if paragraph.starts_with('#') {
                heading = paragraph.trim_start_matches(['#', ' ']);
            } else if paragraph.starts_with(&head) {
                let rows = paragraph.lines().skip(2).map(cells).collect();
                tables.push(Table { page: page.path.clone(), heading: heading.to_owned(), rows });
            }
        }
    }
    assert!(!tables.is_empty(), "no table has the title {title}");
    tables
}

fn cells(row: &str) -> Vec<String> {
    row.trim_start_matches('|').split(" |").map(|cell| cell.trim().to_owned()).collect()
}
