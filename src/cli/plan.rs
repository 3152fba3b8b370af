//! `ondelete plan` prints the order of a rollout, under the cluster's policy or one from a file. It changes nothing.

use std::sync::Arc;

use jiff::Timestamp;

use super::subject::{Subject, note_on_the_strategy};
use super::{Failure, Session, output, render};
use crate::api::{Mode, READY};
use crate::cluster::{Connection, read};
use crate::model::{ON_DELETE, Policy, SetView, Snapshot};
use crate::plan::preview::preview;
use crate::plan::{Observations, Roles, Slot, Target, notes, plan};
use crate::policy::Capabilities;
use crate::runner::roles_by_label;

pub async fn run(args: Subject, connection: &Connection, namespace: Option<String>) -> Result<(), Failure> {
    let (session, sets) = args.find(connection, namespace).await?;
    // The sets of one name share a snapshot.
    let Some(found) = sets.first() else { return Ok(()) };
    let mut lines: Vec<String> = vec![title(&args, &found.snapshot)];
    lines.extend(found.snapshot.workloads.iter().filter_map(|workload| note_on_the_strategy(&workload.set)));
    if !found.unjudged.is_empty() {
        lines.push(format!("Note: the operator has yet to judge the last write to {}.", found.unjudged.join(", ")));
    }
    lines.extend(rollout(&session, as_if_managed(&found.snapshot)).await?);
    for line in &lines {
        output::line(line)?;
    }
    Ok(())
}

fn title(args: &Subject, snapshot: &Snapshot) -> String {
    let policy = &snapshot.policy;
    let source = match (&args.file, policy.spec.mode) {
        (Some(_), Mode::Manage) => format!("policy {} from the file", policy.name),
        (None, _) if policy.is_implied() => "the default policy (it has none)".into(),
        (None, Mode::Manage) => format!("policy {}", policy.name),
        (_, mode) => format!("policy {} if its mode were Manage ({mode:?} removes nothing)", policy.name),
    };
    let sets: Vec<&str> = snapshot.workloads.iter().map(|workload| workload.set.name.as_str()).collect();
    format!("Plan for {}, under {source}", sets.join(", "))
}

/// The lines below the title.
async fn rollout(session: &Session, mut snapshot: Snapshot) -> Result<Vec<String>, Failure> {
    // The order can't be told without the zones. This read fails with the reason why there are none.
    if snapshot.policy.spec.topology_key.is_some() && snapshot.nodes.is_empty() {
        read::nodes(&session.cluster).await?;
    }
    let mut lines: Vec<String> = notes(&snapshot).iter().map(|note| format!("Note: {note}.")).collect();
    if !has_work(&snapshot) {
        outdate_every_pod(&mut snapshot);
        lines.push("No pod is outdated. This is what the next change of the template would bring.".into());
    }
    let now = Timestamp::now();
    let roles = read_roles(session, &snapshot).await?;
    lines.extend(describe(&snapshot, &roles, now)?);
    let first = plan(&snapshot, &Observations::default(), now);
    if first.actions.is_empty() {
        lines.push(format!("Nothing would be removed just now. {}: {}", first.reason.code(), first.reason));
    }
    // Only the operator has read the limits.
    let ready = snapshot.policy.status.condition(READY);
    if let Some(ready) = ready.filter(|ready| matches!(ready.reason.as_str(), "Queued" | "Frozen")) {
        lines.push(format!("The rollout is {}: {}", ready.reason, ready.message));
    }
    Ok(lines)
}

fn describe(snapshot: &Snapshot, roles: &Roles, now: Timestamp) -> Result<Vec<String>, Failure> {
    let policy = &snapshot.policy;
    match preview(snapshot, roles, now) {
        Ok(preview) => Ok(render::describe(&preview, snapshot)),
        Err(error) => Err(Failure::Error(format!("policy {}: {error}", policy.name))),
    }
}

/// Reads the roles that labels tell. Only the operator runs the probes for the others.
async fn read_roles(session: &Session, snapshot: &Snapshot) -> Result<Roles, Failure> {
    let declared = &snapshot.spec().roles;
    let mut roles = Roles::new();
    if snapshot.policy.resolved_spec().roles.iter().any(|role| role.selector.is_some()) {
        for workload in &snapshot.workloads {
            roles.extend(roles_by_label(&session.cluster, &workload.set, declared).await?);
        }
    }
    Ok(roles)
}

fn as_if_managed(snapshot: &Snapshot) -> Snapshot {
    let mut policy = Policy::clone(&snapshot.policy);
    policy.spec.mode = Mode::Manage;
    let mut workloads = snapshot.workloads.clone();
    for workload in &mut workloads {
        Arc::make_mut(&mut workload.set).strategy = ON_DELETE.into();
    }
    Snapshot { compiled: policy.compile(Capabilities::ALL), policy: Arc::new(policy), workloads, ..snapshot.clone() }
}

fn has_work(snapshot: &Snapshot) -> bool {
    let targets = Target::survey_all(snapshot, &Observations::default(), Timestamp::now());
    targets.iter().flat_map(|target| &target.slots).any(Slot::needs_removal)
}

fn outdate_every_pod(snapshot: &mut Snapshot) {
    for workload in &mut snapshot.workloads {
        workload.set = Arc::new(SetView { update_revision: "next".into(), ..SetView::clone(&workload.set) });
    }
}
