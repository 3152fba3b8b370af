//! Judges a reply. Nothing of it is quoted but what a JSONPath picked.

use regex::{Regex, RegexBuilder};
use serde_json::Value;
use serde_json_path::JsonPath;

use super::variables::{Place, expand};
use crate::api::Variables;
use crate::api::{Captures, Expect, Scalar};

const LONGEST_CAPTURE: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub enum Code {
    Http(i32),
    Exit(i32),
}

/// An `Expect` with its variables filled in.
pub struct Expectation<'a> {
    expect: &'a Expect,
    matches: Option<Regex>,
    path: Option<JsonPath>,
    count: Bounds,
    bounds: Bounds,
    /// Each list holds alternatives, and each list must be met.
    allowed: Vec<Vec<Value>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds(Option<f64>, Option<f64>);

impl Bounds {
    pub fn new(min: Option<&Scalar>, max: Option<&Scalar>, variables: &Variables) -> Result<Self, String> {
        let number = |Scalar(value): &Scalar| {
            let parsed = match value {
                Value::String(text) => expand(text, variables, Place::Plain)?.parse().ok(),
                value => value.as_f64(),
            };
            parsed
                .filter(|number: &f64| number.is_finite())
                .ok_or_else(|| format!("min and max must be numbers, not {value}"))
        };
        Ok(Self(min.map(number).transpose()?, max.map(number).transpose()?))
    }

    pub fn check(self, number: f64) -> Result<(), String> {
        match self {
            _ if !number.is_finite() => Err("not a number".into()),
            Self(Some(min), _) if number < min => Err(format!("below the min of {min}")),
            Self(_, Some(max)) if number > max => Err(format!("above the max of {max}")),
            _ => Ok(()),
        }
    }

    fn is_set(self) -> bool {
        self.0.or(self.1).is_some()
    }
}

impl<'a> Expectation<'a> {
    pub fn new(expect: &'a Expect, variables: &Variables) -> Result<Self, String> {
        let regex = |pattern: &String| {
            RegexBuilder::new(&expand(pattern, variables, Place::Regex)?).size_limit(1 << 20).build().map_err(|error| {
                format!("matches is not a regular expression: {}", error.to_string().lines().last().unwrap_or_default())
            })
        };
        let alternatives = |scalars: &[Scalar]| -> Result<Vec<Value>, String> {
            Ok(scalars.iter().map(|scalar| readings(scalar, variables)).collect::<Result<Vec<_>, _>>()?.concat())
        };
        let lists = [expect.equals.as_slice(), &expect.one_of].into_iter().filter(|list| !list.is_empty());
        let count = expect.count.clone().unwrap_or_default();
        let expectation = Self {
            expect,
            matches: expect.matches.as_ref().map(regex).transpose()?,
            path: expect.json_path.as_ref().map(|path| json_path(path, variables)).transpose()?,
            count: Bounds::new(count.min.as_ref(), count.max.as_ref(), variables)?,
            bounds: Bounds::new(expect.min.as_ref(), expect.max.as_ref(), variables)?,
            allowed: lists.map(alternatives).collect::<Result<_, _>>()?,
        };
        if expectation.path.is_none()
            && (expectation.count.is_set() || expectation.bounds.is_set() || !expectation.allowed.is_empty())
        {
            return Err("count, equals, oneOf, min and max need a jsonPath; $ is the whole reply".into());
        }
        Ok(expectation)
    }

