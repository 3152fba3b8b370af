//! `ondelete doctor`: why has my change not reached the pods?

mod findings;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::follow::reports;
use super::names::{self, Name};
use super::{Failure, Session, output};
use crate::cluster::ApiError;
use crate::cluster::resource::PODS;
use crate::reload::source::{Source, SourceId, SourceKind};
use crate::reload::usage::items;
use crate::reload::workload::{Workload, WorkloadId};
use findings::{Case, examine};

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP_WITH_DEPLOYMENTS)]
    name: Name,
}

pub async fn run(args: Args, mut session: Session) -> Result<(), Failure> {
    let mut count = 0;
    for (id, workload) in session.workloads(&args.name).await? {
        let report = match id.kind.as_set().filter(|_| workload.is_on_delete()) {
            Some(kind) => reports(&session.find(&Name::Set(kind, id.name.clone())).await?).pop(),
            None => None,
        };
        let (sources, pods) = (sources(&session, &id, &workload).await?, pods(&session, &id, &workload).await?);
        let (facts, findings) = examine(&Case { id: &id, workload: &workload, sources, pods, report });
        output::line(&format!("{:?} {}/{}", id.kind, id.namespace, id.name))?;
        facts.iter().try_for_each(|fact| output::line(&format!("  {fact}")))?;
        for finding in &findings {
            count += 1;
            ["".into(), format!("{count}. {}", finding.text), format!("   {}", finding.fix)]
                .iter()
                .try_for_each(|line| output::line(line))?;
        }
    }
    match count {
        0 => ["", "Nothing found."].into_iter().try_for_each(output::line),
        count => Err(Failure::No(format!("{count} finding{}", if count == 1 { "" } else { "s" }))),
    }
}

/// The referenced ones and the listed ones. One that may not be read does not hide the rest.
async fn sources(
    session: &Session,
    id: &WorkloadId,
    workload: &Workload,
) -> Result<BTreeMap<SourceId, Result<Option<Source>, String>>, ApiError> {
    let wishes = workload.wishes();
    let mut wanted: Vec<SourceId> = workload.references().into_iter().map(|reference| reference.source).collect();
    for kind in SourceKind::ALL {
        let literal = wishes.listed(kind).iter().filter(|listed| listed.pattern.is_none());
        wanted.extend(literal.map(|listed| SourceId { kind, name: listed.text.clone() }));
        match crate::reload::matching_names(&session.cluster, &id.namespace, workload, &[kind]).await {
            Err(ApiError::Forbidden(access)) => {
                output::note(&format!("warning: not allowed to {access}, so expressions are not checked"))
            }
            names => wanted.extend(names?),
        }
    }
    let mut sources = BTreeMap::new();
    for source in wanted {
        if let std::collections::btree_map::Entry::Vacant(slot) = sources.entry(source) {
            let read =
                match session.cluster.get(slot.key().kind.resource().named(&id.namespace, &slot.key().name)).await {
                    Err(ApiError::Forbidden(access)) => Err(format!("not allowed to {access}")),
                    read => Ok(read?),
                };
            slot.insert(read);
        }
    }
    Ok(sources)
}

/// When each running pod read its configuration: at the start of its oldest container.
async fn pods(session: &Session, id: &WorkloadId, workload: &Workload) -> Result<Vec<Timestamp>, ApiError> {
    #[derive(Deserialize)]
    struct Pod {
        metadata: Value,
        status: Value,
    }
    let pods: Vec<Pod> =
        session.cluster.list(PODS.within(Some(&id.namespace)).with("labelSelector", workload.selector())).await?;
    let is_own = |pod: &&Pod| {
        let owns = |owner: &Value| {
            owner["uid"] == workload.metadata.uid || (owner["kind"] == "ReplicaSet" && id.kind.as_set().is_none())
        };
        items(&pod.metadata, "ownerReferences").any(owns)
            && pod.metadata["deletionTimestamp"].is_null()
            && pod.status["phase"] == "Running"
    };
    let time = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
    let started = |pod: &Pod| {
        let containers = items(&pod.status, "containerStatuses")
            .filter_map(|container| time(&container["state"]["running"]["startedAt"]));
        containers.min().or(time(&pod.metadata["creationTimestamp"]))
    };
    Ok(pods.iter().filter(is_own).filter_map(started).collect())
}
