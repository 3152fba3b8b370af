//! `ondelete plan`

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::follow::reports;
use super::names::{self, Name};
use super::policy_file::{self, FiledPolicy, LARGEST_FILE};
use super::session::Subject;
use super::{Failure, Session, output, render};
use crate::api::Mode;
use crate::cluster::{Connection, read};
use crate::model::{Policy, SetView, Snapshot};
use crate::plan::preview::preview;
use crate::plan::{Observations, Roles, likely_typos, plan};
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
    let filed = args.file.as_deref().map(read).transpose()?;
    // As kubectl does, it goes by the file where no namespace is given.
    let filed_namespace = filed.iter().flatten().find_map(|policy| policy.namespace.as_deref());
    let filed_namespace = filed_namespace.map(names::namespace).transpose()?;
    let mut session = Session::open(connection, namespace.or(filed_namespace)).await?;
    let subjects = match filed {
        Some(filed) => with_filed_policy(&mut session, &args.name, filed).await?,
        None => session.find(&args.name).await?,
    };
    let (Some(report), Some(Subject { snapshot, .. })) = (reports(&subjects).into_iter().next(), subjects.first())
    else {
        return Ok(());
    };
    if snapshot.workloads.iter().any(|workload| !workload.set.on_delete()) {
        return Err(Failure::No(report.message));
    }
    let policy = &snapshot.policy;
    let source = match (&args.file, policy.spec.mode) {
        (Some(_), Mode::Manage) => format!("policy {} from the file", policy.name),
        (None, _) if policy.is_implied() => "the default policy (it has none)".into(),
        (None, Mode::Manage) => format!("policy {}", policy.name),
        (_, mode) => format!("policy {} if its mode were Manage ({mode:?} removes nothing)", policy.name),
    };
    let mut managed = Policy::clone(policy);
    managed.spec.mode = Mode::Manage;
    let mut snapshot = Snapshot { policy: Arc::new(managed), ..snapshot.clone() };
    let sets: Vec<&str> = snapshot.workloads.iter().map(|workload| workload.set.name.as_str()).collect();
    let mut lines = vec![format!("Plan for {}, under {source}", sets.join(", "))];
    // Unlike progress, the order can't be told without the zones.
    if policy.spec.topology_key.is_some() && snapshot.nodes.is_empty() {
        read::nodes(&session.cluster).await?;
    }
    lines.extend(likely_typos(&snapshot).split("; ").skip(1).map(|note| format!("Note: {note}.")));
    if suppose_a_change(&mut snapshot) {
        lines.push("No pod is outdated. This is what the next change of the template would bring.".into());
    }
    let now = Timestamp::now();
    let mut roles = Roles::new();
    for workload in snapshot.workloads.iter().filter(|_| policy.spec.roles.iter().any(|role| role.selector.is_some())) {
        roles.extend(
            roles_by_label(
                &session.cluster,
                &workload.set,
                &crate::policy::compile(&policy.spec, crate::policy::Capabilities::ALL)
                    .map(|it| it.roles)
                    .unwrap_or_default(),
            )
            .await?,
        );
    }
    let preview = preview(&snapshot, &roles, now).map_err(|error| format!("policy {}: {error}", policy.name))?;
    lines.extend(render::describe(&preview, &policy.spec, policy.kind()));
    let first = plan(&snapshot, &Observations::default(), now);
    if first.actions.is_empty() {
        lines.push(format!("Nothing would be removed just now. {}: {}", first.reason.code(), first.reason));
    }
    lines.iter().try_for_each(|line| output::line(line))
}

fn read(path: &Path) -> Result<Vec<FiledPolicy>, Failure> {
    let (from_stdin, mut bytes) = (path == Path::new("-"), Vec::new());
    let source = if from_stdin { "standard input".into() } else { path.display().to_string() };
    let reader: std::io::Result<Box<dyn Read>> = if from_stdin {
        Ok(Box::new(std::io::stdin()))
    } else {
        std::fs::File::open(path).map(|file| Box::new(file) as _)
    };
    reader
        .and_then(|reader| reader.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("{source}: {error}"))?;
    match policy_file::policies(&bytes).map_err(|error| format!("{source}: {}", crate::text::excerpt(&error, 400)))? {
        filed if filed.is_empty() => Err(format!("{source} holds no RolloutPolicy").into()),
        filed => Ok(filed),
    }
}

/// The file's policies take the place of the cluster's.
async fn with_filed_policy(
    session: &mut Session,
    name: &Name,
    filed: Vec<FiledPolicy>,
) -> Result<Vec<Subject>, Failure> {
    let namespace = session.namespace.clone();
    let (filed, elsewhere): (Vec<FiledPolicy>, Vec<FiledPolicy>) =
        filed.into_iter().partition(|policy| policy.namespace.as_ref().is_none_or(|own| *own == namespace));
    if let Some(FiledPolicy { name, namespace: Some(own), .. }) = elsewhere.first().filter(|_| filed.is_empty()) {
        return Err(format!("policy {name} of the file is in namespace {own}, not {namespace}\npass -n {own}").into());
    }
    let policy = |FiledPolicy { name, spec, .. }| Policy {
        namespace: namespace.clone(),
        uid: name.clone(),
        name,
        spec,
        ..Policy::default()
    };
    let policies: Vec<Arc<Policy>> = filed.into_iter().map(policy).map(Arc::new).collect();
    let scene = session.among(&namespace, name, policies).await?;
    let subjects = scene.subjects(Some(name));
    match subjects.first() {
        None => Err(session.not_found(name, &scene)),
        Some(subject) if subject.snapshot.policy.is_implied() => {
            Err(format!("no policy in the file targets {name}\ncheck its spec.targetRef.name").into())
        }
        Some(_) => Ok(subjects),
    }
}

/// If no pod is outdated, makes all of them so.
fn suppose_a_change(snapshot: &mut Snapshot) -> bool {
    let settled = snapshot
        .workloads
        .iter()
        .all(|workload| workload.pods.iter().all(|pod| pod.revision == workload.set.update_revision));
    for workload in snapshot.workloads.iter_mut().filter(|_| settled) {
        workload.set = Arc::new(SetView { update_revision: "next".into(), ..SetView::clone(&workload.set) });
    }
    settled
}
