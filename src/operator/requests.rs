//! Sends a reconciler's requests to the API server.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use futures::future::OptionFuture;

use super::Operator;
use super::steps::StepTasks;
use crate::cluster::cache::Cache;
use crate::cluster::{ApiError, Cluster, StatusWrite, budgets, read};
use crate::model::{ConfigReading, Limits, Policy, Workload};
use crate::plan::StepScope;
use crate::policy::Lookup;
use crate::reconcile::{Live, Reply, Request, RequestError, Response};
use crate::runner::RecentPods;

/// `policy_changed` completes when the cache has another version of any policy.
pub async fn send(
    operator: &Operator,
    request: Request,
    steps: &mut StepTasks,
    policy_changed: impl Future<Output = ()>,
) -> Response {
    if request.changes_the_cluster() && operator.is_stopping() {
        return Err(RequestError::NotSent);
    }
    let Operator { cluster, writer, .. } = operator;
    let reply = match request {
        Request::ReadLive { policy, known, with_policies, with_limits } => {
            let limits = OptionFuture::from(with_limits.then(|| read_limits(cluster)));
            let config = read_config(operator, &policy, &known);
            let (live, limits, mut config) =
                futures::join!(read_live(cluster, &policy, &known, with_policies, &steps.recent_pods), limits, config);
            let live = live?;
            if names(&live.workloads) != names(&known) {
                config = read_config(operator, &policy, &live.workloads).await;
            }
            Reply::Live(Live { limits, config, ..live })
        }
        Request::StoreStatus { policy, plan, strict } => {
            let how = if strict { StatusWrite::Strict } else { StatusWrite::Lenient };
            Reply::Stored(Arc::new(writer.store_status(&policy, &plan.status, how).await?))
        }
        Request::DryRunStatus { policy, status } => {
            writer.store_status(&policy, &status, StatusWrite::StrictDryRun).await?;
            Reply::Done
        }
        Request::AwaitPolicies(longest) => match tokio::time::timeout(longest.unsigned_abs(), policy_changed).await {
            Ok(()) => Reply::Done,
            Err(_) => Reply::TimedOut,
        },
        Request::Remove { policy, removal } => {
            writer.remove(&policy.namespace, &removal, false).await?;
            Reply::Done
        }
        Request::DryRunRemoval { policy, removal } => {
            writer.remove(&policy.namespace, &removal, true).await?;
            if removal.evictions_ahead > 0
                && let Some(why) =
                    budgets::lack_of_room(cluster, &policy.namespace, &removal.pod.name, removal.evictions_ahead)
                        .await?
            {
                return Err(RequestError::Refused(why));
            }
            Reply::Done
        }
        Request::Correct(set) => {
            writer.correct(&set).await?;
            Reply::Done
        }
        Request::SetFinalizer { policy, held } => patched(writer.set_finalizer(&policy, held).await?),
        Request::SetSkips { policy, skips } => patched(writer.set_skips(&policy, &skips).await?),
        Request::ForgetDrains { policy, drains } => patched(writer.forget_drains(&policy, &drains).await?),
        Request::StartStep(request) => {
            if !has_all_pods(&operator.watched.cache(), &request.scope) {
                steps.recent_pods.forget();
            }
            steps.start(&operator.runner, request);
            Reply::Done
        }
        Request::ReadCreateFailure(set) => Reply::CreateFailure(read::create_failure(cluster, &set).await?),
    };
    Ok(reply)
}

/// A watch may have told of a pod's end since the last live read.
fn has_all_pods(cache: &Cache, scope: &StepScope) -> bool {
    let Some(namespace) = cache.namespace(&scope.policy.namespace) else { return false };
    scope.members.chunk_by(|one, other| one.set.uid == other.set.uid).all(|members| {
        let pods = namespace.workload(&members[0].set).pods;
        let uids: HashSet<&String> = pods.iter().map(|pod| &pod.uid).collect();
        members.iter().filter_map(|member| member.uid.as_ref()).all(|uid| uids.contains(uid))
    })
}

fn patched(stored: Option<Policy>) -> Reply {
    stored.map_or(Reply::Done, |stored| Reply::Stored(Arc::new(stored)))
}

async fn read_live(
    cluster: &Cluster,
    policy: &Policy,
    known: &[Workload],
    with_policies: bool,
    recent_pods: &RecentPods,
) -> Result<Live, ApiError> {
    let policies = async {
        if !with_policies {
            return Ok(None);
        }
        let policies = read::policies(cluster, Some(&policy.namespace)).await?;
        Ok(Some(policies.into_iter().map(Arc::new).collect()))
    };
    let procedure = async {
        match policy.spec.procedure_object() {
            Some(name) => read::procedure(cluster, name).await,
            None => Ok(Lookup::Unread),
        }
    };
    let asked_at = Instant::now();
    let workloads = read::workloads_and_details(cluster, policy, known);
    let ((workloads, details), policies, procedure) = futures::try_join!(workloads, policies, procedure)?;
    if policy.spec.has_steps() {
        recent_pods.keep(details, asked_at);
    }
    Ok(Live { workloads, policies, procedure, limits: None, config: None })
}

fn names(workloads: &[Workload]) -> Vec<&str> {
    workloads.iter().map(|workload| workload.set.name.as_str()).collect()
}

async fn read_config(operator: &Operator, policy: &Policy, workloads: &[Workload]) -> Option<Arc<ConfigReading>> {
    let reloader = operator.reloader.as_ref().filter(|_| policy.follows_config())?;
    // Boxed, so that the requests of other policies stay small.
    Some(Arc::new(Box::pin(reloader.read_for(policy, &names(workloads))).await))
}

async fn read_limits(cluster: &Cluster) -> Limits {
    read::limits(cluster).await.unwrap_or_else(|error| Limits::from(&error))
}

impl From<ApiError> for RequestError {
    fn from(error: ApiError) -> Self {
        let message = error.to_string();
        match error {
            ApiError::Forbidden(access) => Self::Forbidden(access),
            ApiError::NotSent => Self::NotSent,
            ApiError::Refused { code: 429 | 500.., retry_after: Some(wait), .. } => {
                Self::Throttled { message, wait: wait.try_into().unwrap_or_default() }
            }
            _ if error.is_unknown_field() => Self::UnknownField(message),
            _ if error.is_conflict() => Self::Conflict(message),
            _ if error.is_not_found() => Self::NotFound(message),
            ApiError::Refused { by_budget: true, .. } | ApiError::Refused { code: 400 | 403 | 422, .. } => {
                Self::Refused(message)
            }
            _ => Self::Uncertain(message),
        }
    }
}
