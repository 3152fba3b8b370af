//! Parses the values of the scope flags: label selectors as kubectl takes them, and Reloader's `key:value` and `key:*`.

use std::sync::LazyLock;

use kube::core::{Expression, Selector};
use regex::Regex;

use crate::text::excerpt;

const LONGEST_SELECTOR: usize = 16 << 10;
const DNS_LABEL: &str = "[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?";
const WORD: &str = "[A-Za-z0-9](?:[-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?";

/// One requirement at the start of the text, up to its comma.
static TERM: LazyLock<Regex> = LazyLock::new(|| {
    let key = format!(r"(?:{DNS_LABEL}(?:\.{DNS_LABEL})*/)?{WORD}");
    let one = format!(r" *(?<sign>==|=|:|!=) *(?<value>\*|{WORD})?");
    let many = format!(r" +(?<set>in|notin) *\((?<values> *{WORD} *(?:, *{WORD} *)*)\)");
    let term = format!(r"^ *(?:! *(?<absent>{key})|(?<key>{key})(?:{one}|{many})?) *(?:,|$)");
    Regex::new(&term).expect("a valid expression")
});

/// Why the value of a flag is refused.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ScopeError {
    #[error(
        "{0:?} is not a label selector; expected key=value, key:value, key!=value, key, !key or key in (a,b), \
         separated by commas"
    )]
    NotASelector(String),
    #[error("a selector has at most {LONGEST_SELECTOR} bytes")]
    TooLong,
    #[error("a namespace has at most 63 lower-case letters, digits and dashes; separate several with commas")]
    NotANamespace,
}

/// An empty text selects everything.
pub fn parse(text: &str) -> Result<Selector, ScopeError> {
    if text.len() > LONGEST_SELECTOR {
        return Err(ScopeError::TooLong);
    }
    let mut expressions: Vec<Expression> = Vec::new();
    // Reloader's chart passes a selector in quotes.
    let mut rest = text.trim().trim_matches('"');
    while !rest.is_empty() {
        let refusal = || ScopeError::NotASelector(excerpt(rest, 80));
        let term = TERM.captures(rest).ok_or_else(refusal)?;
        expressions.push(expression(&term).ok_or_else(refusal)?);
        rest = &rest[term[0].len()..];
    }
    Ok(expressions.into_iter().collect())
}

fn expression(term: &regex::Captures) -> Option<Expression> {
    let part = |name: &str| term.name(name).map_or("", |part| part.as_str());
    let key = part("key").to_owned();
    let values = || part("values").split(',').map(|value| value.trim().to_owned()).collect();
    Some(match (part("set"), part("sign"), part("value")) {
        _ if key.is_empty() => Expression::DoesNotExist(part("absent").to_owned()),
        ("in", ..) => Expression::In(key, values()),
        ("notin", ..) => Expression::NotIn(key, values()),
        (_, "!=", "*") => return None,
        (_, "", _) | (_, _, "*") => Expression::Exists(key),
        (_, "!=", value) => Expression::NotEqual(key, value.to_owned()),
        (_, _, value) => Expression::Equal(key, value.to_owned()),
    })
}

/// An empty name stands for none.
pub fn namespace(text: &str) -> Result<String, ScopeError> {
    let name = text.trim();
    let is_valid = name.len() <= 63 && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if is_valid { Ok(name.to_owned()) } else { Err(ScopeError::NotANamespace) }
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn each_spelling_selects_what_it_says() {
        let labels = [("team".into(), "db".into()), ("example.com/empty".into(), String::new())].into();
        let matching = [
            "",
            "team",
            "team=db",
            "team==db",
            "\"team in (db,web)\"",
            "team:db",
            "team: db",
            "team:*",
            "team=*",
            "team!=web",
            "!tier",
            "tier!=a",
            "example.com/empty=",
            " team in (web, db) , !tier,\n",
            "team notin (a,b),team",
        ];
        for text in matching {
            assert!(parse(text).unwrap().matches(&labels), "{text:?}");
        }
        for text in ["tier", "tier:*", "team:web", "team=", "!team", "team!=db", "team notin (db)", "team,tier=a"] {
            assert!(!parse(text).unwrap().matches(&labels), "{text:?}");
        }
    }

    #[test]
    fn a_mistake_is_named_and_never_selects() {
        for text in ["=db", "a b", "a=b c=d", "a=b=c", "a:b:c", "a in b", "a in ()", "a in (b", "a,,b", "!a=b", "a!=*"]
        {
            assert!(matches!(parse(text), Err(ScopeError::NotASelector(_))), "{text:?}");
        }
        assert_eq!(parse("a=b,c=d e").unwrap_err(), ScopeError::NotASelector("c=d e".into()));
        assert_eq!(parse(&"a,".repeat(10_000)).unwrap_err(), ScopeError::TooLong);
    }
}
