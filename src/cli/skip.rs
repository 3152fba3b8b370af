//! `ondelete skip`

use serde_json::json;

use super::names::{self, Name};
use super::{Failure, Session, output};
use crate::api::SKIP_ANNOTATION;
use crate::cluster::resource::POLICIES;

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Name,
    /// The name of a gate or hook
    step: String,
}

pub async fn run(args: Args, mut session: Session) -> Result<(), Failure> {
    let policy = session.find_policy(&args.name).await?;
    let (spec, status) = (&policy.spec, &policy.status);
    let runs = status.turns.iter().map(|turn| &turn.hooks).chain(status.rollout_hooks.iter().map(|run| &run.hooks));
    let mut steps: Vec<&str> =
        spec.steps().chain(runs.flat_map(|run| &run.owed)).map(|step| step.name.as_str()).collect();
    if !steps.contains(&args.step.as_str()) {
        steps.sort_unstable();
        steps.dedup();
        let known = if steps.is_empty() {
            "it has no gates or hooks".into()
        } else {
            format!("its steps are: {}", steps.join(", "))
        };
        return Err(format!("policy {} has no step {:?}\n{known}", policy.name, args.step).into());
    }
    let rollout =
        status.open_rollout().ok_or_else(|| Failure::No(format!("policy {} has no rollout under way", policy.name)))?;
    let (prefix, entry) = (format!("{}/", rollout.id), format!("{}/{}", rollout.id, args.step));
    let earlier = policy.skips.iter().filter(|skip| skip.starts_with(&prefix) && **skip != entry).map(String::as_str);
    let skips: Vec<&str> = earlier.chain([entry.as_str()]).collect();
    let patch = json!({"metadata": {"annotations": {SKIP_ANNOTATION: skips.join(",")}}});
    session.writer.patch(POLICIES.named(&policy.namespace, &policy.name), &patch).await?;
    output::line(&format!("step {} is skipped for rollout {} of policy {}", args.step, rollout.id, policy.name))
}
