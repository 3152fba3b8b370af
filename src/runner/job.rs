//! The `job` action. The Job's name is in the status before it exists, so that it is started only once.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::StepRunner;
use crate::api::Variables;
use crate::cluster::resource::{CRON_JOBS, JOBS};

/// A finished Job stays at least this long, so that a process that comes later still finds it.
const SHORTEST_STAY: u64 = 3600;
const DEFAULT_STAY: u64 = 86_400;

pub struct Attempt<'a> {
    pub asker: &'a StepRunner,
    pub namespace: &'a str,
    pub name: &'a str,
    pub timeout: Duration,
}

/// An error leaves open what becomes of the Job; the next attempt then finds the same one.
pub enum Outcome {
    Complete,
    Failed(String),
}

impl Attempt<'_> {
    pub async fn run(&self, cron_job: &str, variables: &Variables) -> Result<Outcome, String> {
        if self.asker.lacking.jobs {
            return Err("job needs the operator to run with --allow-jobs".into());
        }
        let deadline = Instant::now() + self.timeout;
        if self.read().await?.is_none() {
            self.create(cron_job, variables).await?;
        }
        let mut pause = Duration::from_millis(100);
        loop {
            let Some(job) = self.read().await? else {
                return Ok(Outcome::Failed(format!("Job {} was deleted", self.name)));
            };
            let conditions = job["status"]["conditions"].as_array().into_iter().flatten();
            for condition in conditions.filter(|condition| condition["status"] == "True") {
                match condition["type"].as_str() {
                    Some("Complete") => return Ok(Outcome::Complete),
                    Some("Failed") => {
                        return Ok(Outcome::Failed(format!(
                            "Job {} failed: {}",
                            self.name,
                            condition["reason"].as_str().unwrap_or_default()
                        )));
                    }
                    _ => {}
                }
            }
            if Instant::now() >= deadline {
                stop(self.asker, self.namespace, self.name).await?;
                return Ok(Outcome::Failed(format!("Job {} did not finish within {:?}", self.name, self.timeout)));
            }
            tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
            pause = (pause * 3 / 2).min(Duration::from_secs(5));
        }
    }

    pub async fn read(&self) -> Result<Option<Value>, String> {
        self.asker.cluster.get(JOBS.named(self.namespace, self.name)).await.map_err(|error| error.to_string())
    }

    async fn create(&self, cron_job: &str, variables: &Variables) -> Result<(), String> {
        let template: Option<Value> = self
            .asker
            .cluster
            .get(CRON_JOBS.named(self.namespace, cron_job))
            .await
            .map_err(|error| error.to_string())?;
        let mut template = template.ok_or_else(|| format!("there is no CronJob {cron_job}"))?;
        if template["spec"]["suspend"] != true {
            return Err(format!(
                "CronJob {cron_job} is not suspended, so it would also run by itself; set suspend: true"
            ));
        }
        let job = from_template(template["spec"]["jobTemplate"].take(), self.name, variables, self.timeout);
        match self.asker.writer.create(JOBS.within(Some(self.namespace)), &job).await {
            Err(error) if !error.is_conflict() => Err(format!("Job {} can't be created: {error}", self.name)),
            _ => Ok(()),
        }
    }
}

pub async fn stop(asker: &StepRunner, namespace: &str, name: &str) -> Result<(), String> {
    match asker.writer.delete(JOBS.named(namespace, name)).await {
        Err(error) if !error.is_not_found() => Err(format!("Job {name} can't be stopped: {error}")),
        _ => Ok(()),
    }
}

/// It has no owner: clean-up must outlive the policy's deletion.
fn from_template(mut template: Value, name: &str, variables: &Variables, timeout: Duration) -> Value {
    let mut spec = template["spec"].take();
    let seconds = timeout.as_secs().max(1);
    spec["activeDeadlineSeconds"] =
        json!(spec["activeDeadlineSeconds"].as_u64().map_or(seconds, |own| own.min(seconds)));
    spec["ttlSecondsAfterFinished"] =
        json!(spec["ttlSecondsAfterFinished"].as_u64().map_or(DEFAULT_STAY, |own| own.max(SHORTEST_STAY)));
    for list in ["/template/spec/initContainers", "/template/spec/containers"] {
        for container in spec.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            // Ours come first, so that the container's own can refer to them. `$$` keeps a value from being expanded again.
            let ours = variables.iter().map(|(name, value)| json!({"name": name, "value": value.replace('$', "$$")}));
            let own = container["env"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|entry| !variables.contains_key(entry["name"].as_str().unwrap_or_default()));
            container["env"] = ours.chain(own.cloned()).collect();
        }
    }
    let mut metadata = json!({"name": name, "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]});
    metadata["labels"]["app.kubernetes.io/managed-by"] = json!("ondelete");
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
}
