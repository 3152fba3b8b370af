//! What becomes of a container by itself, when no script says otherwise.

use serde_json::Value;

use super::spec::Role;
use crate::objects::Object;

/// Unless a test says otherwise, a container's fate follows from the tag of its image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Ready,
    /// Runs, but fails its probe: a tag that begins with `unready`.
    Unready,
    /// A tag that begins with `crash`.
    CrashLoop,
    /// A tag that begins with `missing`.
    MissingImage,
    /// The whole pod finds no node: a nodeSelector with the value `nowhere`.
    Unschedulable,
    /// Has ended for good, with this code. A Job's container does so at once: with 1 for `crash`, or else with 0,
    /// unless it is `unready`.
    Exited(i32),
}

/// A fate, and the restarts that led to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct State {
    pub fate: Fate,
    pub restarts: u32,
}

impl From<Fate> for State {
    fn from(fate: Fate) -> Self {
        Self { fate, restarts: if fate == Fate::CrashLoop { 3 } else { 0 } }
    }
}

impl Fate {
    /// The fate that all containers of a pod share, if they do.
    pub(super) fn of_pod(pod: &Value, given: Option<Self>) -> Option<Self> {
        let selector = pod["spec"]["nodeSelector"].as_object();
        let nowhere = selector.is_some_and(|labels| labels.values().any(|value| value == "nowhere"));
        given.or(nowhere.then_some(Self::Unschedulable))
    }

    pub(super) fn of_image(pod: &Value, container: &Value, role: Role) -> Self {
        let tag = container.text("/image").rsplit(':').next().unwrap_or_default();
        let words = [("unready", Self::Unready), ("crash", Self::CrashLoop), ("missing", Self::MissingImage)];
        let fate = words.into_iter().find(|(word, _)| tag.starts_with(word)).map_or(Self::Ready, |(_, fate)| fate);
        let of_a_job = pod.items("/metadata/ownerReferences").iter().any(|owner| owner["kind"] == "Job");
        match fate {
            _ if role == Role::NativeSidecar => fate,
            Self::Ready if of_a_job => Self::Exited(0),
            Self::CrashLoop if pod["spec"]["restartPolicy"] == "Never" => Self::Exited(1),
            _ => fate,
        }
    }
}
