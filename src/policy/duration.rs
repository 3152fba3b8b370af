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
