//! `ondelete restart`

use jiff::Timestamp;
use serde_json::json;

use super::names::{self, Name};
use super::report::Report;
use super::session::Subject;
use super::wait::{Patience, wait};
use super::{Failure, Session, output};
use crate::api::Mode;
use crate::reload::workload::WorkloadKind;

#[derive(clap::Args, Debug)]
#[command(mut_arg("timeout", |timeout| timeout.requires("wait")))]
pub struct Args {
    #[arg(help = names::HELP_WITH_DEPLOYMENTS)]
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
    let workloads = session.workloads(&args.name).await?;
    for (id, workload) in &workloads {
        if workload.spec["paused"] == true {
            return Err(Failure::No(format!(
                "{} is paused; first run: kubectl rollout resume deploy/{0} -n {1}",
                id.name, id.namespace
            )));
        }
        if args.wait && id.kind == WorkloadKind::StatefulSet && !workload.is_on_delete() {
            return Err(Failure::No(format!(
                "{} is not OnDelete; use `kubectl rollout restart` and `kubectl rollout status`",
                id.name
            )));
        }
    }
    let on_delete = workloads.iter().any(|(_, workload)| workload.is_on_delete());
    let subjects = if on_delete { session.find(&args.name).await? } else { Vec::new() };
    for (id, _) in &workloads {
        session.writer.patch(id.kind.resource().named(&id.namespace, &id.name), &patch).await?;
        output::line(&format!("{} restarted", id.name))?;
    }
    subjects.iter().filter_map(hindrance).for_each(|hindrance| output::note(&format!("warning: {hindrance}")));
    if args.wait { wait(session, &args.name, &args.patience).await } else { Ok(()) }
}

/// Why the new template will not reach every pod.
fn hindrance(subject: &Subject) -> Option<String> {
    let (report, policy) = (Report::of(subject, Timestamp::now()), &subject.snapshot.policy);
    let Report { name, namespace, reason, message, .. } = &report;
    Some(match &policy.spec {
        spec if spec.mode != Mode::Manage => format!("{name} has no Manage policy, so no pod will restart by itself"),
        _ if report.rolls_nothing() => format!("its policy can't act: {reason}: {message}"),
        spec if spec.paused => format!("its policy is paused; run: ondelete resume rop/{} -n {namespace}", policy.name),
        spec if spec.partition > 0 => format!("partition {} keeps the pods below it as they are", spec.partition),
        _ => return None,
    })
}
