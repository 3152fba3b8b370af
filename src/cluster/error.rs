//! Sorts the ways in which a request fails into an [`ApiError`], which callers branch on and people read.

use std::time::Duration;

use kube::core::Status;

use super::throttle::LONGEST_HOLD;
use crate::text::excerpt;

/// Why a request has failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// RBAC has refused it. This holds the verb and the resource.
    #[error("not allowed to {0}")]
    Forbidden(String),
    /// The server has refused it for any other reason, such as a disruption budget.
    #[error("{message}")]
    Refused { code: u16, message: String, by_budget: bool, retry_after: Option<Duration> },
    /// No answer came, so a write may or may not have landed.
    #[error("the API server can't be reached: {0}")]
    Unreachable(String),
    #[error("the API server's reply can't be read: {0}")]
    Unreadable(String),
    /// The fence has held it back.
    #[error("this process may no longer write")]
    NotSent,
}

impl ApiError {
    /// Reads the server's refusal. `access` is the right that the request needed.
    pub fn from_status(status: &Status, access: String) -> Self {
        // Admission control answers 403 too, and more rights would not help there.
        if status.code == 403 && status.message.contains(" cannot ") && status.message.contains(" resource ") {
            return Self::Forbidden(access);
        }
        let causes = || status.details.iter().flat_map(|details| &details.causes);
        let budget = causes().find(|cause| cause.reason == "DisruptionBudget");
        let said = budget.map_or(&status.message, |cause| &cause.message);
        let message = if said.trim().is_empty() {
            format!("the API server answered {}", status.code)
        } else {
            excerpt(said, 512)
        };
        let by_budget = budget.is_some() || message.contains("more than one PodDisruptionBudget");
        // After etcd was restored, the version that a watch has reached may never come again. That is an expiry too.
        let is_ahead = causes().any(|cause| cause.reason == "ResourceVersionTooLarge");
        let code = if is_ahead { 410 } else { status.code };
        let seconds = status.details.as_ref().map(|details| details.retry_after_seconds);
        let wait = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        Self::Refused { code, message, by_budget, retry_after: None }.with_retry_after(wait)
    }

    /// Notes how long the server wants to be left alone. A budget's wait is left out, since its watch tells its end.
    pub(super) fn with_retry_after(mut self, wait: Option<Duration>) -> Self {
        if let Self::Refused { by_budget: false, retry_after, .. } = &mut self
            && let Some(wait) = wait.filter(|wait| !wait.is_zero())
        {
            *retry_after = Some(wait.min(LONGEST_HOLD));
        }
        self
    }

    /// The request must not be sent again before this has passed.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    pub fn from_kube(error: &kube::Error, access: String) -> Self {
        match error {
            kube::Error::Api(status) => Self::from_status(status, access),
            kube::Error::SerdeError(error) => Self::unreadable(error),
            error => Self::Unreachable(excerpt(&root_cause(error), 256)),
        }
    }

    /// Says where, and not what: serde would quote the value, which may be secret.
    pub fn unreadable(error: &serde_json::Error) -> Self {
        Self::Unreadable(format!("{:?} error at line {}, column {}", error.classify(), error.line(), error.column()))
    }

    /// The HTTP status of a refusal other than RBAC's.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether it says nothing of the request, so that the same may succeed later.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Forbidden(_) => false,
            Self::Refused { code, .. } => *code == 429 || *code >= 500,
            Self::Unreachable(_) | Self::Unreadable(_) | Self::NotSent => true,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether a strict write was refused because the installed CRD lacks one of its fields.
    ///
    /// The API server gives this refusal no reason or cause of its own, so only the message tells it apart.
    pub fn is_unknown_field(&self) -> bool {
        let Self::Refused { code: 400, message, .. } = self else { return false };
        message.contains("strict decoding error: unknown field")
    }
}

/// The text of the innermost error, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(code: u16, message: &str) -> ApiError {
        ApiError::from_status(&Status { code, message: message.into(), ..Status::default() }, String::new())
    }

    /// The messages are in the words of Kubernetes 1.34.
    #[test]
    fn only_a_field_that_the_crd_lacks_is_an_unknown_field() {
        let lead = r#"RolloutPolicy in version "v1" cannot be handled as a RolloutPolicy: strict decoding error: "#;
        let field = r#"unknown field "status.conditions[0].novel""#;
        assert!(refusal(400, &format!("{lead}{field}")).is_unknown_field());
        assert!(refusal(400, &format!("{lead}{}", [field; 50].join(", "))).is_unknown_field());

        let invalid = r#"RolloutPolicy.ondelete.dev "db" is invalid: [status.observedGeneration: Invalid value"#;
        assert!(!refusal(422, invalid).is_unknown_field());
        assert!(!refusal(400, "admission webhook denied the request").is_unknown_field());
    }

    #[test]
    fn throttling_is_not_a_budgets_refusal() {
        let throttled = refusal(429, "Too many requests").with_retry_after(Some(Duration::from_secs(3)));
        assert!(matches!(throttled, ApiError::Refused { by_budget: false, retry_after: Some(_), .. }));

        let cause = serde_json::json!({"reason": "DisruptionBudget", "message": "still being processed"});
        let status = serde_json::json!({"code": 429, "details": {"causes": [cause], "retryAfterSeconds": 10}});
        let by_budget = ApiError::from_status(&serde_json::from_value(status).unwrap(), String::new());
        assert!(matches!(by_budget, ApiError::Refused { by_budget: true, retry_after: None, .. }));
    }

    #[test]
    fn a_version_that_the_server_has_not_reached_counts_as_expired() {
        let status = serde_json::json!({"code": 504, "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
        assert_eq!(ApiError::from_status(&serde_json::from_value(status).unwrap(), String::new()).code(), Some(410));
    }
}
