//! What a change means for a CronJob: it starts one Job. Pure.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::decide::Situation;
use super::record::{Entry, Record};
use super::usage::items;
use super::workload::Workload;
use crate::cluster::resource::{CRON_JOBS, JOBS};

/// With a dash and the 52 characters that a CronJob's name may have, this fills the 63 of a Job's.
const SUFFIX_LENGTH: usize = 10;

/// The templates of our own hooks are suspended CronJobs, so such a one is never started.
pub fn is_suspended(cron_job: &Workload) -> bool {
    cron_job.spec["suspend"] == true
}

/// Whether a scheduled Job runs that no other may overlap.
pub fn is_busy(cron_job: &Workload) -> bool {
    let runs_alone = matches!(cron_job.spec["concurrencyPolicy"].as_str(), Some("Forbid" | "Replace"));
    runs_alone && items(&cron_job.status, "active").next().is_some()
}

/// The Job for the change from `record` to `fresh`. Each try gives it the same name, so only one try can create it.
pub fn job(situation: &Situation, record: &Record, fresh: &BTreeMap<String, Entry>) -> Value {
    let Situation { id, workload, key, .. } = situation;
    let change = json!([workload.metadata.uid, record.restarted_at, fresh]).to_string();
    let suffix = &key.digest([change.as_str()])[..SUFFIX_LENGTH];
    let template = &workload.spec["jobTemplate"];
    let mut annotations = template["metadata"]["annotations"].clone();
    annotations["cronjob.kubernetes.io/instantiate"] = json!("manual");
    let owner = json!({
        "apiVersion": CRON_JOBS.api_version(),
        "kind": CRON_JOBS.kind,
        "name": id.name,
        "uid": workload.metadata.uid,
        "controller": true,
    });
    json!({
        "apiVersion": JOBS.api_version(),
        "kind": JOBS.kind,
        "metadata": {
            "name": format!("{}-{suffix}", id.name),
            "labels": template["metadata"]["labels"],
            "annotations": annotations,
            "ownerReferences": [owner],
        },
        "spec": template["spec"],
    })
}
