//! A label selector with bounds, which the schema needs.

use std::collections::BTreeMap;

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

impl Selector {
    pub fn check(&self) -> Result<(), String> {
        let expressions =
            self.match_expressions.iter().flat_map(|requirement| requirement.values.iter().chain([&requirement.key]));
        let mut words = self.match_labels.iter().flat_map(<[&String; 2]>::from).chain(expressions);
        if let Some(word) = words.find(|word| !word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))) {
            return Err(format!("selector: {word:?} can't be part of a label"));
        }
        let takes_values = |requirement: &Requirement| matches!(requirement.operator, Operator::In | Operator::NotIn);
        match self
            .match_expressions
            .iter()
            .find(|requirement| takes_values(requirement) == requirement.values.is_empty())
        {
            Some(wrong) => Err(format!("selector: {}: In and NotIn need values, and the others take none", wrong.key)),
            None if *self == Self::default() => Err("selector may not be empty".into()),
            None => Ok(()),
        }
    }

    /// For a list request. It may match more, so the result must still go through `matches`.
    pub fn query(&self) -> String {
        self.match_labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<String>>().join(",")
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let meets = |Requirement { key, operator, values }: &Requirement| match operator {
            Operator::In => labels.get(key).is_some_and(|value| values.contains(value)),
            Operator::NotIn => labels.get(key).is_none_or(|value| !values.contains(value)),
            Operator::Exists => labels.contains_key(key),
            Operator::DoesNotExist => !labels.contains_key(key),
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(meets)
    }
}
