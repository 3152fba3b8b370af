//! `ondelete pause` and `ondelete resume`

use serde_json::json;

use super::names::{self, Name};
use super::{Failure, Session, output};
use crate::cluster::resource::POLICIES;

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Name,
}

pub async fn run(args: Args, mut session: Session, paused: bool) -> Result<(), Failure> {
    let policy = session.find_policy(&args.name).await?;
    session.writer.patch(POLICIES.named(&policy.namespace, &policy.name), &json!({"spec": {"paused": paused}})).await?;
    let outcome = match (policy.spec.paused, paused) {
        (false, true) => "paused",
        (true, false) => "resumed",
        (true, true) => "is paused already",
        (false, false) => "was not paused",
    };
    output::line(&format!("policy {} {outcome}", policy.name))
}
