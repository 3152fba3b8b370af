//! Parses a file's text into documents, as leniently as kubectl and within stated limits.

use serde::de::IgnoredAny;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};
use serde_saphyr::{Error, Options};

use super::node::Node;

const DEEPEST: usize = 128;
/// These two count what aliases stand for, so they bound the memory that any file takes.
const MOST_VALUES: usize = 2_000_000;
const MOST_TEXT: usize = 64 << 20;
/// In events of the parser: one for each scalar, and two for each map or list.
const MOST_ALIASED: usize = 500_000;

#[derive(Debug, thiserror::Error)]
pub enum YamlError {
    #[error("it is not valid YAML or JSON: {0}")]
    Syntax(String),
    #[error("it nests deeper than the limit of {DEEPEST} levels")]
    TooDeep,
    #[error("it has more than the limit of {MOST_VALUES} keys and values")]
    TooManyValues,
    #[error("its anchors and aliases stand for more than the limit of {MOST_ALIASED} values or {} MiB", MOST_TEXT >> 20)]
    TooMuchAliased,
}

pub fn documents(text: &str) -> Result<Vec<Node>, YamlError> {
    // Files that were joined with `cat` may have a byte-order mark at each joint.
    let text = text.replace("\n\u{feff}", "\n");
    let text = json_as_yaml(&text).unwrap_or(text);
    serde_saphyr::from_str_multiple_with_options(&text, options()).map_err(|error| YamlError::of(&error))
}

/// The parser's defaults suit a small configuration file. Those that the limits above make needless are lifted.
fn options() -> Options {
    serde_saphyr::options! {
        emit_comments: false,
        with_snippet: false,
        // `Node` keeps the last.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        // A commit such as 12e45678 reads as a number too large to hold.
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        legacy_octal_numbers: true,
        alias_limits: serde_saphyr::alias_limits! {
            max_total_replayed_events: MOST_ALIASED,
            max_replay_stack_depth: DEEPEST,
        },
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_nodes: MOST_VALUES,
            max_total_scalar_bytes: MOST_TEXT,
            max_recorded_anchor_events: 2 * MOST_ALIASED,
            max_recorded_anchor_bytes: MOST_TEXT,
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// kubectl takes JSON objects one after another, as jq prints them. As one list they are YAML, on the same lines.
fn json_as_yaml(text: &str) -> Option<String> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut objects = Vec::new();
    let mut start = 0;
    while let Some(object) = stream.next() {
        object.ok()?;
        objects.push(&text[start..stream.byte_offset()]);
        start = stream.byte_offset();
    }
    Some(escape_unprintable(&format!("[{}]", objects.join(","))))
}

/// A JSON string may hold these as they are, and a YAML one may not.
fn escape_unprintable(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => escaped.push(c),
        }
    }
    escaped
}

impl YamlError {
    fn of(error: &Error) -> Self {
        match error {
            Error::AliasError { error, .. } => Self::of(error),
            Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => Self::TooDeep,
            Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => Self::TooManyValues,
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => Self::TooMuchAliased,
            Error::AliasReplayStackDepthExceeded { .. } => Self::TooDeep,
            // The scanner looks ahead through brackets, and has no error of its own for their depth.
            error if error.to_string().contains("recursion limit exceeded") => Self::TooDeep,
            error => Self::Syntax(error.to_string()),
        }
    }
}
