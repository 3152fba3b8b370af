//! Decodes a RolloutLimit field by field, so that a bad one still holds all that it may match: `[limits-fail-closed]`.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Metadata, View};
use crate::api::{LONGEST_LIMIT_REASON, LimitSpec, LimitStatus, Selector};
use crate::cluster::ApiError;
use crate::cluster::resource::{LIMITS, Resource};
use crate::model::{Limit, Limits, LimitsError};
use crate::text::{excerpt, printable};

const LONGEST_ERROR: usize = 256;

/// Never fails: one limit that can't be read must not fail the list that it is in.
impl View for Limit {
    const RESOURCE: &'static Resource = LIMITS;
    type Spec = Value;
    type Status = Value;

    fn of(metadata: Metadata, spec: Value, stored_status: Value) -> Option<Self> {
        let mut errors: Vec<String> = Vec::new();
        let spec = decode_spec(spec, &mut errors);
        let decoded = serde_json::from_value::<Option<LimitStatus>>(stored_status.clone());
        let status_is_unreadable = decoded.is_err();
        let status = decoded.unwrap_or_else(|error| {
            errors.push(format!("its status can't be read: {error}"));
            Some(without_places(stored_status))
        });
        Some(Self {
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            spec,
            error: errors.first().map(|error| excerpt(error, LONGEST_ERROR)),
            status: status.unwrap_or_default(),
            status_is_unreadable,
        })
    }
}

fn decode_spec(spec: Value, errors: &mut Vec<String>) -> LimitSpec {
    let mut fields = if let Value::Object(fields) = spec { fields } else { Map::new() };
    let max_concurrent: Option<u16> = take(&mut fields, "maxConcurrent", errors);
    if max_concurrent.is_none() {
        errors.push("it has no maxConcurrent".to_owned());
    }
    let mut selector: Option<Selector> = take(&mut fields, "selector", errors);
    if let Some(Err(error)) = selector.as_ref().map(Selector::check) {
        errors.push(error.to_string());
        selector = None;
    }
    // People write 9999-12-31 for "never", and that is past the last moment that a timestamp can hold.
    fields.retain(|name, value| name != "until" || !value.as_str().is_some_and(|time| time.starts_with("9999-")));
    let reason: String = take(&mut fields, "reason", errors).unwrap_or_default();
    let spec = LimitSpec {
        max_concurrent: max_concurrent.unwrap_or_default().into(),
        namespaces: take(&mut fields, "namespaces", errors).unwrap_or_default(),
        selector,
        until: take(&mut fields, "until", errors),
        reason: printable(&reason).trim().chars().take(LONGEST_LIMIT_REASON).collect(),
    };
    errors.extend(fields.keys().map(|field| format!("this version does not know the field {field}")));
    spec
}

fn take<T: DeserializeOwned>(fields: &mut Map<String, Value>, name: &str, errors: &mut Vec<String>) -> Option<T> {
    let decoded = serde_json::from_value::<Option<T>>(fields.remove(name)?);
    decoded.inspect_err(|error| errors.push(format!("{name}: {error}"))).ok()?
}

/// The rest is still read, so that the error is written only once.
fn without_places(mut status: Value) -> LimitStatus {
    if let Some(fields) = status.as_object_mut() {
        fields.remove("holders");
        fields.remove("waiters");
    }
    serde_json::from_value(status).unwrap_or_default()
}

/// What a failed read means to an installation that has read them before. Only a missing CRD lets turns begin.
impl From<&ApiError> for Limits {
    fn from(error: &ApiError) -> Self {
        match error {
            _ if error.is_not_found() => Self::None,
            ApiError::Forbidden(_) => Self::Unreadable(LimitsError::Forbidden),
            _ => Self::Unreadable(LimitsError::Other(error.to_string())),
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::super::Slim;
    use super::*;
    use crate::model::Labels;

    /// Clusters hold limits like this one, so it must never be edited to suit the code.
    const STORED: &str = include_str!("limit.json");

    fn read(object: Value) -> Limit {
        serde_json::from_value::<Slim<Limit>>(object).unwrap().view.unwrap()
    }

    #[test]
    fn a_stored_limit_is_read_whole() {
        let stored: Value = serde_json::from_str(STORED).unwrap();
        let limit = read(stored.clone());
        assert_eq!((limit.places(), &limit.error), (2, &None));
        assert_eq!(json!(limit.spec), stored["spec"]);
        assert_eq!(json!(limit.status), stored["status"]);
    }

    #[test]
    fn a_limit_that_cannot_be_understood_freezes_all_that_it_may_match() {
        let now: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        let no_values = json!({"matchExpressions": [{"key": "tier", "operator": "In"}]});
        for (field, value, said, holds_elsewhere) in [
            ("selector", no_values, "In and NotIn need values", false),
            ("selector", json!({"matchLabels": {"tier": "a b"}}), "can't be part of a label", false),
            ("selector", json!({"matchExpressions": [{"key": "a", "operator": "Gt"}]}), "selector: unknown", false),
            ("until", json!("2001-01-01"), "until: ", false),
            ("maxConcurrent", json!(-1), "maxConcurrent: ", false),
            ("maxConcurrent", Value::Null, "no maxConcurrent", false),
            ("priority", json!(1), "does not know the field priority", false),
            ("namespaces", json!("shop"), "namespaces: ", true),
        ] {
            let mut spec = json!({"maxConcurrent": 5, "namespaces": ["shop"]});
            spec[field] = value;
            let limit = read(json!({"metadata": {"name": "bad"}, "spec": spec}));
            assert!(limit.error.as_ref().is_some_and(|error| error.contains(said)), "{:?}", limit.error);
            assert!(limit.is_a_freeze() && limit.applies_in("shop", Some(&Labels::new()), now), "{said}");
            assert_eq!(limit.applies_in("billing", None, now), holds_elsewhere, "{said}");
        }
    }

    #[test]
    fn the_last_day_of_the_calendar_is_no_end() {
        let limit =
            read(json!({"metadata": {"name": "a"}, "spec": {"maxConcurrent": 1, "until": "9999-12-31T23:59:59Z"}}));
        assert_eq!((limit.places(), limit.until()), (1, None));
    }

    #[test]
    fn unreadable_holders_leave_no_place() {
        let mut stored: Value = serde_json::from_str(STORED).unwrap();
        stored["status"]["holders"][0]["since"] = json!("then");
        let limit = read(stored);
        assert!(limit.is_a_freeze() && limit.status_is_unreadable);
        assert_eq!(limit.status.installations.len(), 2);
    }
}
