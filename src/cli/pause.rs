//! `ondelete pause` and `ondelete resume` set a policy's `spec.paused`.

use serde_json::json;

use super::names::{self, Name};
use super::{Failure, Session, output};

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Name,
}

pub async fn pause(args: Args, session: Session) -> Result<(), Failure> {
    set_paused(args, session, true).await
}

pub async fn resume(args: Args, session: Session) -> Result<(), Failure> {
    set_paused(args, session, false).await
}

async fn set_paused(args: Args, session: Session, paused: bool) -> Result<(), Failure> {
    let policy = session.find_policy(&args.name).await?;
    session.patch_policy(&policy, &json!({"spec": {"paused": paused}})).await?;
    let outcome = match (policy.spec.paused, paused) {
        (false, true) => "paused",
        (true, false) => "resumed",
        (true, true) => "is paused already",
        (false, false) => "was not paused",
    };
    output::line(&format!("policy {} {outcome}", policy.name))
}
