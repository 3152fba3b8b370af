//! The tables of reasons, against the functions that give them.

use std::collections::BTreeSet;

use crate::tables;
use crate::{assert_same, captures, read};

/// The heading of each table, and the class of its reasons.
const CLASSES: [(&str, &str); 4] =
    [("Done", "Done"), ("Waits that were asked for", "Asked"), ("Other waits", "Waiting"), ("Stalls", "Stalled")];
const OF_A_LIMIT: &str = "The status of a limit";

fn documented_under(heading: &str) -> BTreeSet<String> {
    tables::titled("Reason").iter().filter(|table| table.heading == heading).flat_map(|table| table.names()).collect()
}

/// The function that begins with this line, up to the brace that has the same indentation.
fn function(path: &str, beginning: &str) -> String {
    let source = read(path);
    let (_, rest) = source.split_once(beginning).unwrap_or_else(|| panic!("{path} has no {beginning}"));
    let indentation = beginning.strip_suffix(beginning.trim_start()).unwrap();
    rest.split(&format!("\n{indentation}}}")).next().unwrap().to_owned()
}

#[test]
fn each_reason_of_a_policy_is_in_the_table_of_its_class() {
    // A drain or a scale-down has the class of the wait within it, and the docs list both as ordinary waits.
    let classify = function("src/plan/reasons/mod.rs", "    fn classify(").replace("wait.class()", "Waiting");
    let mut classified = BTreeSet::new();
    for (heading, class) in CLASSES {
        let mut in_code = BTreeSet::from_iter(captures(&format!(r#"\("(\w+)", [^)]*\b{class}\b"#), &classify));
        classified.extend(in_code.clone());
        // Its one use in this class lasts three seconds, and is described below the table of the ordinary waits.
        if class == "Asked" {
            in_code.remove("Checking");
        }
        assert_same(heading, &documented_under(heading), &in_code);
    }
    let all = BTreeSet::from_iter(captures(r#""(\w+)""#, &classify));
    assert_eq!(classified, all, "this test must find the class of each reason");
}

#[test]
fn the_table_of_a_limit_has_just_its_reasons() {
    let ready = function("src/plan/limits/allotment.rs", "fn ready(");
    let in_code = BTreeSet::from_iter(captures(r#""(?:True|False)",\s+"(\w+)""#, &ready));
    assert_same(OF_A_LIMIT, &documented_under(OF_A_LIMIT), &in_code);
}

#[test]
fn no_other_table_lists_reasons() {
    for table in tables::titled("Reason") {
        let is_held = table.heading == OF_A_LIMIT || CLASSES.iter().any(|(heading, _)| table.heading == *heading);
        assert!(is_held, "no test holds the reasons under {} in {}", table.heading, table.page);
    }
}
