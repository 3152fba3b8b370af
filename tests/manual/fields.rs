//! The tables of fields, against the CRDs.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

use crate::tables::{self, Table};
use crate::{assert_same, ondelete};

/// The page and heading of each table, and a pattern for the paths of the objects whose fields it lists.
const TABLES: [(&str, &str, &str); 23] = [
    ("policy", "Fields", r"^RolloutPolicy\.spec$"),
    ("policy", "Status", r"^RolloutPolicy\.status$"),
    ("procedures", "Using a procedure", r"\.spec\.procedure$"),
    ("steps", "Roles", r"\.spec\.roles$"),
    ("steps", "Hooks", r"\.spec\.hooks$"),
    ("steps", "Steps", r"\.spec\.(gates|hooks\.\w+)(\.anyOf|\.until)?$"),
    ("steps", "Actions", r"\.spec\.(gates|hooks\.\w+)(\.anyOf|\.until)?$"),
    ("steps", "http", r"\.(http|login)$"),
    ("steps", "exec", r"\.exec$"),
    ("steps", "connection", r"\.(connection|http|login)$"),
    ("steps", "Values from Secrets", r"\.(valueFrom|bodyFrom|secretVariables|ca|cert|key)$"),
    ("steps", "expect", r"\.(expect|deny)$"),
    ("fleet", "Checkpoints", r"\.spec\.checkpoints$"),
    ("fleet", "Windows", r"\.spec\.windows$"),
    ("platform-team", "Limit how many roll at once", r"^RolloutLimit\.spec$"),
    ("platform-team", "The status of a limit", r"^RolloutLimit\.status$"),
    ("platform-team", "History", r"\.status\.(history|underWay)$"),
    ("own-procedure", "Fields", r"^RolloutProcedure\.spec$"),
    ("own-procedure", "Parameters", r"\.spec\.parameters$"),
    ("own-procedure", "An optional parameter with no value", r"^RolloutProcedure\.spec\.hooks\.\w+$"),
    ("own-procedure", "Hints for init", r"\.spec\.hints$"),
    ("own-procedure", "When a hint holds", r"\.spec\.hints\.\w+$"),
    ("own-procedure", "Signs", r"\.spec\.hints\..*\.(when|unless|from|ca|cert|key)$"),
];

/// Each field below a spec or a status, as `RolloutPolicy.spec.gates.name`.
fn fields_of_the_crds() -> BTreeSet<String> {
    let crds: Vec<Value> = serde_saphyr::from_multiple(&ondelete(&["crd"])).unwrap();
    let mut fields = BTreeSet::new();
    for crd in crds {
        let kind = crd["spec"]["names"]["kind"].as_str().unwrap();
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        for part in ["spec", "status"] {
            collect(&schema["properties"][part], &format!("{kind}.{part}"), &mut fields);
        }
    }
    fields
}

fn collect(schema: &Value, path: &str, fields: &mut BTreeSet<String>) {
    for element in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
        collect(element, path, fields);
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        collect(field, &path, fields);
        fields.insert(path);
    }
}

fn objects_of(table: &Table) -> Regex {
    let entry =
        TABLES.iter().find(|(page, heading, _)| table.page == format!("docs/{page}.md") && table.heading == *heading);
    let (_, _, pattern) = entry.unwrap_or_else(|| panic!("add {} in {} to TABLES", table.heading, table.page));
    Regex::new(pattern).unwrap()
}

/// The fields that a name such as `turns[].slot` stands for in these objects.
fn named<'a>(name: &str, objects: &Regex, fields: &'a BTreeSet<String>) -> Vec<&'a String> {
    let ending = format!(".{}", name.replace("[]", ""));
    fields.iter().filter(|field| field.strip_suffix(&ending).is_some_and(|object| objects.is_match(object))).collect()
}

#[test]
fn the_tables_of_fields_have_just_the_fields_of_the_crds() {
    let fields = fields_of_the_crds();
    let mut documented = BTreeSet::new();
    for table in tables::titled("Field") {
        let objects = objects_of(&table);
        for name in table.names() {
            let found = named(&name, &objects, &fields);
            assert!(!found.is_empty(), "{}, {}: no CRD has {name} there", table.page, table.heading);
            documented.extend(found.into_iter().cloned());
        }
    }
    assert_same("fields", &needing_a_row(documented), &needing_a_row(fields));
}

/// A status is mostly the operator's memory, so it is enough that some row begins with each of its top-level fields.
fn needing_a_row(fields: BTreeSet<String>) -> BTreeSet<String> {
    let top_of_status = Regex::new(r"^\w+\.status\.\w+").unwrap();
    let cut = |field: &String| top_of_status.find(field).map_or(field.as_str(), |top| top.as_str()).to_owned();
    // Label selectors are Kubernetes' own.
    fields.iter().filter(|field| !field.contains(".selector.")).map(cut).collect()
}
