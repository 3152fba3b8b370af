//! `ondelete restart`

use jiff::Timestamp;
use serde_json::json;

use super::names::{self, Name};
use super::session::Subject;
use super::wait::{Patience, wait};
use super::{Failure, Session, output};
use crate::api::Mode;
use crate::cluster::resource;

#[derive(clap::Args, Debug)]
#[command(mut_arg("timeout", |timeout| timeout.requires("wait")))]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Name,
    /// Then wait, as `ondelete wait` does
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    patience: Patience,
}

pub async fn run(args: Args, mut session: Session) -> Result<(), Failure> {
    // Finer than kubectl's seconds, so that two restarts in a row differ.
    let stamp = json!({"kubectl.kubernetes.io/restartedAt": format!("{:.3}", Timestamp::now())});
    let patch = json!({"spec": {"template": {"metadata": {"annotations": stamp}}}});
    let subjects = session.find(&args.name).await?;
    if let Some(rolling) = subjects.iter().find(|subject| args.wait && !subject.workload.set.on_delete()) {
        let name = &rolling.workload.set.name;
        return Err(Failure::No(format!(
            "{name} is not OnDelete; use `kubectl rollout restart` and `kubectl rollout status`"
        )));
    }
    for Subject { workload, snapshot } in &subjects {
        let (set, spec) = (&workload.set, &snapshot.policy.spec);
        session.writer.patch(resource::of_kind(set.kind).named(&set.namespace, &set.name), &patch).await?;
        output::line(&format!("{} restarted", set.name))?;
        if set.on_delete() && spec.mode != Mode::Manage {
            output::note(&format!("warning: {} has no Manage policy, so no pod will restart by itself", set.name));
        } else if spec.paused {
            output::note(&format!("warning: its policy is paused; run: ondelete resume {}", set.name));
        }
    }
    if args.wait { wait(session, &args.name, &args.patience).await } else { Ok(()) }
}
