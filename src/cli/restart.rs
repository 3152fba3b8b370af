//! `ondelete restart` stamps the pod template as kubectl does, and warns if that will not reach every pod.

use jiff::Timestamp;
use serde_json::json;

use super::inventory::FoundSet;
use super::names::{self, Name};
use super::report::Report;
use super::wait::{WaitOptions, wait};
use super::{Failure, Session, output};
use crate::api::Mode;
use crate::reload::workload::{Workload, WorkloadId, WorkloadKind};

#[derive(clap::Args, Debug)]
#[command(mut_arg("timeout", |timeout| timeout.requires("wait")))]
pub struct Args {
    #[arg(help = names::HELP_WITH_DEPLOYMENTS)]
    name: Name,
    /// Then wait, as `ondelete wait` does
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    options: WaitOptions,
}

pub async fn run(args: Args, mut session: Session) -> Result<(), Failure> {
    // Finer than kubectl's seconds, so that two restarts in a row differ.
    let stamp = json!({"kubectl.kubernetes.io/restartedAt": format!("{:.3}", Timestamp::now())});
    let patch = json!({"spec": {"template": {"metadata": {"annotations": stamp}}}});
    let workloads = session.workloads(&args.name).await?;
    for (id, workload) in &workloads {
        check_restartable(id, workload, args.wait)?;
    }
    let on_delete = workloads.iter().any(|(_, workload)| workload.is_on_delete());
    let sets = if on_delete { session.find(&args.name).await? } else { Vec::new() };
    for (id, _) in &workloads {
        session.writer.patch(id.kind.resource().named(&id.namespace, &id.name), &patch).await?;
        output::line(&format!("{} restarted", id.name))?;
    }
    for obstacle in sets.iter().filter_map(obstacle) {
        output::note(&format!("warning: {obstacle}"));
    }
    if args.wait {
        wait(session, &args.name, &args.options).await?;
    }
    Ok(())
}

fn check_restartable(id: &WorkloadId, workload: &Workload, will_wait: bool) -> Result<(), Failure> {
    let WorkloadId { namespace, kind, name } = id;
    if workload.spec["paused"] == true {
        let message = format!("{name} is paused; first run: kubectl rollout resume deploy/{name} -n {namespace}");
        return Err(Failure::No(message));
    }
    if will_wait && *kind == WorkloadKind::StatefulSet && !workload.is_on_delete() {
        let message = format!("{name} is not OnDelete; use `kubectl rollout restart` and `kubectl rollout status`");
        return Err(Failure::No(message));
    }
    Ok(())
}

/// Why the new template will not reach every pod.
fn obstacle(found: &FoundSet) -> Option<String> {
    let report = Report::of(found, Timestamp::now());
    let policy = &found.snapshot.policy;
    if policy.spec.mode != Mode::Manage {
        Some(format!("{} has no Manage policy, so no pod will restart by itself", report.name))
    } else if report.rolls_nothing() {
        Some(format!("its policy can't act: {}: {}", report.reason, report.message))
    } else if policy.spec.paused {
        Some(format!("its policy is paused; run: ondelete resume rop/{} -n {}", policy.name, report.namespace))
    } else if policy.spec.partition > 0 {
        Some(format!("partition {} keeps the pods below it as they are", policy.spec.partition))
    } else {
        None
    }
}
