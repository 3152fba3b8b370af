//! The annotations that Stakater Reloader has made common, and how their values are read.
//!
//! An annotation that is misspelt or has a bad value is never passed over in silence: it becomes a [`Problem`], with
//! the command that mends it.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::source::SourceKind;
use crate::api::{DurationText, HOLD_RELOAD_ANNOTATION};
use crate::text::excerpt;

pub type Annotations = BTreeMap<String, String>;
/// One annotation for each kind, in the order of `SourceKind::ALL`.
pub type ByKind = [&'static str; SourceKind::ALL.len()];

pub const AUTO: &str = "reloader.stakater.com/auto";
pub const SEARCH: &str = "reloader.stakater.com/search";
pub const MATCH: &str = "reloader.stakater.com/match";
pub const IGNORE: &str = "reloader.stakater.com/ignore";
pub const ROLLOUT_STRATEGY: &str = "reloader.stakater.com/rollout-strategy";
pub const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
pub const HOLD: &str = HOLD_RELOAD_ANNOTATION;
pub const AUTO_OF: ByKind = [
    "configmap.reloader.stakater.com/auto",
    "secret.reloader.stakater.com/auto",
    "secretproviderclass.reloader.stakater.com/auto",
];
pub const LIST_OF: ByKind = [
    "configmap.reloader.stakater.com/reload",
    "secret.reloader.stakater.com/reload",
    "secretproviderclass.reloader.stakater.com/reload",
];
pub const EXCLUDE_OF: ByKind = [
    "configmaps.exclude.reloader.stakater.com/reload",
    "secrets.exclude.reloader.stakater.com/reload",
    "secretproviderclasses.exclude.reloader.stakater.com/reload",
];
/// Reloader's own marks.
const HARMLESS: [&str; 2] = ["reloader.stakater.com/last-reloaded-from", "deployment.reloader.stakater.com/paused-at"];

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

pub fn known() -> impl Iterator<Item = &'static str> {
    [AUTO, SEARCH, PAUSE_PERIOD, HOLD, ROLLOUT_STRATEGY].into_iter().chain(AUTO_OF).chain(LIST_OF).chain(EXCLUDE_OF)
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
    pub fn new(annotation: &str, what: &str, fix: String) -> Self {
        Self { annotation: annotation.to_owned(), text: format!("annotation {annotation} {what}"), fix }
    }

    pub fn unknown(key: &str, value: &str) -> Self {
        let nearest = known().min_by_key(|known| strsim::damerau_levenshtein(known, key)).unwrap_or(AUTO);
        let value = boolean(value).map_or("VALUE".into(), |flag| flag.to_string());
        Self::new(key, &format!("is not known; did you mean {nearest}?"), format!("{key}- {nearest}={value}"))
    }
}

pub fn flag(key: &str, value: &str) -> Result<bool, Problem> {
    boolean(value).ok_or_else(|| {
        let what = format!("is {:?}, which is neither true nor false", excerpt(value, 80));
        Problem::new(key, &what, format!("{key}=true"))
    })
}

pub fn duration(key: &str, value: &str) -> Result<SignedDuration, Problem> {
    DurationText::from(value.trim()).parse(key).map_err(|_| {
        let what = format!("is {:?}, which is not a duration such as 5m", excerpt(value, 80));
        Problem::new(key, &what, format!("{key}=5m"))
    })
}
