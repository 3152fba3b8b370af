//! The tables of metrics and alerts, against the source and the shipped rules.

use std::collections::BTreeSet;
use std::fs;

use crate::tables::{self, quoted};
use crate::{assert_same, captures, read, root};

/// A scrape would not do, since it leaves out each metric that has no series yet.
fn telemetry_without_its_tests() -> String {
    let mut source = String::new();
    for entry in fs::read_dir(root().join("src/telemetry")).unwrap() {
        let text = fs::read_to_string(entry.unwrap().path()).unwrap();
        source += text.split("#[cfg(test)]").next().unwrap();
    }
    source
}

/// The labels in the arguments that declare a metric. Some lists of labels are constants.
fn labels(arguments: &str, source: &str) -> Vec<String> {
    let mut lists = arguments.to_owned();
    for constant in captures(r"\b([A-Z]+_[A-Z_]+)\b", arguments) {
        lists.extend(captures(&format!(r"const {constant}: \[&str; \d+\] = (.*);"), source));
    }
    captures(r#""([a-z_]+)""#, &lists)
}

#[test]
fn the_table_of_metrics_has_just_the_metrics_and_their_labels() {
    let source = telemetry_without_its_tests();
    let mut in_code = BTreeSet::new();
    for declaration in captures(r#"(?s)"(ondelete_\w+".*?)\)\?"#, &source) {
        let (name, arguments) = declaration.split_once('"').unwrap();
        in_code.insert((name.to_owned(), labels(arguments, &source)));
    }
    assert_eq!(in_code.len(), source.matches("\"ondelete_").count(), "this test must find each metric");

    let mut documented = BTreeSet::new();
    for row in tables::titled("Metric").iter().flat_map(|table| &table.rows) {
        documented.extend(quoted(&row[0]).into_iter().map(|name| (name, quoted(&row[1]))));
    }
    assert_same("metrics", &documented, &in_code);
}

#[test]
fn the_table_of_alerts_has_just_the_alerts() {
    let rows = tables::titled("Alert and runbook").into_iter().flat_map(|table| table.rows);
    let documented = rows.flat_map(|row| captures(r"\[(\w+)\]", &row[0])).collect();
    let shipped = BTreeSet::from_iter(captures(r"alert: (\w+)", &read("deploy/monitoring/alerts.yaml")));
    assert_same("alerts", &documented, &shipped);
}
