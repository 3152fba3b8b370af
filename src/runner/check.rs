//! Works out whom a check asks, and asks them.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::pods::{self, LivePod};
use super::probe::Probe;
use super::{Fault, StepRunner, prometheus};
use crate::api::Variables;
use crate::api::{Check, Pods};
use crate::plan::{Roles, StepScope};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const PODS_AT_ONCE: usize = 8;

pub struct StepContext<'a> {
    pub asker: &'a StepRunner,
    pub stage: &'a StepScope,
    actors: Vec<LivePod<'a>>,
    pub variables: Variables,
}

impl<'a> StepContext<'a> {
    pub async fn set(asker: &'a StepRunner, stage: &'a StepScope) -> Result<Self, String> {
        let actors = pods::read(&asker.cluster, stage).await?;
        let mut variables = Variables::from([("NAMESPACE".into(), stage.policy.namespace.clone())]);
        let of_the_rollout = || actors.first().map(LivePod::set_variables);
        variables.extend(
            stage.subject.map(|subject| actors[subject].variables()).or_else(of_the_rollout).unwrap_or_default(),
        );
        variables.extend(stage.captured.clone());
        Ok(Self { asker, stage, actors, variables })
    }

    /// Labels and addresses may have changed.
    pub async fn read_again(&mut self) -> Result<(), String> {
        self.actors = pods::read(&self.asker.cluster, self.stage).await?;
        Ok(())
    }