    pub fn judge(&self, code: Code, text: &str) -> Result<(), String> {
        match (code, &self.expect.status[..], &self.expect.exit_codes[..]) {
            (Code::Http(200..300), [], _) | (Code::Exit(0), _, []) => {}
            (Code::Http(code), wanted, _) | (Code::Exit(code), _, wanted) if wanted.contains(&code) => {}
            (Code::Http(code), ..) => return Err(format!("HTTP status {code}")),
            (Code::Exit(code), ..) => return Err(format!("exit code {code}")),
        }
        if self.matches.as_ref().is_some_and(|regex| !regex.is_match(text)) {
            return Err(format!("the reply does not match {}", self.expect.matches.as_deref().unwrap_or_default()));
        }
        let Some(path) = &self.path else { return Ok(()) };
        let (reply, shown) = (parse(text)?, self.expect.json_path.as_deref().unwrap_or_default());
        let picked = path.query(&reply).all();
        if !self.count.is_set() && picked.is_empty() {
            return Err(format!("{shown} yields nothing"));
        }
        self.count
            .check(picked.len() as f64)
            .map_err(|fault| format!("{shown} yields {} values, {fault}", picked.len()))?;
        picked.into_iter().try_for_each(|value| {
            self.judge_value(value).map_err(|fault| format!("{shown} is {}, {fault}", show(value)))
        })
    }

    fn judge_value(&self, value: &Value) -> Result<(), String> {
        let same = |wanted: &Value| match (wanted.as_f64(), value.as_f64()) {
            (Some(a), Some(b)) if wanted.is_f64() || value.is_f64() => a == b,
            _ => wanted == value,
        };
        if let Some(unmet) = self.allowed.iter().find(|alternatives| !alternatives.iter().any(same)) {
            return Err(format!("not {}", unmet.iter().map(Value::to_string).collect::<Vec<String>>().join(" or ")));
        }
        if self.bounds.is_set() { self.bounds.check(value.as_f64().unwrap_or(f64::NAN)) } else { Ok(()) }
    }
}

/// A variable has no type, so one that stands alone also equals the number or boolean that it spells.
fn readings(Scalar(value): &Scalar, variables: &Variables) -> Result<Vec<Value>, String> {
    match value {
        Value::String(template) => {
            let text = expand(template, variables, Place::Plain)?;
            let alone = template
                .strip_prefix("$(")
                .and_then(|rest| rest.strip_suffix(')'))
                .is_some_and(super::variables::is_name);
            let typed = text.parse::<Value>().ok().filter(|typed| alone && (typed.is_number() || typed.is_boolean()));
            Ok([Value::String(text)].into_iter().chain(typed).collect())
        }
        Value::Number(_) | Value::Bool(_) => Ok(vec![value.clone()]),
        _ => Err("equals and oneOf take strings, numbers and booleans".into()),
    }
}

pub fn json_path(template: &str, variables: &Variables) -> Result<JsonPath, String> {
    // The parser recurses, and its time grows steeply with nesting.
    const DEEPEST: i32 = 8;
    let path = expand(template, variables, Place::JsonPath)?;
    let depths = path.chars().scan(0, |depth: &mut i32, c| {
        *depth += i32::from("[(".contains(c)) - i32::from("])".contains(c));
        Some(*depth)
    });
    if depths.max() > Some(DEEPEST) {
        return Err(format!("a JSONPath may nest {DEEPEST} deep at most"));
    }
    JsonPath::parse(&path).map_err(|error| format!("{template} is not an RFC 9535 JSONPath: {error}"))
}

pub fn capture(captures: &Captures, text: &str, variables: &Variables) -> Result<Variables, String> {
    if captures.is_empty() {
        return Ok(Variables::new());
    }
    let reply = parse(text)?;
    let take = |(name, path): (&String, &String)| {
        let value = match json_path(path, variables)?.query(&reply).all()[..] {
            [Value::String(text)] => text.clone(),
            [value] => value.to_string(),
            ref values => return Err(format!("capture {name}: {path} yields {} values, not one", values.len())),
        };
        if value.len() > LONGEST_CAPTURE {
            return Err(format!("capture {name}: the value is longer than {LONGEST_CAPTURE} bytes"));
        }
        Ok((name.clone(), value))
    };
    captures.iter().map(take).collect()
}

fn parse(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|_| "the reply is not JSON".into())
}

