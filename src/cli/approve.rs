//! `ondelete approve`

use serde_json::json;

use super::names::{self, Name};
use super::{Failure, Session, output};
use crate::api::{APPROVED_ANNOTATION, READY};
use crate::cluster::resource::POLICIES;

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Name,
}

/// Only the checkpoint that has been reached can be approved: nobody approves what they have not seen.
pub async fn run(args: Args, mut session: Session) -> Result<(), Failure> {
    let policy = session.find_policy(&args.name).await?;
    let reached = policy.status.open_rollout().and_then(|rollout| Some((rollout.id, rollout.checkpoint.as_ref()?)));
    let Some((id, checkpoint)) = reached.filter(|(_, checkpoint)| checkpoint.approval) else {
        let reason = policy.status.condition(READY).map_or("not yet seen by the operator", |ready| &ready.reason);
        return Err(Failure::No(format!("policy {} awaits no approval: it is {reason}", policy.name)));
    };
    let patch = json!({"metadata": {"annotations": {APPROVED_ANNOTATION: format!("{id}/{}", checkpoint.name)}}});
    session.writer.patch(POLICIES.named(&policy.namespace, &policy.name), &patch).await?;
    output::line(&format!("approved checkpoint {} of rollout {id} of policy {}", checkpoint.name, policy.name))
}
