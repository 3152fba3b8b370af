//! A label selector.
//!
//! It has the shape of Kubernetes' own, and adds the bounds that the CRD's schema needs. Matching is left to `kube`.

use std::collections::BTreeMap;

use kube::core::{Expression, SelectorExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
    "message": "may not be empty",
}]))]
pub struct Selector {
    /// Labels that must have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16, "additionalProperties" = {"type": "string", "maxLength": 63}))]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements, all of which must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    /// The label.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// In and NotIn need values; Exists and DoesNotExist take none.
    pub operator: Operator,
    /// The values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63)))]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// Why a selector can't be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SelectorError {
    #[error("selector: {0:?} can't be part of a label")]
    NotALabel(String),
    #[error("selector: {key}: In and NotIn need values, and the others take none")]
    Values { key: String },
    #[error("selector may not be empty")]
    Empty,
}

impl Selector {
    /// Finds the first mistake.
    pub fn check(&self) -> Result<(), SelectorError> {
        for (key, value) in &self.match_labels {
            check_label_text(key)?;
            check_label_text(value)?;
        }
        for requirement in &self.match_expressions {
            for value in &requirement.values {
                check_label_text(value)?;
            }
            check_label_text(&requirement.key)?;
        }
        for requirement in &self.match_expressions {
            let needs_values = matches!(requirement.operator, Operator::In | Operator::NotIn);
            if needs_values == requirement.values.is_empty() {
                return Err(SelectorError::Values { key: requirement.key.clone() });
            }
        }
        if self.match_labels.is_empty() && self.match_expressions.is_empty() {
            return Err(SelectorError::Empty);
        }
        Ok(())
    }

    /// For a list request. It may match more, so the result must still go through `matches`.
    pub fn query(&self) -> String {
        kube::core::Selector::from_iter(self.match_labels.clone()).to_string()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.expressions().all(|expression| expression.matches(labels))
    }

    fn expressions(&self) -> impl Iterator<Item = Expression> {
        let labels = self.match_labels.iter().map(|(key, value)| Expression::Equal(key.clone(), value.clone()));
        labels.chain(self.match_expressions.iter().map(Requirement::expression))
    }
}

impl From<&Selector> for kube::core::Selector {
    fn from(selector: &Selector) -> Self {
        selector.expressions().collect()
    }
}

impl Requirement {
    fn expression(&self) -> Expression {
        let key = self.key.clone();
        let values = self.values.iter().cloned();
        match self.operator {
            Operator::In => Expression::In(key, values.collect()),
            Operator::NotIn => Expression::NotIn(key, values.collect()),
            Operator::Exists => Expression::Exists(key),
            Operator::DoesNotExist => Expression::DoesNotExist(key),
        }
    }
}

fn check_label_text(text: &str) -> Result<(), SelectorError> {
    let is_valid = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if is_valid { Ok(()) } else { Err(SelectorError::NotALabel(text.to_owned())) }
}
