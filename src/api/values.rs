//! Values that are stored as text and have a syntax of their own.
//!
//! A [`DurationText`] parses to a duration, and an [`AmountText`] to an [`Amount`]. A [`Time`] is a moment in a status.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A Go-style duration. It stays text until it is compiled, so that a bad one fails with its field's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DurationText(pub String);

/// Why a [`DurationText`] is not a duration.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DurationError {
    #[error("{field}: {text:?} is not a duration such as 90s or 1h30m, of ten years at most")]
    InField { field: String, text: String },
    #[error("expected a duration such as 90s or 1h30m")]
    InFlag,
}

impl DurationText {
    /// Parses the value of a command-line flag.
    pub fn flag(text: &str) -> Result<Duration, DurationError> {
        let duration = parse_duration(text).ok_or(DurationError::InFlag)?;
        Ok(duration.unsigned_abs())
    }

    /// Parses the value of a field. An error names that field.
    pub fn parse(&self, field: &str) -> Result<SignedDuration, DurationError> {
        parse_duration(&self.0).ok_or_else(|| DurationError::InField { field: field.to_owned(), text: self.0.clone() })
    }
}

fn parse_duration(text: &str) -> Option<SignedDuration> {
    const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 3650);
    let parsed: kube::core::Duration = text.parse().ok()?;
    if text.is_empty() || parsed.is_negative() {
        return None;
    }
    let duration = SignedDuration::try_from(Duration::from(parsed)).ok()?;
    (duration <= LONGEST).then_some(duration)
}

impl From<&str> for DurationText {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl JsonSchema for DurationText {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+)$')",
                "message": "must be a duration that is not negative, such as 90s or 1h30m",
            }],
        })
    }
}

/// A number, or text such as `25%`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number or a percentage")]
pub enum AmountText {
    Number(i64),
    Text(String),
}

impl AmountText {
    /// Gives None for a negative number, a percentage above 100, or any other text.
    pub fn parse(&self) -> Option<Amount> {
        let text = match self {
            Self::Number(number) => return usize::try_from(*number).ok().map(Amount::Count),
            Self::Text(text) => text,
        };
        let Some(digits) = text.strip_suffix('%') else { return text.parse().ok().map(Amount::Count) };
        let percent = digits.parse().ok()?;
        (percent <= 100).then_some(Amount::Percent(percent))
    }
}

impl JsonSchema for AmountText {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 16})
    }
}

/// A number of pods, by itself or as a share of some total.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count(usize),
    Percent(usize),
}

impl Amount {
    pub fn rounded_up(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (total * percent).div_ceil(100),
        }
    }

    pub fn rounded_down(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total * percent / 100,
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// A moment in a status.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(pub Timestamp);

impl Time {
    /// Whole seconds, as Kubernetes writes its own times.
    pub fn rounded(moment: Timestamp) -> Self {
        Self(Timestamp::from_second(moment.as_second()).unwrap_or(moment))
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        let seconds = |text: &str| DurationText::from(text).parse("f").map(|duration| duration.as_secs());
        assert_eq!(seconds("1h30m"), Ok(5400));
        assert_eq!(seconds("0"), Ok(0));
        for bad in ["600", "-5s", "", "1d", "99999999999999999999999999h", "100000h"] {
            assert!(seconds(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_quoted_number_is_the_number() {
        let text = |text: &str| AmountText::Text(text.into()).parse();
        assert_eq!(text("2"), Some(Amount::Count(2)));
        assert_eq!(text("25%"), Some(Amount::Percent(25)));
        assert_eq!(text("150%"), None);
        assert_eq!(AmountText::Number(-1).parse(), None);
    }
}
