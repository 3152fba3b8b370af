//! `ondelete skip` annotates a policy, so that its present rollout passes over one gate or hook.

use serde_json::json;

use super::names::{self, Name};
use super::{Failure, Session, output};
use crate::api::{SKIP_ANNOTATION, Step};
use crate::model::Policy;

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Name,
    /// The name of a gate or hook
    step: String,
}

pub async fn run(args: Args, session: Session) -> Result<(), Failure> {
    let policy = session.find_policy(&args.name).await?;
    require_step(&policy, &args.step)?;
    let Some(rollout) = policy.status.open_rollout() else {
        return Err(Failure::No(format!("policy {} has no rollout under way", policy.name)));
    };
    // The skips of this rollout stay, and those of earlier ones are dropped.
    let prefix = format!("{}/", rollout.id);
    let entry = format!("{prefix}{}", args.step);
    let mut skips: Vec<&str> = policy.skips.iter().map(String::as_str).collect();
    skips.retain(|skip| skip.starts_with(&prefix) && *skip != entry);
    skips.push(&entry);
    let patch = json!({"metadata": {"annotations": {SKIP_ANNOTATION: skips.join(",")}}});
    session.patch_policy(&policy, &patch).await?;
    output::line(&format!("step {} is skipped for rollout {} of policy {}", args.step, rollout.id, policy.name))
}

fn require_step(policy: &Policy, step: &str) -> Result<(), Failure> {
    let names = step_names(policy);
    if names.contains(&step) {
        return Ok(());
    }
    let known = if names.is_empty() {
        "it has no gates or hooks".into()
    } else {
        format!("its steps are: {}", names.join(", "))
    };
    Err(Failure::Error(format!("policy {} has no step {step:?}\n{known}", policy.name)))
}

/// The steps of the spec, and the owed ones, which an edit may have taken out of the spec.
fn step_names(policy: &Policy) -> Vec<&str> {
    let mut steps: Vec<&Step> = policy.spec.steps().collect();
    for turn in &policy.status.turns {
        steps.extend(&turn.hooks.owed);
    }
    if let Some(rollout) = &policy.status.rollout_hooks {
        steps.extend(&rollout.hooks.owed);
    }
    let mut names: Vec<&str> = steps.iter().map(|step| step.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    names
}
