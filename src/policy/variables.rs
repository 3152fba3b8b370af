//! `$(NAME)`, as in a pod spec. A value is escaped for the place that it enters.

use crate::api::Variables;
use crate::text::escape_for_url;

pub const OF_A_ROLLOUT: [&str; 4] = ["NAMESPACE", "SET_NAME", "REPLICAS", "REVISION"];
pub const OF_A_POD: [&str; 4] = ["POD_NAME", "POD_IP", "POD_ORDINAL", "NODE_NAME"];
pub const OF_A_SUCCESSOR: [&str; 2] = ["SUCCESSOR_NAME", "SUCCESSOR_IP"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Plain,
    /// An argument. An unknown name in lower case is left for a shell that the command may start.
    Command,
    Url,
    /// Escaped as JSON if the text looks like JSON.
    Body,
    Regex,
    JsonPath,
    PromQl,
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn looks_like_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

pub fn expand(template: &str, variables: &Variables, place: Place) -> Result<String, String> {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('$') {
        text += before;
        let reference =
            after.strip_prefix('(').and_then(|inner| inner.split_once(')')).filter(|(name, _)| is_name(name));
        let for_a_shell =
            |name: &str| place == Place::Command && !variables.contains_key(name) && name != name.to_uppercase();
        let Some((name, after)) = reference.filter(|(name, _)| !for_a_shell(name)) else {
            text.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        let value = variables.get(name).ok_or_else(|| format!("$({name}) has no value here"))?;
        text += &escape(value, place, &text).ok_or_else(|| format!("$({name}) is not a number; put it in quotes"))?;
        rest = after;
    }
    Ok(text + rest)
}

fn escape(value: &str, place: Place, before: &str) -> Option<String> {
    let as_json = || {
        let quoted = serde_json::Value::from(value).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    match place {
        Place::Url => Some(escape_for_url(value)),
        Place::Regex => Some(regex::escape(value)),
        Place::Body if !looks_like_json(before) => Some(value.to_owned()),
        Place::Plain | Place::Command => Some(value.to_owned()),
        Place::Body if within_quotes(before) => Some(as_json()),
        Place::Body => serde_json::from_str::<serde::de::IgnoredAny>(value).ok().map(|_| value.to_owned()),
        // These two have two kinds of quotes. The long escapes are valid in both.
        Place::JsonPath | Place::PromQl if within_quotes(before) => {
            Some(as_json().replace("\\\"", "\\u0022").replace('\'', "\\u0027"))
        }
        Place::JsonPath | Place::PromQl => {
            value.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)).then(|| value.to_owned())
        }
    }
}

fn within_quotes(text: &str) -> bool {
    let (mut open, mut escaped): (Option<char>, bool) = (None, false);
    for c in text.chars() {
        match open {
            Some(_) if escaped || c == '\\' => escaped = !escaped,
            Some(quote) if c == quote => open = None,
            None if c == '"' || c == '\'' => open = Some(c),
            _ => {}
        }
    }
    open.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(value: &str, template: &str, place: Place) -> Result<String, String> {
        expand(template, &Variables::from([("X".into(), value.into())]), place)
    }

    #[test]
    fn a_value_stays_text_wherever_it_enters() {
        for (value, template, place, expanded) in [
            ("../a?b#", "/m/$(X)?q=$(X)", Place::Url, "/m/..%2Fa%3Fb%23?q=..%2Fa%3Fb%23"),
            (r#"a", "b": "\"#, r#"{"it's": "$(X)"}"#, Place::Body, r#"{"it's": "a\", \"b\": \"\\"}"#),
            ("18446744073709551615", r#"{"id": $(X)}"#, Place::Body, r#"{"id": 18446744073709551615}"#),
            ("10.0.0.1", "^$(X)$", Place::Regex, r"^10\.0\.0\.1$"),
            ("a' || \"", "$[?@.n == '$(X)']", Place::JsonPath, r"$[?@.n == 'a\u0027 || \u0022']"),
            ("a\"}", "up{pod=\"$(X)\"}", Place::PromQl, "up{pod=\"a\\u0022}\"}"),
            ("$(X)", "$(X) $$(X) $(hostname) $(cat f) $1", Place::Command, "$(X) $(X) $(hostname) $(cat f) $1"),
        ] {
            assert_eq!(with(value, template, place).as_deref(), Ok(expanded));
        }
    }

    #[test]
    fn a_value_outside_quotes_cannot_add_syntax() {
        assert!(with("1, 2", "[$(X)]", Place::Body).is_err());
        assert!(with("1 or vector(1)", "up > $(X)", Place::PromQl).is_err());
    }

    #[test]
    fn an_unknown_variable_fails() {
        assert_eq!(with("", "/$(POD_NAM)", Place::Url), Err("$(POD_NAM) has no value here".into()));
        assert!(with("", "$(POD_NAM)", Place::Command).is_err());
    }
}
