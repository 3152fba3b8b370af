//! The lists of sources in a workload's annotations. An entry is a name or a regular expression.

use regex::{Regex, RegexBuilder};

use crate::policy::Pattern;
use crate::text::excerpt;

pub const MOST_LISTED: usize = 100;
/// A name has 253 characters at most. A long expression takes memory before its compiled size is known.
const LONGEST_EXPRESSION: usize = 1024;
/// What the expressions of one list may compile to. Each change of the workload compiles them again.
const MOST_COMPILED: usize = 4 << 20;

/// One entry of a list.
#[derive(Clone, Debug)]
pub struct Listed {
    pub text: String,
    /// None where the text can match nothing but itself.
    pub pattern: Option<Regex>,
}

pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// The entries that can be read, and what is wrong with the first that can't.
pub fn parse(list: &str) -> (Vec<Listed>, Option<String>) {
    let mut all: Vec<Listed> = Vec::new();
    let mut fault = None;
    let mut compiled = 0;
    for (index, entry) in entries(list).take(MOST_LISTED + 1).enumerate() {
        if entry.len() > LONGEST_EXPRESSION {
            fault.get_or_insert(format!("has an entry past the limit of {LONGEST_EXPRESSION} bytes; it is left out"));
            continue;
        }
        if compiled > MOST_COMPILED {
            let limit = MOST_COMPILED >> 20;
            fault.get_or_insert(format!("has expressions past the limit of {limit} MiB; the rest are left out"));
            break;
        }
        match Listed::parse(entry, &mut compiled) {
            Some(listed) if index < MOST_LISTED => all.push(listed),
            Some(_) => {
                fault.get_or_insert(format!("has more than {MOST_LISTED} entries; the rest are left out"));
            }
            None => {
                fault.get_or_insert(format!("lists {:?}, which is not a regular expression", excerpt(entry, 80)));
            }
        }
    }
    (all, fault)
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

impl Listed {
    /// `None` if it is not a regular expression. What it took to compile is added to `compiled`.
    fn parse(text: &str, compiled: &mut usize) -> Option<Self> {
        if is_plain(text) {
            return Some(Self { text: text.to_owned(), pattern: None });
        }
        // It is compiled alone first, or `a)|(b` would slip out of the anchors.
        let (alone, bytes) = Pattern::compile_and_weigh(text);
        *compiled += bytes;
        alone.ok()?;
        let pattern = RegexBuilder::new(&format!("^(?:{text})$")).size_limit(1 << 18).build().ok()?;
        Some(Self { text: text.to_owned(), pattern: Some(pattern) })
    }

    /// Whether it can be meant as a name. A dot in one still matches any character.
    pub fn is_a_name(&self) -> bool {
        self.text.split('.').all(|label| !label.is_empty() && is_plain(label))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.pattern.as_ref().map_or(self.text == name, |pattern| pattern.is_match(name))
    }
}
