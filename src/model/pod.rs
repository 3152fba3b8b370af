//! A pod, and what its owner has asked for it by annotation.

use jiff::Timestamp;

use super::containers::MainContainer;
use super::{Container, ContainerState, Containers, Images, Runs, SetView, Starts};
use crate::text::excerpt;

/// The trouble of a pod that has not started any container. Every new pod has it for a moment.
pub const NOT_STARTED: &str = "has not started a container (ContainerCreating)";

/// The label that holds a pod's revision.
pub const REVISION_LABEL: &str = "controller-revision-hash";

/// An annotation may be 256 KiB long. This much of an unknown value is kept, to quote it.
const LONGEST_QUOTE: usize = 40;

/// The ordinal in the name of a StatefulSet's pod.
pub fn ordinal_in(name: &str) -> Option<&str> {
    name.rsplit_once('-').map(|(_set, ordinal)| ordinal)
}

/// A pod that a StatefulSet or DaemonSet controls, or has left behind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodView {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// The UID of its controller. An orphan has none.
    pub owner: String,
    /// Its `controller-revision-hash` label.
    pub revision: String,
    /// The node that it is on, or that its DaemonSet has meant it for.
    pub node: String,
    pub created: Timestamp,
    pub started: Option<Timestamp>,
    pub ready: bool,
    /// When `ready` last changed, or else when the pod was created.
    pub ready_changed: Timestamp,
    /// Its init containers are through.
    pub launched: bool,
    /// It can't be scheduled, or a container can't start or crash-loops; in the cluster's own words.
    pub trouble: Option<Box<str>>,
    /// While it is Ready: when a container last started again after a run of only a moment.
    pub restarted_at: Option<Timestamp>,
    pub terminating: bool,
    /// Kept only while it terminates.
    pub finalizers: Box<[String]>,
    /// Kept only while the pod is unready, once its kubelet has reported on any.
    pub containers: Option<Box<Containers>>,
    pub runs: Runs,
    pub starts: Starts,
    pub images: Images,
    /// Its annotation `ondelete.dev/restart`.
    pub restart: Option<Restart>,
    /// Its annotation `ondelete.dev/hold`.
    pub hold: Option<Hold>,
}

impl PodView {
    /// Whether it runs another revision than its set's template: `[work-from-pods]`.
    pub fn is_outdated(&self, set: &SetView) -> bool {
        self.revision != set.update_revision
    }

    /// Whether someone has asked for its restart.
    ///
    /// None counts while its set's template has one, since each new pod would have that too: `[restart-once]`.
    pub fn asks_restart(&self, set: &SetView) -> bool {
        matches!(self.restart, Some(Restart::WholeTurn | Restart::SkipGates)) && !set.template_asks_restart
    }

    /// Its containers, as far as they are kept.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().flat_map(|containers| &containers.all)
    }

    /// `in_spec` is the policy's `container`. `None` if no container is kept.
    pub fn main_container(&self, set: &SetView, in_spec: Option<&str>) -> Option<MainContainer<'_>> {
        self.containers.as_ref()?.main(set, in_spec)
    }

    /// Whether the container that does the pod's work is ready, whatever its sidecars do.
    pub fn main_container_ready(&self, set: &SetView, in_spec: Option<&str>) -> bool {
        self.ready || self.main_container(set, in_spec).is_some_and(|main| main.container.ready)
    }

    /// Changes whenever the main container starts. `None` while it does not run.
    pub fn main_container_run(&self, set: &SetView, in_spec: Option<&str>) -> Option<&str> {
        self.runs.of_main(self.main_container(set, in_spec), set, in_spec)
    }

    /// Whether the main container has yet to be created.
    pub fn main_container_starts(&self, set: &SetView, in_spec: Option<&str>) -> bool {
        let main = self.main_container(set, in_spec);
        self.is_being_created() || main.is_some_and(|main| main.container.state == ContainerState::Starting)
    }

    /// Whether any container runs that is not an injected or native sidecar.
    pub fn own_container_runs(&self, set: &SetView, in_spec: Option<&str>) -> bool {
        self.ready || self.containers.as_ref().is_some_and(|containers| containers.own_container_runs(set, in_spec))
    }

    pub fn is_being_created(&self) -> bool {
        self.trouble.as_deref() == Some(NOT_STARTED)
    }

    /// That is the only trouble that a pod can have without containers.
    pub fn is_unschedulable(&self) -> bool {
        self.trouble.is_some() && self.containers.is_none() && !self.is_being_created()
    }
}

/// A request to restart one pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Restart {
    WholeTurn,
    SkipGates,
    /// It asks for nothing.
    Unknown(Box<str>),
}

impl Restart {
    pub const WHOLE_TURN: &str = "true";
    pub const SKIP_GATES: &str = "skip-gates";

    /// `false` is the same as no annotation.
    pub fn parse(value: &str) -> Option<Self> {
        match value {
            Self::WHOLE_TURN => Some(Self::WholeTurn),
            Self::SKIP_GATES => Some(Self::SkipGates),
            "false" => None,
            unknown => Some(Self::Unknown(quote(unknown))),
        }
    }
}

/// A request to leave one pod alone.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Asked,
    /// It holds the pod too, since that is the safe guess.
    Unknown(Box<str>),
}

impl Hold {
    /// `false` is the same as no annotation.
    pub fn parse(value: &str) -> Option<Self> {
        match value {
            "true" => Some(Self::Asked),
            "false" => None,
            unknown => Some(Self::Unknown(quote(unknown))),
        }
    }
}

/// Quotes before it trims, so that a stray space or line break can be seen.
fn quote(value: &str) -> Box<str> {
    let start = &value[..value.floor_char_boundary(LONGEST_QUOTE)];
    excerpt(&format!("{start:?}"), LONGEST_QUOTE).into()
}
