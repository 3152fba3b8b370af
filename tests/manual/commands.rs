//! The tables of commands and flags, and the examples, against the program's own help.

use std::collections::{BTreeMap, BTreeSet};

use crate::tables::{self, Table, quoted};
use crate::{assert_same, captures, ondelete, pages, root};

const FLAG: &str = r"(?:^|[ `])(--?[A-Za-z][A-Za-z-]*)";

/// Each spelling of a flag, with its default if that is a plain value.
type Flags = BTreeMap<String, Option<String>>;

fn commands() -> BTreeSet<String> {
    let mut commands = BTreeSet::from_iter(captures(r"(?m)^  ([a-z]+)  ", &ondelete(&["-h"])));
    commands.remove("help");
    commands
}

fn flags_of(command: &str) -> Flags {
    let help = ondelete(&[command, "-h"]);
    // An entry begins with its flag, and its text may go on over lines that are indented further.
    let marked = help.replace("\n  -", "\0-").replace("\n      --", "\0--");
    let mut flags = Flags::new();
    for entry in marked.split('\0').skip(1) {
        let spellings = captures(r"^((?:-\w, )?[\w-]+)", entry).remove(0);
        let default = captures(r"\[default:\s+([^\s\]]+)\]", entry).pop();
        // These describe the absence of the flag, and are not values to give it.
        let default = default.filter(|value| value != "all" && value != "false");
        flags.extend(spellings.split(", ").map(|flag| (flag.to_owned(), default.clone())));
    }
    flags.retain(|flag, _| !["-h", "--help", "-V", "--version"].contains(&flag.as_str()));
    flags
}

/// The flags of `run` are on several pages. Those of another command are under a heading that names it.
fn describes(table: &Table, command: &str) -> bool {
    match (table.page.as_str(), table.heading.as_str()) {
        ("docs/commands.md", "Flags of every command") => true,
        ("docs/commands.md", heading) => heading.split(" and ").any(|named| named == command),
        _ => command == "run",
    }
}

#[test]
fn the_table_of_commands_has_just_the_commands() {
    let names = tables::titled("Command").into_iter().flat_map(|table| table.names());
    let documented = names.map(|name| name.split(' ').next().unwrap().to_owned()).collect();
    assert_same("commands", &documented, &commands());
}

#[test]
fn the_tables_of_flags_have_just_the_flags_and_their_defaults() {
    let tables = tables::titled("Flag");
    let commands = commands();
    for table in &tables {
        assert!(commands.iter().any(|command| describes(table, command)), "{} is no command", table.heading);
    }
    for command in commands {
        let flags = flags_of(&command);
        let mut documented = BTreeSet::new();
        for row in tables.iter().filter(|table| describes(table, &command)).flat_map(|table| &table.rows) {
            let values = quoted(&row[1..].join(" "));
            for flag in captures(FLAG, &row[0]) {
                if let Some(Some(default)) = flags.get(&flag) {
                    assert!(values.contains(default), "the row of {command} {flag} lacks its default, {default}");
                }
                documented.insert(flag);
            }
        }
        assert_same(&format!("flags of {command}"), &documented, &flags.into_keys().collect());
    }
}

#[test]
fn each_example_uses_a_command_and_flags_that_exist() {
    let known: BTreeMap<String, Flags> = commands().into_iter().map(|name| (name.clone(), flags_of(&name))).collect();
    for page in pages::all(root()) {
        let inline = captures(r"`ondelete ([^`]+)`", &page.prose);
        let mut examples: Vec<(String, String)> = inline.into_iter().map(|text| (page.path.clone(), text)).collect();
        for block in page.blocks.iter().filter(|block| ["sh", "console"].contains(&block.language.as_str())) {
            let typed = captures(r"(?m)(?:^|^\$ |&& )ondelete ([^|&#\n]+)", &block.text);
            examples.extend(typed.into_iter().map(|text| (block.location.clone(), text)));
        }
        for (location, example) in examples {
            let command = example.split_whitespace().next().unwrap();
            let flags = known.get(command).unwrap_or_else(|| panic!("{location}: there is no command {command}"));
            for flag in captures(FLAG, &example) {
                assert!(flags.contains_key(&flag), "{location}: {command} has no flag {flag}");
            }
        }
    }
}
