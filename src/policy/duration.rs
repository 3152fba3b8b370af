//! The durations of a spec, parsed.

use jiff::SignedDuration;

use super::SpecError;
use crate::api::DurationText;

/// A duration with the words that the user wrote, so that a message can quote them.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub duration: SignedDuration,
    pub text: DurationText,
}

impl Span {
    /// Parses a time limit, which can't be zero.
    pub(super) fn limit(field: &str, text: &DurationText) -> Result<Self, SpecError> {
        let duration = text.parse(field)?;
        if duration.is_zero() {
            return Err(SpecError::rule(format!("{field} must be longer than 0s")));
        }
        Ok(Self { duration, text: text.clone() })
    }

    pub(super) fn optional_limit(field: &str, text: Option<&DurationText>) -> Result<Option<Self>, SpecError> {
        text.map(|text| Self::limit(field, text)).transpose()
    }
}

/// Parses a wait, which may be zero or absent.
pub(super) fn optional_wait(field: &str, text: Option<&DurationText>) -> Result<Option<SignedDuration>, SpecError> {
    match text {
        Some(text) => Ok(Some(text.parse(field)?)),
        None => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{self, text_of};

    #[test]
    fn any_duration_is_refused_or_within_ten_years() {
        let pieces =
            &["0", "1", "9", "999999999", ".", "-", "+", "e", "ns", "us", "µs", "ms", "s", "m", "h", " ", "inf"];
        fuzz::check(2000, text_of(pieces, 10), |text| {
            let Ok(span) = Span::limit("timeout", &text.as_str().into()) else { return };
            assert!(span.duration.is_positive() && span.duration.as_hours() <= 24 * 3650);
            assert!(text.contains(|c: char| c.is_ascii_digit()) && !text.starts_with('-'));
        });
    }
}
