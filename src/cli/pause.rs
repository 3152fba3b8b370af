//! `ondelete pause` and `ondelete resume` set a policy's `spec.paused`.
//!
//! They apply it on the server's side, under a name of their own. So `resume` can give the field up, and a deploy tool
//! that sets it later meets no conflict.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::names::{self, Name};
use super::{Failure, Session, output};
use crate::api::{API_VERSION, POLICY_KIND};
use crate::cluster::resource::POLICIES;
use crate::cluster::{ApiError, FIELD_MANAGER, read};
use crate::model::Policy;

const MANAGER: &str = "ondelete-pause";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(help = names::HELP)]
    name: Name,
}

pub async fn pause(args: Args, session: Session) -> Result<(), Failure> {
    let policy = session.find_policy(&args.name).await?;
    let owners = deploy_tools(&session, &policy).await?;
    if policy.spec.paused {
        output::line(&format!("policy {} is paused already", policy.name))?;
    } else {
        apply(&session, &policy, Some(true)).await?;
        output::line(&format!("policy {} paused", policy.name))?;
    }
    let sets = sets_of(&session, &policy).await;
    if !sets.is_empty() {
        output::line(&format!("it stops the rollouts of {}", sets.join(", ")))?;
    }
    if !owners.is_empty() {
        output::note(&format!(
            "warning: {} sets spec.paused too, and may undo this or fail on it at its next run; \
             `ondelete freeze` stops rollouts from outside the policy",
            owners.join(" and ")
        ));
    }
    Ok(())
}

pub async fn resume(args: Args, session: Session) -> Result<(), Failure> {
    let policy = session.find_policy(&args.name).await?;
    // This takes the field from any other owner, who would otherwise keep it true.
    if policy.spec.paused {
        apply(&session, &policy, Some(false)).await?;
    }
    apply(&session, &policy, None).await?;
    let outcome = if policy.spec.paused { "resumed" } else { "was not paused" };
    output::line(&format!("policy {} {outcome}", policy.name))
}

/// `None` gives the field up. The UID keeps this from creating a policy that has just been deleted.
async fn apply(session: &Session, policy: &Policy, paused: Option<bool>) -> Result<(), ApiError> {
    let metadata = json!({"name": policy.name, "uid": policy.uid});
    let mut object = json!({"apiVersion": API_VERSION, "kind": POLICY_KIND, "metadata": metadata});
    if let Some(paused) = paused {
        object["spec"] = json!({"paused": paused});
    }
    session.writer.apply_as::<IgnoredAny>(MANAGER, POLICIES.named(&policy.namespace, &policy.name), &object).await?;
    Ok(())
}

/// Its status will do for someone who may not read the sets.
async fn sets_of(session: &Session, policy: &Policy) -> Vec<String> {
    let mut sets: Vec<Name> = Vec::new();
    match read::targets(&session.cluster, policy).await {
        Ok(live) => sets.extend(live.into_iter().map(|set| Name::Set(set.kind, set.name))),
        Err(_) => sets.extend(policy.status.targets.iter().map(|set| Name::Set(set.kind, set.name.clone()))),
    }
    sets.iter().map(Name::typed).collect()
}

#[derive(Deserialize)]
struct Object {
    metadata: ObjectMeta,
}

/// The names of the field managers that may set `spec.paused` again.
async fn deploy_tools(session: &Session, policy: &Policy) -> Result<Vec<String>, ApiError> {
    let address =
        POLICIES.within(Some(&policy.namespace)).with("fieldSelector", format!("metadata.name={}", policy.name));
    let objects: Vec<Object> = session.cluster.list(address).await?;
    let Some(Object { metadata }) = objects.first() else { return Ok(Vec::new()) };
    let managers = metadata.managed_fields.iter().flatten().filter(|entry| sets_paused(entry, metadata));
    Ok(managers.filter_map(|entry| entry.manager.clone()).collect())
}

fn sets_paused(entry: &ManagedFieldsEntry, metadata: &ObjectMeta) -> bool {
    let manager = entry.manager.as_deref().unwrap_or_default();
    let owns_it = entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:paused").is_some());
    if !owns_it || [MANAGER, FIELD_MANAGER].contains(&manager) {
        return false;
    }
    if entry.operation.as_deref() == Some("Apply") {
        return true;
    }
    // Whoever creates an object without applying it on the server owns its defaults too, and never sets those again.
    match metadata.annotations.as_ref().and_then(|annotations| annotations.get(LAST_APPLIED)) {
        Some(applied) => {
            serde_json::from_str::<Value>(applied).is_ok_and(|applied| applied["spec"]["paused"].is_boolean())
        }
        None => !manager.starts_with("kubectl"),
    }
}