/// Whole or not at all: half of a secret could not be recognised and hidden.
fn show(value: &Value) -> String {
    match value {
        Value::Object(_) => "an object".into(),
        Value::Array(_) => "a list".into(),
        Value::String(text) if text.len() > 100 => "a long string".into(),
        value => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const REPLY: &str = r#"{"health": "true", "n": 3, "members": [{"lag": 0}, {"lag": 0.0}, {"lag": "unknown"}]}"#;

    fn judge(expect: Value, code: Code, text: &str) -> Result<(), String> {
        let variables = Variables::from([("REPLICAS".into(), "3".into())]);
        Expectation::new(&serde_json::from_value(expect).unwrap(), &variables)?.judge(code, text)
    }

    #[test]
    fn replies_are_judged_strictly() {
        for (expect, fault) in [
            (json!({"jsonPath": "$.health", "equals": "true"}), None),
            (json!({"jsonPath": "$.health", "equals": true}), Some(r#"$.health is "true", not true"#)),
            (json!({"jsonPath": "$.n", "equals": "3"}), Some(r#"$.n is 3, not "3""#)),
            (json!({"jsonPath": "$.n", "equals": "$(REPLICAS)"}), None),
            (json!({"jsonPath": "$.n", "oneOf": [2, 3.0]}), None),
            (json!({"jsonPath": "$.absent"}), Some("$.absent yields nothing")),
            (json!({"jsonPath": "$.absent", "count": {"max": 0}}), None),
            (json!({"jsonPath": "$.members[?@.lag == 0]", "count": {"min": 2}}), None),
            (
                json!({"jsonPath": "$.members[?@.lag == 0]", "count": {"min": "$(REPLICAS)"}}),
                Some("2 values, below the min of 3"),
            ),
            (json!({"jsonPath": "$.members[*].lag", "max": 5}), Some(r#"is "unknown", not a number"#)),
            (json!({"jsonPath": "$", "equals": 1}), Some("$ is an object, not 1")),
            (json!({"matches": "\"n\": $(REPLICAS)"}), None),
            (json!({"matches": "^ok"}), Some("does not match ^ok")),
            (json!({"status": [503]}), Some("HTTP status 200")),
            (json!({"equals": 1}), Some("need a jsonPath")),
            (json!({"matches": "("}), Some("not a regular expression")),
            (json!({"jsonPath": ".status"}), Some("not an RFC 9535 JSONPath")),
            (json!({"jsonPath": format!("$[?{}@{}]", "(".repeat(400), ")".repeat(400))}), Some("nest")),
        ] {
            let verdict = judge(expect.clone(), Code::Http(200), REPLY);
            assert_eq!(verdict.is_ok(), fault.is_none(), "{expect}: {verdict:?}");
            assert!(verdict.clone().err().zip(fault).is_none_or(|(said, fault)| said.contains(fault)), "{verdict:?}");
        }
    }

    #[test]
    fn the_code_counts_even_when_only_the_text_is_named() {
        assert_eq!(judge(json!({"matches": "ok"}), Code::Http(302), "ok"), Err("HTTP status 302".into()));
        assert_eq!(judge(json!({"matches": "ok"}), Code::Exit(1), "ok"), Err("exit code 1".into()));
        assert_eq!(judge(json!({"exitCodes": [1]}), Code::Exit(1), ""), Ok(()));
        assert_eq!(judge(json!({"jsonPath": "$"}), Code::Exit(0), "<html>"), Err("the reply is not JSON".into()));
    }

    #[test]
    fn a_capture_needs_exactly_one_value() {
        let take = |path: &str| capture(&Captures::from([("X".into(), path.into())]), REPLY, &Variables::new());
        assert_eq!(take("$.health").unwrap()["X"], "true");
        assert_eq!(take("$.n").unwrap()["X"], "3");
        assert!(take("$.members[*]").is_err() && take("$.absent").is_err());
    }
}
