//! Looks up the Secrets, containers, ports and CronJobs that hooks name, and sends nothing: `[hooks-resolve-first]`.

use serde::Deserialize;

use super::context::StepContext;
use super::error::failure;
use super::job::{self, JobError};
use super::pods::PodError;
use super::secrets::{SecretError, Secrets};
use crate::api::{Pods, SetKind, StepList};
use crate::cluster::ApiError;
use crate::cluster::resource::{DAEMON_SETS, REVISIONS, STATEFUL_SETS};
use crate::cluster::slim::{Metadata, PodDetails};
use crate::model::{REVISION_LABEL, SetView};
use crate::plan::{PlannedHook, StepFailure};
use crate::policy::{Action, Check, Probe};

#[derive(Debug, thiserror::Error)]
enum Unresolved {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Job(#[from] JobError),
    #[error("{place}: {error}")]
    Pod { place: String, error: PodError },
}

impl Unresolved {
    /// Whether the API server has merely failed to answer.
    fn may_pass(&self) -> bool {
        match self {
            Self::Api(error) => error.may_pass(),
            Self::Secret(SecretError::Read { error, .. }) => error.may_pass(),
            Self::Job(error) => error.may_pass(),
            Self::Secret(_) | Self::Pod { .. } => false,
        }
    }
}

/// A set, or the part of a ControllerRevision that has the form of one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WithTemplate {
    spec: TemplateHolder,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateHolder {
    template: PodDetails,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Revision {
    metadata: Metadata,
    data: WithTemplate,
}

impl StepContext<'_> {
    pub async fn resolve_hooks(&mut self, hooks: &[PlannedHook]) -> Result<(), StepFailure> {
        let mut secrets = Secrets::new(&self.runner.cluster, &self.scope.policy.namespace);
        for hook in hooks {
            if let Err(error) = self.resolve(hook, &mut secrets).await {
                self.result.inconclusive = error.may_pass();
                return Err(failure(&hook.step.name, error));
            }
        }
        Ok(())
    }

    async fn resolve(&self, hook: &PlannedHook, secrets: &mut Secrets<'_>) -> Result<(), Unresolved> {
        if let Action::Job { cron_job } = &hook.step.action {
            job::template_of(self.runner, &self.scope.policy.namespace, cron_job).await?;
        }
        for check in hook.step.checks() {
            let Some(probe) = check.probe() else { continue };
            for (name, key) in probe.secret_keys() {
                secrets.read(name, key).await?;
            }
            self.resolve_in_pods(hook.list, check, probe).await?;
        }
        Ok(())
    }

    /// A check that may go to several pods needs only one that could take it, since they may differ by set or role.
    async fn resolve_in_pods(&self, list: StepList, check: &Check, probe: &Probe) -> Result<(), Unresolved> {
        let Some(subject) = self.scope.subject.map(|index| &self.pods[index]) else { return Ok(()) };
        let Some(pod) = &subject.pod else { return Ok(()) };
        let only_the_subject = check.pods.map_or(!list.is_rollout_wide(), |pods| pods == Pods::Subject);
        let meets_new_pods = matches!(list, StepList::AfterStart | StepList::AfterPod | StepList::AfterRollout);
        let mut others =
            self.pods.iter().filter(|other| !meets_new_pods || other.member.set.uid != subject.member.set.uid);
        if !only_the_subject && others.any(|other| other.pod.as_ref().is_some_and(|pod| has_all(pod, probe).is_ok())) {
            return Ok(());
        }
        if meets_new_pods && !subject.member.updated {
            return self.resolve_in_template(&subject.member.set, pod, probe).await;
        }
        has_all(pod, probe).map_err(|error| Unresolved::Pod { place: subject.name().to_owned(), error })
    }

    /// What was injected into the old pod is taken to be injected into the new one too.
    async fn resolve_in_template(&self, set: &SetView, old_pod: &PodDetails, probe: &Probe) -> Result<(), Unresolved> {
        // A pod with no container has all that such a probe needs.
        if has_all(&PodDetails::default(), probe).is_ok() {
            return Ok(());
        }
        let cluster = &self.runner.cluster;
        let resource = if set.kind == SetKind::DaemonSet { DAEMON_SETS } else { STATEFUL_SETS };
        let found: Option<WithTemplate> = cluster.get(resource.named(&set.namespace, &set.name)).await?;
        let Some(Err(error)) = found.map(|set| has_all(&set.spec.template, probe)) else { return Ok(()) };

        let revisions: Vec<Revision> =
            cluster.list(REVISIONS.within(Some(&set.namespace)).labelled(&set.selector)).await?;
        let hash = old_pod.labels.get(REVISION_LABEL).map_or("", String::as_str);
        let own = revisions.into_iter().find(|revision| revision.metadata.name.ends_with(hash)).unwrap_or_default();
        if has_all(&old_pod.beyond(&own.data.spec.template), probe).is_ok() {
            return Ok(());
        }
        Err(Unresolved::Pod { place: format!("the template of {}", set.name), error })
    }
}

fn has_all(pod: &PodDetails, probe: &Probe) -> Result<(), PodError> {
    match probe {
        Probe::Http(http) => http.with_its_login().try_for_each(|http| pod.port(&http.port).map(drop)),
        Probe::Exec(exec) => exec.container.as_deref().map_or(Ok(()), |name| pod.container(name).map(drop)),
    }
}
