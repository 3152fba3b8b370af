//! `ondelete approve` annotates a policy, so that its rollout passes the checkpoint that it waits at.

use serde_json::json;

use super::names::{self, Name};
use super::{Failure, Session, output};
use crate::api::{APPROVED_ANNOTATION, READY};
use crate::model::Policy;

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Name,
}

/// Only the checkpoint that has been reached can be approved: nobody approves what they have not seen.
pub async fn run(args: Args, session: Session) -> Result<(), Failure> {
    let policy = session.find_policy(&args.name).await?;
    let Some(rollout) = policy.status.open_rollout() else {
        return Err(awaits_no_approval(&policy));
    };
    let Some(checkpoint) = rollout.checkpoint.as_ref().filter(|checkpoint| checkpoint.approval) else {
        return Err(awaits_no_approval(&policy));
    };
    let approval = format!("{}/{}", rollout.id, checkpoint.name);
    let patch = json!({"metadata": {"annotations": {APPROVED_ANNOTATION: approval}}});
    session.patch_policy(&policy, &patch).await?;
    output::line(&format!(
        "approved checkpoint {} of rollout {} of policy {}",
        checkpoint.name, rollout.id, policy.name
    ))
}

fn awaits_no_approval(policy: &Policy) -> Failure {
    let reason = policy.status.condition(READY).map_or("not yet seen by the operator", |ready| &ready.reason);
    Failure::No(format!("policy {} awaits no approval: it is {reason}", policy.name))
}
