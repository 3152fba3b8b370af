//! Reads what a workload asks for, from the annotations that Stakater Reloader has made common.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use regex::{Regex, RegexBuilder};

use super::source::{SourceId, SourceKind};
use crate::api::DurationText;
use crate::text::excerpt;

pub type Annotations = BTreeMap<String, String>;

pub const AUTO: &str = "reloader.stakater.com/auto";
pub const SEARCH: &str = "reloader.stakater.com/search";
pub const MATCH: &str = "reloader.stakater.com/match";
pub const IGNORE: &str = "reloader.stakater.com/ignore";
pub const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
pub const HOLD: &str = "ondelete.dev/hold-reload";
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

#[derive(Clone, Debug, Default)]
pub struct Wishes {
    auto: Option<bool>,
    kinds: [OfKind; 2],
    pub search: bool,
    pub pause_period: Option<SignedDuration>,
    pub hold: bool,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, Default)]
struct OfKind {
    auto: Option<bool>,
    listed: Vec<Listed>,
    excluded: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub text: String,
    /// None where the text can match nothing but itself.
    pub pattern: Option<Regex>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub annotation: String,
    pub text: String,
    /// Arguments of `kubectl annotate` that mend it.
    pub fix: String,
}

/// As Go reads one.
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

/// Ours, or a likely misspelling of one.
pub fn is_relevant(key: &str) -> bool {
    let near =
        || key.len().abs_diff(AUTO.len()) < 25 && known().any(|known| strsim::damerau_levenshtein(known, key) <= 2);
    !HARMLESS.contains(&key)
        && (key.contains("reloader.stakater")
            || key.starts_with("ondelete.dev/hold")
            || ((key.contains("stak") || key.contains("load")) && near()))
}

impl Wishes {
    /// From the workload, or from its pod template if the workload has none. A hold counts in either place.
    pub fn read(own: &Annotations, of_template: &Annotations) -> Self {
        let has_own = own.keys().any(|key| key != HOLD && known().any(|known| known == key));
        let inherited = of_template.iter().filter(|(key, _)| !has_own || *key == HOLD);
        let all: BTreeMap<&String, &String> = inherited.chain(own).filter(|(key, _)| is_relevant(key)).collect();
        let mut wishes = Self::default();
        for (key, value) in all {
            if let Err((text, fix)) = wishes.take(key, value) {
                wishes.problems.push(Problem {
                    annotation: key.clone(),
                    text: format!("annotation {key} {text}"),
                    fix,
                });
            }
        }
        let shadowed = of_template
            .keys()
            .filter(|key| has_own && *key != HOLD && !own.contains_key(*key) && known().any(|known| known == *key));
        wishes.problems.extend(shadowed.map(|key| Problem {
            annotation: key.clone(),
            text: format!(
                "annotation {key} on the pod template has no effect, since the workload has such annotations itself"
            ),
            fix: format!("{key}=VALUE"),
        }));
        wishes
    }

    fn take(&mut self, key: &str, value: &str) -> Result<(), (String, String)> {
        let shown = excerpt(value, 80);
        let flag = || {
            boolean(value)
                .ok_or_else(|| (format!("is {shown:?}, which is neither true nor false"), format!("{key}=true")))
        };
        let entries = value.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let among = |keys: [&str; 2]| keys.iter().position(|known| *known == key);
        match (key, among(AUTO_OF), among(LIST_OF), among(EXCLUDE_OF)) {
            (AUTO, ..) => self.auto = Some(flag()?),
            (SEARCH, ..) => self.search = flag()?,
            (HOLD, ..) => self.hold = flag()?,
            (PAUSE_PERIOD, ..) => {
                let wrong = |_| (format!("is {shown:?}, which is not a duration such as 5m"), format!("{key}=5m"));
                self.pause_period = Some(DurationText::from(value.trim()).parse(key).map_err(wrong)?);
            }
            (MATCH | IGNORE, ..) => {
                return Err(("has no effect here: it belongs on a ConfigMap or Secret".into(), format!("{key}-")));
            }
            (_, Some(kind), ..) => self.kinds[kind].auto = Some(flag()?),
            (_, _, Some(kind), _) if value.trim().eq_ignore_ascii_case("true") => {
                self.kinds[kind].auto = Some(true);
                let text = format!("takes names, not \"true\"; it is treated as {}", AUTO_OF[kind]);
                return Err((text, format!("{key}- {}=true", AUTO_OF[kind])));
            }
            (_, _, Some(kind), _) => {
                let parsed: Vec<Result<Listed, &str>> = entries.take(MOST_LISTED + 1).map(Listed::parse).collect();
                self.kinds[kind].listed = parsed.iter().take(MOST_LISTED).flatten().cloned().collect();
                let bad = parsed.iter().find_map(|entry| entry.as_ref().err());
                let fault =
                    bad.map(|entry| format!("lists {:?}, which is not a regular expression", excerpt(entry, 80)));
                let fault = fault.or((parsed.len() > MOST_LISTED)
                    .then(|| format!("has more than {MOST_LISTED} entries; the rest are left out")));
                fault.map_or(Ok(()), |fault| Err((fault, format!("{key}=NAME,NAME"))))?;
            }
            (.., Some(kind)) => self.kinds[kind].excluded = entries.map(str::to_owned).collect(),
            _ => {
                let nearest = known().min_by_key(|known| strsim::damerau_levenshtein(known, key)).unwrap_or(AUTO);
                let value = boolean(value).map_or("VALUE".into(), |flag| flag.to_string());
                return Err((format!("is not known; did you mean {nearest}?"), format!("{key}- {nearest}={value}")));
            }
        }
        Ok(())
    }

    /// Whether every referenced resource of this kind counts.
    pub fn is_automatic(&self, kind: SourceKind, auto_all: bool) -> bool {
        let own = self.kinds[kind as usize].auto;
        own == Some(true) || self.auto == Some(true) || (auto_all && self.auto.is_none() && own.is_none())
    }

    pub fn listed(&self, kind: SourceKind) -> &[Listed] {
        &self.kinds[kind as usize].listed
    }

    pub fn lists(&self, source: &SourceId) -> bool {
        self.listed(source.kind).iter().any(|listed| listed.matches(&source.name))
    }

    pub fn excludes(&self, source: &SourceId) -> bool {
        self.kinds[source.kind as usize].excluded.contains(&source.name)
    }

    pub fn opts_in(&self, auto_all: bool) -> bool {
        self.search
            || SourceKind::ALL
                .into_iter()
                .any(|kind| self.is_automatic(kind, auto_all) || !self.listed(kind).is_empty())
    }
}

impl Listed {
    fn parse(text: &str) -> Result<Self, &str> {
        let literal = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        // Compiled alone first: `a)|(b` would else slip out of the anchors.
        let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(1 << 18).build().map_err(|_| text);
        let pattern = (!literal).then(|| compile(text).and_then(|_| compile(&format!("^(?:{text})$")))).transpose()?;
        Ok(Self { text: text.to_owned(), pattern })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.pattern.as_ref().map_or(self.text == name, |pattern| pattern.is_match(name))
    }
}
