//! Reads what a workload asks for, from the annotations that Stakater Reloader has made common.
//!
//! The result is its [`Wishes`]. An annotation that is misspelt or has a bad value is never passed over in silence: it
//! becomes a [`Problem`], with the command that mends it.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use regex::{Regex, RegexBuilder};

use super::source::{SourceId, SourceKind};
use crate::api::DurationText;
use crate::policy::Pattern;
use crate::text::excerpt;

pub type Annotations = BTreeMap<String, String>;

pub const AUTO: &str = "reloader.stakater.com/auto";
pub const SEARCH: &str = "reloader.stakater.com/search";
pub const MATCH: &str = "reloader.stakater.com/match";
pub const IGNORE: &str = "reloader.stakater.com/ignore";
pub const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
pub const HOLD: &str = "ondelete.dev/hold-reload";
/// This and the next two have one annotation for each kind, in the order of `SourceKind::ALL`.
const AUTO_OF: [&str; 2] = ["configmap.reloader.stakater.com/auto", "secret.reloader.stakater.com/auto"];
const LIST_OF: [&str; 2] = ["configmap.reloader.stakater.com/reload", "secret.reloader.stakater.com/reload"];
const EXCLUDE_OF: [&str; 2] =
    ["configmaps.exclude.reloader.stakater.com/reload", "secrets.exclude.reloader.stakater.com/reload"];
/// Reloader's own marks, and what it reads for kinds that are not handled here.
const HARMLESS: [&str; 3] = [
    "reloader.stakater.com/last-reloaded-from",
    "reloader.stakater.com/rollout-strategy",
    "deployment.reloader.stakater.com/paused-at",
];
const MOST_LISTED: usize = 100;
/// A name has 253 characters at most. A long expression takes memory before its compiled size is known.
const LONGEST_EXPRESSION: usize = 1024;
/// What the expressions of one list may compile to. Each change of the workload compiles them again.
const MOST_COMPILED: usize = 4 << 20;

/// What a workload asks for.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    auto: Option<bool>,
    kinds: [OfKind; 2],
    /// It follows the referenced sources that have the `match` annotation.
    pub search: bool,
    pub pause_period: Option<SignedDuration>,
    /// Restarts wait until this is removed.
    pub hold: bool,
    pub problems: Vec<Problem>,
}

/// What it asks for ConfigMaps, or for Secrets.
#[derive(Clone, Debug, Default)]
struct OfKind {
    auto: Option<bool>,
    listed: Vec<Listed>,
    excluded: Vec<String>,
}

/// A name or a regular expression in a list of sources.
#[derive(Clone, Debug)]
pub struct Listed {
    pub text: String,
    /// None where the text can match nothing but itself.
    pub pattern: Option<Regex>,
}

/// An annotation that does not do what its author meant.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub annotation: String,
    pub text: String,
    /// Arguments of `kubectl annotate` that mend it.
    pub fix: String,
}