    /// The last role that matches wins, so they are asked from the last.
    pub async fn role_of(&self, index: usize) -> Result<Option<String>, String> {
        let actor = &self.actors[index];
        let (pod, variables) = (actor.pod.as_ref().ok_or("it is not there")?, actor.variables());
        for role in self.stage.policy.spec.roles.iter().rev() {
            let has_it = match Probe::of(&role.http, &role.exec) {
                None => role.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels)),
                Some(probe) => {
                    let unclear = |error: String| format!("role {}: {error}", role.name);
                    let said = probe
                        .ask(self.asker, actor, &variables, DEFAULT_TIMEOUT)
                        .await
                        .map_err(|fault| unclear(fault.into_text()))?;
                    let reading = probe.reading();
                    match (
                        said.meets(reading.expect.as_ref(), &variables),
                        said.meets(reading.deny.as_ref(), &variables),
                    ) {
                        (Ok(()), Ok(())) => return Err(unclear("the answer meets both expect and deny".into())),
                        (Err(error), Err(_)) => return Err(unclear(error)),
                        (yes, _) => yes.is_ok(),
                    }
                }
            };
            if has_it {
                return Ok(Some(role.name.clone()));
            }
        }
        Ok(None)
    }

    async fn roles_of(&self, indices: Vec<usize>) -> Vec<(usize, Result<Option<String>, String>)> {
        stream::iter(indices)
            .map(|index| async move { (index, self.role_of(index).await) })
            .buffered(PODS_AT_ONCE)
            .collect()
            .await
    }

    /// Of the Ready pods.
    pub async fn roles(&self) -> Roles {
        let ready = self.indices(|actor| actor.member.ready);
        let roles = self.roles_of(ready).await.into_iter();
        roles.filter_map(|(index, role)| Some((self.actors[index].member.uid.clone()?, role))).collect()
    }

    fn indices(&self, wanted: impl Fn(&LivePod) -> bool) -> Vec<usize> {
        (0..self.actors.len()).filter(|index| wanted(&self.actors[*index])).collect()
    }

    /// `lenient` is for a choice of one, where a pod with an unclear role is merely passed over.
    async fn with_role(&self, indices: Vec<usize>, role: Option<&String>, lenient: bool) -> Result<Vec<usize>, String> {
        let Some(role) = role else { return Ok(indices) };
        let mut holders: Vec<usize> = Vec::new();
        for (index, found) in self.roles_of(indices).await {
            match found {
                Ok(found) => holders.extend((found.as_ref() == Some(role)).then_some(index)),
                Err(_) if lenient => {}
                Err(error) => return Err(format!("{}: {error}", self.actors[index].name())),
            }
        }
        if holders.is_empty() { Err(format!("no such pod has the role {role}")) } else { Ok(holders) }
    }

    /// Another available pod, an updated one if any. An earlier choice stands for as long as it qualifies.
    pub async fn choose_successor(&mut self) -> Result<Variables, String> {
        let mut others = self.indices(|actor| actor.member.serving && actor.address().is_some());
        others.retain(|index| Some(*index) != self.stage.subject);
        let mut fit = self
            .with_role(others, self.stage.policy.spec.successor_role.as_ref(), true)
            .await
            .map_err(|error| format!("no successor: {error}"))?;
        let earlier = self.variables.get("SUCCESSOR_NAME").map(String::as_str);
        fit.sort_by_key(|index| (Some(self.actors[*index].name()) != earlier, !self.actors[*index].member.updated));
        let chosen = &self.actors[*fit.first().ok_or("no successor: no other pod is available")?];
        let chosen = Variables::from([
            ("SUCCESSOR_NAME".into(), chosen.name().into()),
            ("SUCCESSOR_IP".into(), chosen.address().unwrap_or_default()),
        ]);
        self.variables.extend(chosen.clone());
        Ok(chosen)
    }

    /// Gives what it has captured.
    pub async fn check(&self, check: &Check, timeout: Duration) -> Result<Variables, String> {
        if let Some(query) = &check.prometheus {
            let verdict = tokio::time::timeout(timeout, prometheus::check(self.asker, query, &self.variables)).await;
            return verdict
                .unwrap_or_else(|_| Err(format!("Prometheus: no answer within {timeout:?}")))
                .map(|()| Variables::new());
        }
        let probe = Probe::of(&check.http, &check.exec).ok_or("the check has no action")?;
        let (subject, rollout_wide) = (self.stage.subject, !self.variables.contains_key("POD_NAME"));
        let pods = check.pods.unwrap_or(if rollout_wide { Pods::Any } else { Pods::Subject });
        let mut asked = match pods {
            Pods::Subject => vec![subject.ok_or("its pod's slot is gone")?],
            Pods::Others | Pods::All => self.indices(|_| true),
            Pods::Any => self.indices(|actor| actor.member.available),
        };
        asked.retain(|index| pods != Pods::Others || Some(*index) != subject);
        // The subject is about to go, or has just come back.
        asked.sort_by_key(|index| pods == Pods::Any && Some(*index) == subject);
        let asked = self.with_role(asked, check.role.as_ref(), pods == Pods::Any).await?;
        if pods != Pods::Any {
            // All are asked even if one fails, so that clean-up reaches those that it can.
            let verdicts: Vec<_> =
                stream::iter(asked).map(|index| self.ask(probe, index, timeout)).buffered(PODS_AT_ONCE).collect().await;
            return Ok(verdicts
                .into_iter()
                .collect::<Result<Vec<Variables>, Fault>>()
                .map_err(Fault::into_text)?
                .into_iter()
                .flatten()
                .collect());
        }
        let mut unreached = "no pod is available".to_owned();
        for index in asked {
            match self.ask(probe, index, timeout).await {
                Err(Fault::Unreached(error)) => unreached = error,
                verdict => return verdict.map_err(Fault::into_text),
            }
        }
        Err(unreached)
    }

    async fn ask(&self, probe: Probe<'_>, index: usize, timeout: Duration) -> Result<Variables, Fault> {
        let actor = &self.actors[index];
        let said = probe.ask(self.asker, actor, &self.variables, timeout).await;
        said.and_then(|said| Ok(said.judge(probe.reading(), &self.variables)?)).map_err(|fault| match fault {
            Fault::Unreached(error) => Fault::Unreached(format!("{}: {error}", actor.name())),
            Fault::Failed(error) => Fault::Failed(format!("{}: {error}", actor.name())),
        })
    }
}
