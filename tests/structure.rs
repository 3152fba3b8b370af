//! Holds the source to what the docs and the alerts say of it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each may import only those before it.
const LAYERS: [&str; 16] = [
    "fuzz",
    "text",
    "backoff",
    "api",
    "policy",
    "model",
    "plan",
    "reconcile",
    "cluster",
    "telemetry",
    "runner",
    "reload",
    "operator",
    "admission",
    "cli",
    "simulation",
];
const PURE: [&str; 4] = ["policy", "model", "plan", "reconcile"];

struct Source {
    /// From `src`.
    path: PathBuf,
    layer: String,
    text: String,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn sources() -> Vec<Source> {
    let mut sources = Vec::new();
    let mut pending = vec![root().join("src")];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let path = path.strip_prefix(root().join("src")).unwrap().to_owned();
            let layer = path.with_extension("").iter().next().unwrap().to_str().unwrap().to_owned();
            sources.push(Source { path, layer, text });
        }
    }
    sources.retain(|source| source.layer != "lib" && source.layer != "main");
    assert!(sources.len() > LAYERS.len());
    sources
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn a_folder_imports_only_those_before_it() {
    for Source { path, layer, text } in sources() {
        let rank = LAYERS.iter().position(|known| *known == layer).unwrap_or_else(|| panic!("{layer} is in no layer"));
        for import in captures(r"\bcrate::(\w+|\{|\*)", &text) {
            assert!(LAYERS[..=rank].contains(&import.as_str()), "{path:?} imports crate::{import}");
        }
        // A path that climbs to the crate's root would get past that.
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        for climb in captures(r"(?m)^(?:pub )?use ((?:super::)+)", &text) {
            assert!(climb.matches("super").count() < depth, "{path:?} leaves its folder by {climb}");
        }
    }
}

#[test]
fn the_pure_folders_have_no_clock_and_no_io() {
    let impure = r"\b(tokio|tracing|async fn|std::(?:fs|net|env|process)|(?:Timestamp|Instant|SystemTime)::now)\b";
    for source in sources().iter().filter(|source| PURE.contains(&source.layer.as_str())) {
        assert_eq!(captures(impure, &source.text), BTreeSet::new(), "{:?}", source.path);
    }
}

#[test]
fn the_docs_and_the_code_have_the_same_names_for_the_rules() {
    let documented = captures(r"(?m)^### ([a-z-]+)$", &read("docs/safety.md"));
    let mut kept = BTreeSet::new();
    for Source { path, layer, text } in sources() {
        let cited = captures(r#"[ `"]\[([a-z]{2,}(?:-[a-z]+)+)\]"#, &text);
        assert!(cited.is_subset(&documented), "{path:?} cites {:?}", cited.difference(&documented));
        assert_eq!(captures(r"(?i)//.*\b(rules? \d+)", &text), BTreeSet::new(), "{path:?} cites a rule by number");
        if layer != "simulation" && !path.iter().any(|part| part == "tests") {
            kept.extend(cited);
        }
    }
    assert_eq!(kept, documented, "each rule is cited where the product keeps it");
}

#[test]
fn the_alert_and_the_docs_know_each_stall() {
    let stalls = captures(r#"\("(\w+)", Stalled\)"#, &read("src/plan/reasons/mod.rs"));
    let pattern = captures(r#"reason=~"([^"]+)""#, &read("deploy/monitoring/alerts.yaml")).pop_first().unwrap();
    assert_eq!(pattern.split('|').map(str::to_owned).collect::<BTreeSet<_>>(), stalls);
    let docs = read("docs/reasons.md");
    assert_eq!(captures(r"(?m)^\| `(\w+)`", docs.split_once("## Stalls").unwrap().1), stalls);
}