/// Reads a boolean as Go does.
pub fn boolean(text: &str) -> Option<bool> {
    match text.trim() {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn known() -> impl Iterator<Item = &'static str> {
    [AUTO, SEARCH, PAUSE_PERIOD, HOLD].into_iter().chain(AUTO_OF).chain(LIST_OF).chain(EXCLUDE_OF)
}

fn is_known(key: &str) -> bool {
    known().any(|known| known == key)
}

/// Whether an annotation is one of ours, or a likely misspelling of one.
pub fn is_relevant(key: &str) -> bool {
    if HARMLESS.contains(&key) {
        return false;
    }
    if key.contains("reloader.stakater") || key.starts_with("ondelete.dev/hold") {
        return true;
    }
    // An edit distance is costly, and every annotation of every workload comes by here.
    let could_be_near = (key.contains("stak") || key.contains("load")) && key.len().abs_diff(AUTO.len()) < 25;
    could_be_near && known().any(|known| strsim::damerau_levenshtein(known, key) <= 2)
}

impl Problem {
    fn new(annotation: &str, what: &str, fix: String) -> Self {
        Self { annotation: annotation.to_owned(), text: format!("annotation {annotation} {what}"), fix }
    }

    fn unknown(key: &str, value: &str) -> Self {
        let nearest = known().min_by_key(|known| strsim::damerau_levenshtein(known, key)).unwrap_or(AUTO);
        let value = boolean(value).map_or("VALUE".into(), |flag| flag.to_string());
        Self::new(key, &format!("is not known; did you mean {nearest}?"), format!("{key}- {nearest}={value}"))
    }
}

fn flag(key: &str, value: &str) -> Result<bool, Problem> {
    boolean(value).ok_or_else(|| {
        let what = format!("is {:?}, which is neither true nor false", excerpt(value, 80));
        Problem::new(key, &what, format!("{key}=true"))
    })
}

fn duration(key: &str, value: &str) -> Result<SignedDuration, Problem> {
    DurationText::from(value.trim()).parse(key).map_err(|_| {
        let what = format!("is {:?}, which is not a duration such as 5m", excerpt(value, 80));
        Problem::new(key, &what, format!("{key}=5m"))
    })
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

impl Wishes {
    /// Reads them from the workload, or from its pod template if the workload has none. A hold counts in either place.
    pub fn read(own: &Annotations, of_template: &Annotations) -> Self {
        let is_wish = |key: &str| key != HOLD && is_known(key);
        let has_own = own.keys().any(|key| is_wish(key));
        let inherited = of_template.iter().filter(|(key, _)| !has_own || *key == HOLD);
        let all: BTreeMap<&String, &String> = inherited.chain(own).filter(|(key, _)| is_relevant(key)).collect();
        let mut wishes = Self::default();
        for (key, value) in all {
            if let Err(problem) = wishes.take(key, value) {
                wishes.problems.push(problem);
            }
        }
        for key in of_template.keys() {
            if has_own && is_wish(key) && !own.contains_key(key) {
                let what = "on the pod template has no effect, since the workload has such annotations itself";
                wishes.problems.push(Problem::new(key, what, format!("{key}=VALUE")));
            }
        }
        wishes
    }

    /// Takes in one annotation. Part of it may count even if it has a problem.
    fn take(&mut self, key: &str, value: &str) -> Result<(), Problem> {
        match key {
            AUTO => self.auto = Some(flag(key, value)?),
            SEARCH => self.search = flag(key, value)?,
            HOLD => self.hold = flag(key, value)?,
            PAUSE_PERIOD => self.pause_period = Some(duration(key, value)?),
            MATCH | IGNORE => {
                let what = "has no effect here: it belongs on a ConfigMap or Secret";
                return Err(Problem::new(key, what, format!("{key}-")));
            }
            _ => self.take_for_one_kind(key, value)?,
        }
        Ok(())
    }

    fn take_for_one_kind(&mut self, key: &str, value: &str) -> Result<(), Problem> {
        let kind_among = |keys: [&str; 2]| keys.iter().position(|known| *known == key);
        if let Some(kind) = kind_among(AUTO_OF) {
            self.kinds[kind].auto = Some(flag(key, value)?);
        } else if let Some(kind) = kind_among(LIST_OF) {
            self.kinds[kind].take_list(key, value, AUTO_OF[kind])?;
        } else if let Some(kind) = kind_among(EXCLUDE_OF) {
            self.kinds[kind].excluded = entries(value).map(str::to_owned).collect();
        } else {
            return Err(Problem::unknown(key, value));
        }
        Ok(())
    }

    /// Whether every referenced source of this kind counts.
    pub fn is_automatic(&self, kind: SourceKind, auto_all: bool) -> bool {
        let own = self.kinds[kind as usize].auto;
        own == Some(true) || self.auto == Some(true) || (auto_all && self.auto.is_none() && own.is_none())
    }

    pub fn listed(&self, kind: SourceKind) -> &[Listed] {
        &self.kinds[kind as usize].listed
    }

    /// Whether one of its lists names or matches this source.
    pub fn lists(&self, source: &SourceId) -> bool {
        self.listed(source.kind).iter().any(|listed| listed.matches(&source.name))
    }

    pub fn excludes(&self, source: &SourceId) -> bool {
        self.kinds[source.kind as usize].excluded.contains(&source.name)
    }

    /// Whether it follows any source at all.
    pub fn opts_in(&self, auto_all: bool) -> bool {
        let follows = |kind| self.is_automatic(kind, auto_all) || !self.listed(kind).is_empty();
        self.search || SourceKind::ALL.into_iter().any(follows)
    }
}

impl OfKind {
    /// Keeps the entries that can be read. `auto_key` is the annotation that someone who lists "true" has meant.
    fn take_list(&mut self, key: &str, value: &str, auto_key: &str) -> Result<(), Problem> {
        if value.trim().eq_ignore_ascii_case("true") {
            self.auto = Some(true);
            let what = format!("takes names, not \"true\"; it is treated as {auto_key}");
            return Err(Problem::new(key, &what, format!("{key}- {auto_key}=true")));
        }
        let mut fault = None;
        let mut compiled = 0;
        for (index, entry) in entries(value).take(MOST_LISTED + 1).enumerate() {
            if entry.len() > LONGEST_EXPRESSION {
                fault.get_or_insert(format!(
                    "has an entry past the limit of {LONGEST_EXPRESSION} bytes; it is left out"
                ));
                continue;
            }
            if compiled > MOST_COMPILED {
                let limit = MOST_COMPILED >> 20;
                fault.get_or_insert(format!("has expressions past the limit of {limit} MiB; the rest are left out"));
                break;
            }
            match Listed::parse(entry, &mut compiled) {
                Some(listed) if index < MOST_LISTED => self.listed.push(listed),
                Some(_) => {
                    fault.get_or_insert(format!("has more than {MOST_LISTED} entries; the rest are left out"));
                }
                None => {
                    fault.get_or_insert(format!("lists {:?}, which is not a regular expression", excerpt(entry, 80)));
                }
            }
        }
        match fault {
            Some(what) => Err(Problem::new(key, &what, format!("{key}=NAME,NAME"))),
            None => Ok(()),
        }
    }
}

impl Listed {
    /// `None` if it is not a regular expression. What it took to compile is added to `compiled`.
    fn parse(text: &str, compiled: &mut usize) -> Option<Self> {
        if text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Some(Self { text: text.to_owned(), pattern: None });
        }
        // It is compiled alone first, or `a)|(b` would slip out of the anchors.
        let (alone, bytes) = Pattern::compile_and_weigh(text);
        *compiled += bytes;
        alone.ok()?;
        let pattern = RegexBuilder::new(&format!("^(?:{text})$")).size_limit(1 << 18).build().ok()?;
        Some(Self { text: text.to_owned(), pattern: Some(pattern) })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.pattern.as_ref().map_or(self.text == name, |pattern| pattern.is_match(name))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{self, text_of};
    use crate::model::{Hold, Restart};
    use crate::reload::record::Record;

    fn wishes(key: &str, value: &str) -> Wishes {
        Wishes::read(&Annotations::from([(key.into(), value.into())]), &Annotations::new())
    }

    #[test]
    fn a_huge_expression_is_left_out_before_it_is_parsed() {
        let wishes = wishes(LIST_OF[0], &format!("app,{}", r"\pL".repeat(80_000)));
        assert_eq!(wishes.listed(SourceKind::ALL[0]).len(), 1);
        assert!(wishes.problems[0].text.contains("limit of 1024 bytes"), "{:?}", wishes.problems);
    }

    #[test]
    fn the_expressions_of_a_list_have_one_limit() {
        assert_eq!(wishes(LIST_OF[0], &r"app-\w+,".repeat(100)).problems, []);
        let problems = wishes(LIST_OF[0], &r"\w{4},".repeat(100)).problems;
        assert!(problems[0].text.contains("limit of 4 MiB"), "{problems:?}");
    }

    #[test]
    fn any_annotation_is_read_or_named_in_a_short_printable_problem() {
        let pieces = &[
            "true",
            "false",
            "skip-gates",
            "5m",
            "-",
            "1",
            "a",
            ",",
            " ",
            "\n",
            "\u{1b}",
            "é",
            ".*",
            "(",
            ")",
            "|",
            "[",
            "]",
            "{99}",
            r"\w",
            "(?i)",
            "#",
            "(?x)",
            "/",
            "secret/",
        ];
        let keys = (prop::sample::select(known().collect::<Vec<_>>()), "[a-z]?").prop_map(|(key, slip)| slip + key);
        fuzz::check(500, (keys, text_of(pieces, 12)), |(key, value)| {
            let wishes = wishes(&key, &value);
            assert!(is_known(&key) || !wishes.problems.is_empty());
            for problem in &wishes.problems {
                assert!(problem.text.len() < 1000 && !problem.text.contains(char::is_control), "{problem:?}");
            }
            assert!(SourceKind::ALL.into_iter().all(|kind| wishes.listed(kind).len() <= MOST_LISTED));

            let restart = matches!(Restart::parse(&value), Some(Restart::Unknown(text)) if text.contains('\n'));
            let hold = matches!(Hold::parse(&value), Some(Hold::Unknown(text)) if text.contains('\n'));
            assert!(!restart && !hold, "a message would quote a line break");

            let stored = serde_json::json!({"items": {&value: ["digest", 1]}});
            assert!(serde_json::from_value::<Record>(stored).unwrap().parsed_items().count() <= 1);
        });
    }
}
