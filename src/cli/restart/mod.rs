//! `ondelete restart` stamps the pod template as kubectl does, and warns if that will not reach every pod. The restart
//! of one pod leaves the template alone, and is in `pod`.

mod pod;

use jiff::Timestamp;
use serde_json::json;

use super::inventory::FoundSet;
use super::names::{self, Name, NameOrPod};
use super::report::Report;
use super::wait::{WaitOptions, wait};
use super::{Failure, Session, output};
use crate::api::{HOLD_ANNOTATION, Mode};
use crate::reload::workload::{Workload, WorkloadId, WorkloadKind};

#[derive(clap::Args, Debug)]
#[command(mut_arg("timeout", |timeout| timeout.requires("wait")))]
pub struct Args {
    #[arg(help = format!("{}; or one pod, as pod/NAME", names::HELP_WITH_DEPLOYMENTS))]
    name: NameOrPod,
    /// Then wait, as `ondelete wait` does; for one pod, until its turn is over
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    options: WaitOptions,
    /// For one pod: ask no gate. A pod whose main container is down also goes past the budget
    #[arg(long)]
    skip_gates: bool,
}

pub async fn run(args: Args, session: Session) -> Result<(), Failure> {
    let wait = args.wait.then_some(&args.options);
    match &args.name {
        NameOrPod::Pod(name) => pod::restart(session, name, args.skip_gates, wait).await,
        NameOrPod::Other(name) if args.skip_gates => Err(Failure::Error(format!(
            "--skip-gates is for one pod, not for {name}\nsay pod/NAME, or pass over one gate with `ondelete skip`"
        ))),
        NameOrPod::Other(name) => restart_all(session, name, wait).await,
    }
}

async fn restart_all(mut session: Session, name: &Name, options: Option<&WaitOptions>) -> Result<(), Failure> {
    // Finer than kubectl's seconds, so that two restarts in a row differ.
    let stamp = json!({"kubectl.kubernetes.io/restartedAt": format!("{:.3}", Timestamp::now())});
    let patch = json!({"spec": {"template": {"metadata": {"annotations": stamp}}}});
    let workloads = session.workloads(name).await?;
    for (id, workload) in &workloads {
        check_restartable(id, workload, options.is_some())?;
    }
    let on_delete = workloads.iter().any(|(_, workload)| workload.is_on_delete());
    let sets = if on_delete { session.find(name).await? } else { Vec::new() };
    for (id, _) in &workloads {
        session.writer.patch(id.kind.resource().named(&id.namespace, &id.name), &patch).await?;
        output::line(&format!("{} restarted", id.name))?;
    }
    for obstacle in sets.iter().filter_map(obstacle) {
        output::note(&format!("warning: {obstacle}"));
    }
    if let Some(policy) =
        sets.iter().map(|found| &found.snapshot.policy).find(|policy| policy.spec.mode == Mode::Manage)
        && let Some(freeze) = session.freeze(Some(&policy.labels)).await
    {
        output::note(&format!("warning: limit {} freezes rollouts, so the pods wait for its end", freeze.name));
    }
    if let Some(options) = options {
        wait(session, name, options).await?;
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
        let held = found.workload.pods.iter().find(|pod| pod.hold.is_some())?;
        Some(format!("{} is held by {HOLD_ANNOTATION}, and stays as it is", held.name))
    }
}
