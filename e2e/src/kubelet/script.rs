//! What a test asks one container to go through.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::objects::Object;

/// A pod's annotation of this prefix and a container's name holds that container's script.
const ANNOTATION: &str = "kubelet.e2e.invalid/";

/// How long each passing stage of a ready-made script lasts.
const MOMENT: Duration = Duration::from_millis(500);

/// Why a container ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    /// `Error`, or `Completed` for 0.
    Code(i32),
    /// `OOMKilled`, with the code 137.
    OomKilled,
    /// `Unknown`, with the code 255, as after a reboot of the node.
    Unknown,
}

/// One state of a container. A real process is killed for a stage that does not run, and started anew after it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// As without a script: its fate or its real process decides.
    Normal,
    /// Runs, and has not passed a readiness probe yet. So it is ready only if it has none.
    Started,
    /// Runs, and is not ready.
    Unready,
    /// Has ended, and will be restarted.
    Terminated(Exit),
    /// Waits in `CrashLoopBackOff`.
    BackOff,
    /// Waits in `ContainerCreating`, which reads `PodInitializing` in a pod with init containers. A container
    /// that ran before has lost its node to a reboot. One that never ran waits for its volume.
    Creating,
}

impl Stage {
    pub(super) fn runs(self) -> bool {
        matches!(self, Self::Normal | Self::Started | Self::Unready)
    }
}

/// The stages of one container. The API server sees every one, and a stage's time counts from then.
/// `restartCount`, `lastState` and their times follow from the stages, also from one script to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    timed: Vec<(Stage, Duration)>,
    /// None starts over.
    last: Option<Stage>,
    pub(super) old_restarts: u32,
}

impl Script {
    /// Goes through `stages`, and then stays in `last`.
    pub fn through(stages: &[(Stage, Duration)], last: Stage) -> Self {
        Self { timed: stages.to_vec(), last: Some(last), old_restarts: 0 }
    }

    /// Goes through `stages` over and over.
    pub fn repeat(stages: &[(Stage, Duration)]) -> Self {
        assert!(!stages.is_empty(), "a script needs a stage");
        Self { timed: stages.to_vec(), last: None, old_restarts: 0 }
    }

    /// Alternates between running, terminated and waiting. It is ready while it runs only if it has no probe.
    pub fn crash_loop() -> Self {
        Self::crash_loop_after(MOMENT)
    }

    /// The same, and it runs for `uptime` before each crash.
    pub fn crash_loop_after(uptime: Duration) -> Self {
        Self::repeat(&[(Stage::Started, uptime), (Stage::Terminated(Exit::Code(1)), MOMENT), (Stage::BackOff, MOMENT)])
    }

    /// Ends once, and is restarted with no back-off.
    pub fn exit_once(exit: Exit) -> Self {
        Self::through(&[(Stage::Terminated(exit), MOMENT)], Stage::Normal)
    }

    /// Adds restarts of a month ago to its count.
    pub fn restarted_long_ago(mut self, restarts: u32) -> Self {
        self.old_restarts = restarts;
        self
    }

    /// The part of a pod template that has each new pod's `container` follow this script from its birth.
    pub fn in_template(&self, container: &str) -> Value {
        let script = serde_json::to_string(self).expect("a script is JSON");
        json!({"metadata": {"annotations": {format!("{ANNOTATION}{container}"): script}}})
    }

    /// The script that a pod has from its template.
    pub(super) fn of_template(pod: &Value, container: &str) -> Option<Self> {
        let text = pod["metadata"]["annotations"][format!("{ANNOTATION}{container}")].as_str()?;
        Some(serde_json::from_str(text).unwrap_or_else(|error| panic!("{} has a bad script: {error}", pod.name())))
    }

    /// The stage after `passed` others, and its time unless it lasts.
    pub(super) fn stage(&self, passed: usize) -> (Stage, Option<Duration>) {
        match self.last {
            Some(last) if passed >= self.timed.len() => (last, None),
            _ => {
                let (stage, time) = self.timed[passed % self.timed.len()];
                (stage, Some(time))
            }
        }
    }
}

/// A stage alone lasts until the test gives another script.
impl From<Stage> for Script {
    fn from(stage: Stage) -> Self {
        Self::through(&[], stage)
    }
}
