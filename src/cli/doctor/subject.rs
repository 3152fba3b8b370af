//! What `doctor` can be asked about: all that the other commands take, and the kinds that only reloads concern.

use std::str::FromStr;

use crate::cli::names::{Name, NameError};
use crate::cli::{Failure, Session};
use crate::reload::workload::{Workload, WorkloadId, WorkloadKind};

pub const HELP: &str =
    "A StatefulSet, as NAME or sts/NAME; or ds/NAME, deploy/NAME, rop/NAME, cronjob/NAME, job/NAME or rollout/NAME";

#[derive(Clone, Debug)]
pub enum Subject {
    Named(Name),
    Other(WorkloadKind, String),
    Job(String),
}

impl FromStr for Subject {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let error = match text.parse() {
            Ok(name) => return Ok(Self::Named(name)),
            Err(error) => error,
        };
        let (kind, name) = text.split_once('/').unwrap_or_default();
        match kind.to_lowercase().trim_end_matches(".batch").trim_end_matches(".argoproj.io") {
            _ if error != NameError::UnknownKind => Err(error),
            "cj" | "cronjob" | "cronjobs" => Ok(Self::Other(WorkloadKind::CronJob, name.into())),
            "ro" | "rollout" | "rollouts" => Ok(Self::Other(WorkloadKind::Rollout, name.into())),
            "job" | "jobs" => Ok(Self::Job(name.into())),
            _ => Err(error),
        }
    }
}

impl Subject {
    /// A Job is no workload of ours, so it has none.
    pub async fn workloads(&self, session: &mut Session) -> Result<Vec<(WorkloadId, Workload)>, Failure> {
        match self {
            Self::Named(name) => session.workloads(name).await,
            Self::Job(_) => Ok(Vec::new()),
            Self::Other(kind, name) => {
                let id = WorkloadId { namespace: session.namespace.clone(), kind: *kind, name: name.clone() };
                let missing = || Failure::Error(format!("{kind:?} {name} was not found in namespace {}", id.namespace));
                let workload: Workload = session.cluster.get(id.address()).await?.ok_or_else(missing)?;
                Ok(vec![(id, workload)])
            }
        }
    }
}
