//! A [`Checkpoint`] is a place at which a rollout soaks or waits for an approval. [`After`] says where that is.

use jiff::SignedDuration;

use super::SpecError;
use super::duration::optional_wait;
use super::error::require;
use crate::api::{self, Amount, AmountText, PolicySpec};

/// A compiled checkpoint.
#[derive(Debug)]
pub struct Checkpoint {
    pub source: api::Checkpoint,
    pub after: After,
    /// Zero if it only waits for an approval.
    pub wait: SignedDuration,
}

/// When a checkpoint comes up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum After {
    /// Once, when this many pods are updated.
    Pods(Amount),
    EachSet,
    EachZone,
}

pub(super) fn compile_all(spec: &PolicySpec) -> Result<Vec<Checkpoint>, SpecError> {
    let mut checkpoints = Vec::new();
    for source in &spec.checkpoints {
        match Checkpoint::compile(source, spec, &checkpoints) {
            Ok(checkpoint) => checkpoints.push(checkpoint),
            Err(error) => return Err(error.within(format!("checkpoint {}", source.name))),
        }
    }
    Ok(checkpoints)
}

impl Checkpoint {
    fn compile(source: &api::Checkpoint, spec: &PolicySpec, earlier: &[Self]) -> Result<Self, SpecError> {
        let after = After::parse(&source.after)?;
        require(after != After::EachZone || spec.topology_key.is_some(), "EachZone needs a topologyKey")?;
        for other in earlier {
            let other_name = &other.source.name;
            require(*other_name != source.name, "its name is used twice")?;
            if after.comes_before(other.after) {
                return Err(SpecError::rule(format!("it is out of order: it must be listed before {other_name}")));
            }
        }
        require(source.wait.is_some() || source.approval, "it needs wait, or approval: true")?;
        let wait = optional_wait("wait", source.wait.as_ref())?;
        Ok(Self { source: source.clone(), after, wait: wait.unwrap_or_default() })
    }
}

impl After {
    fn parse(text: &AmountText) -> Result<Self, SpecError> {
        match text {
            AmountText::Text(text) if text == "EachSet" => Ok(Self::EachSet),
            AmountText::Text(text) if text == "EachZone" => Ok(Self::EachZone),
            amount => match amount.parse() {
                Some(amount) => Ok(Self::Pods(amount)),
                None => Err(SpecError::rule("after must be a number, a percentage, EachSet or EachZone")),
            },
        }
    }

    /// Only two counts or two percentages can be compared without knowing the size of the set.
    fn comes_before(self, other: Self) -> bool {
        match (self, other) {
            (Self::Pods(Amount::Count(own)), Self::Pods(Amount::Count(other))) => own < other,
            (Self::Pods(Amount::Percent(own)), Self::Pods(Amount::Percent(other))) => own < other,
            _ => false,
        }
    }
}
