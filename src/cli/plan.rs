//! `ondelete plan` prints the order of a rollout, under the cluster's policy or one from a file. It changes nothing.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::inventory::FoundSet;
use super::names::{self, Name};
use super::policy_file::{self, FilePolicy};
use super::report::Report;
use super::{Failure, Session, output, render};
use crate::api::Mode;
use crate::cluster::{Connection, read};
use crate::model::{Policy, SetView, Snapshot};
use crate::plan::preview::preview;
use crate::plan::{Observations, Roles, Slot, Target, notes, plan};
use crate::policy::Capabilities;
use crate::runner::roles_by_label;

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Name,
    /// Use the policy in this YAML or JSON file in place of the cluster's; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "POLICY")]
    file: Option<PathBuf>,
}

pub async fn run(args: Args, connection: &Connection, namespace: Option<String>) -> Result<(), Failure> {
    let from_file = match &args.file {
        Some(path) => Some(policy_file::load(path).map_err(Failure::error)?),
        None => None,
    };
    // As kubectl does, it goes by the file where no namespace is given.
    let file_namespace = namespace_in(from_file.as_deref().unwrap_or_default())?;
    let mut session = Session::open(connection, namespace.or(file_namespace)).await?;
    let sets = match from_file {
        Some(policies) => find_under_file(&session, &args.name, policies).await?,
        None => session.find(&args.name).await?,
    };
    // The sets of one name share a snapshot.
    let Some(found) = sets.first() else { return Ok(()) };
    if found.snapshot.workloads.iter().any(|workload| !workload.set.on_delete()) {
        return Err(Failure::No(Report::of(found, Timestamp::now()).message));
    }
    let mut lines: Vec<String> = vec![title(&args, &found.snapshot)];
    lines.extend(rollout(&session, as_if_managed(&found.snapshot)).await?);
    for line in &lines {
        output::line(line)?;
    }
    Ok(())
}

fn title(args: &Args, snapshot: &Snapshot) -> String {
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
    if snapshot.policy.spec.roles.iter().any(|role| role.selector.is_some()) {
        for workload in &snapshot.workloads {
            roles.extend(roles_by_label(&session.cluster, &workload.set, declared).await?);
        }
    }
    Ok(roles)
}

fn as_if_managed(snapshot: &Snapshot) -> Snapshot {
    let mut policy = Policy::clone(&snapshot.policy);
    policy.spec.mode = Mode::Manage;
    Snapshot { compiled: policy.compile(Capabilities::ALL), policy: Arc::new(policy), ..snapshot.clone() }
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

/// The first namespace that the file names.
fn namespace_in(policies: &[FilePolicy]) -> Result<Option<String>, Failure> {
    let Some(text) = policies.iter().find_map(|policy| policy.namespace.as_deref()) else { return Ok(None) };
    let namespace = names::namespace(text).map_err(Failure::error)?;
    Ok(Some(namespace))
}

/// The file's policies take the place of the cluster's.
async fn find_under_file(session: &Session, name: &Name, from_file: Vec<FilePolicy>) -> Result<Vec<FoundSet>, Failure> {
    let policies = policies_in(&session.namespace, from_file)?;
    let inventory = session.read_named_under(&session.namespace, name, policies).await?;
    let sets = inventory.select(Some(name));
    let Some(first) = sets.first() else {
        return Err(session.not_found(name, &inventory.policies));
    };
    if first.snapshot.policy.is_implied() {
        return Err(Failure::Error(format!("no policy in the file targets {name}\ncheck its spec.targetRef.name")));
    }
    Ok(sets)
}

/// The file's policies that are in this namespace, or name none. It fails if all are elsewhere.
fn policies_in(namespace: &str, from_file: Vec<FilePolicy>) -> Result<Vec<Arc<Policy>>, Failure> {
    let mut here: Vec<Arc<Policy>> = Vec::new();
    let mut elsewhere: Vec<(String, String)> = Vec::new();
    for FilePolicy { name, namespace: own, spec } in from_file {
        match own {
            Some(own) if own != namespace => elsewhere.push((name, own)),
            _ => {
                let policy =
                    Policy { namespace: namespace.to_owned(), uid: name.clone(), name, spec, ..Policy::default() };
                here.push(Arc::new(policy));
            }
        }
    }
    if here.is_empty()
        && let Some((name, own)) = elsewhere.first()
    {
        let message = format!("policy {name} of the file is in namespace {own}, not {namespace}\npass -n {own}");
        return Err(Failure::Error(message));
    }
    Ok(here)
}
