//! Decodes the status of one container: whether it runs, and since when it has not.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::ContainerPort;
use crate::model::{Container, ContainerKind, ContainerState};

/// A run no longer than this did no work.
const A_MOMENT: SignedDuration = SignedDuration::from_secs(10);

/// From the pod's spec.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InitContainer {
    pub name: String,
    pub ports: Vec<ContainerPort>,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerStatus {
    pub name: String,
    ready: bool,
    restart_count: i64,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    running: Option<Detail>,
    waiting: Option<Detail>,
    terminated: Option<Detail>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Detail {
    reason: String,
    message: String,
    exit_code: i64,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
}

impl InitContainer {
    pub fn keeps_running(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl ContainerStatus {
    pub fn runs(&self) -> bool {
        self.state.running.is_some()
    }

    /// Tells its present run from any other. The count alone would not, since a reboot may reset it.
    pub fn run(&self) -> Option<String> {
        let started_at = self.state.running.as_ref()?.started_at.unwrap_or_default();
        Some(format!("{}@{}", self.restart_count, started_at.as_second()))
    }

    /// After its node's reboot, a container shows as ended for an unknown reason until it is created again.
    pub fn is_starting(&self) -> bool {
        let waits = |detail: &Detail| matches!(detail.reason.as_str(), "" | "ContainerCreating" | "PodInitializing");
        let is_lost = |detail: &Detail| matches!(detail.reason.as_str(), "Unknown" | "ContainerStatusUnknown");
        self.state.waiting.as_ref().is_some_and(waits) || self.state.terminated.as_ref().is_some_and(is_lost)
    }

    /// When its present run began, if the one before lasted only a moment.
    pub fn restarted_at(&self) -> Option<Timestamp> {
        self.last_state.terminated.as_ref().filter(|run| !has_lasted(run))?;
        self.state.running.as_ref()?.started_at
    }

    /// When its present or last run began. The kubelet gives the epoch for a run that never did.
    pub fn started_at(&self) -> Option<Timestamp> {
        let runs = [&self.state.running, &self.state.terminated, &self.last_state.terminated];
        runs.into_iter().flatten().find_map(|run| run.started_at.filter(|at| *at > Timestamp::UNIX_EPOCH))
    }

    pub fn completed_at(&self) -> Option<Timestamp> {
        self.state.terminated.as_ref().filter(|ended| ended.exit_code == 0)?.finished_at
    }

    /// In the cluster's own words.
    pub fn trouble(&self) -> Option<String> {
        let name = &self.name;
        if self.is_starting() {
            return None;
        }
        if let Some(waiting) = &self.state.waiting {
            let message = if waiting.message.is_empty() { String::new() } else { format!(" ({})", waiting.message) };
            return Some(format!("has container {name} in {}{message}", waiting.reason));
        }
        // A crash loop goes through this state between two back-offs.
        let terminated = self.state.terminated.as_ref()?;
        let crashed = terminated.exit_code != 0 && self.restart_count > 0;
        crashed.then(|| format!("has container {name} in {}", terminated.reason))
    }

    /// The kubelet can't have been trying to start it from before `tried_since`.
    pub fn view(&self, kind: ContainerKind, tried_since: Timestamp) -> Container {
        let last_run = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref());
        let ended_at = last_run.and_then(|run| run.finished_at);
        let state = match (&self.state.waiting, &self.state.terminated) {
            _ if self.runs() => ContainerState::Running,
            _ if self.is_starting() => ContainerState::Starting,
            (Some(waiting), _) if waiting.reason != "CrashLoopBackOff" => {
                ContainerState::CantStart { since: tried_since.max(ended_at.unwrap_or_default()) }
            }
            (None, Some(ended)) if kind == ContainerKind::Init && ended.exit_code == 0 => ContainerState::Completed,
            (None, None) => ContainerState::Starting,
            _ => ContainerState::Exited {
                // One that was ready until a moment ago has not been down for longer, whatever its last exit says.
                at: ended_at.map(|at| at.max(tried_since)),
                loops: self.restart_count > 0 && !last_run.is_some_and(has_lasted),
            },
        };
        Container { name: self.name.clone(), kind, ready: self.ready, state }
    }
}

fn has_lasted(run: &Detail) -> bool {
    run.started_at.zip(run.finished_at).is_some_and(|(started, ended)| ended.duration_since(started) > A_MOMENT)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(minute: i64) -> Timestamp {
        Timestamp::from_second(minute * 60).unwrap()
    }

    fn state_of(status: Value) -> ContainerState {
        ContainerStatus::deserialize(status).unwrap().view(ContainerKind::Regular, at(1)).state
    }

    #[test]
    fn one_exit_after_a_long_run_dates_from_that_exit() {
        let run = json!({"terminated": {"exitCode": 137, "startedAt": at(0), "finishedAt": at(60)}});
        let expected = ContainerState::Exited { at: Some(at(60)), loops: false };
        assert_eq!(state_of(json!({"restartCount": 7, "state": run})), expected);
        let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        assert_eq!(state_of(json!({"restartCount": 7, "state": backing_off, "lastState": run})), expected);
    }

    #[test]
    fn only_a_restart_after_a_short_run_is_kept() {
        for (started, expected) in [(at(60), Some(at(61))), (at(0), None)] {
            let last = json!({"terminated": {"exitCode": 1, "startedAt": started, "finishedAt": at(60)}});
            let status = json!({"state": {"running": {"startedAt": at(61)}}, "lastState": last});
            assert_eq!(ContainerStatus::deserialize(status).unwrap().restarted_at(), expected);
        }
    }

    #[test]
    fn a_container_that_was_lost_in_a_reboot_has_not_crashed() {
        let lost = json!({"terminated": {"exitCode": 255, "reason": "Unknown", "finishedAt": at(2)}});
        assert_eq!(state_of(json!({"restartCount": 3, "state": lost})), ContainerState::Starting);
    }

    #[test]
    fn an_image_that_cannot_be_pulled_dates_from_the_first_try() {
        let waiting = json!({"waiting": {"reason": "ImagePullBackOff"}});
        assert_eq!(state_of(json!({"state": waiting})), ContainerState::CantStart { since: at(1) });
    }
}
