//! A pod, and what its owner has asked for it by annotation.

use jiff::Timestamp;

use super::SetView;
use crate::text::excerpt;

/// The trouble of a pod that has not started any container. Every new pod has it for a moment.
pub const NOT_STARTED: &str = "has not started a container (ContainerCreating)";

/// An annotation may be 256 KiB long. This much of an unknown value is kept, to quote it.
const LONGEST_QUOTE: usize = 40;

/// A pod that a StatefulSet or DaemonSet controls.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodView {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// The UID of its controller.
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
    /// Some container runs, init containers included.
    pub running: bool,
    /// Its init containers are through.
    pub launched: bool,
    /// It can't be scheduled, or a container can't start or crash-loops; in the cluster's own words.
    pub trouble: Option<Box<str>>,
    pub terminating: bool,
    /// Kept only while it terminates.
    pub finalizers: Box<[String]>,
    /// Kept only while the pod is unready and some container of `containerStatuses` is ready.
    pub containers: Option<Box<Containers>>,
    /// Its annotation `ondelete.dev/restart`.
    pub restart: Option<Restart>,
    /// Its annotation `ondelete.dev/hold`.
    pub hold: Option<Hold>,
}

/// The names of a pod's containers, by their own readiness.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Containers {
    pub ready: Vec<String>,
    pub unready: Vec<String>,
    /// The one that `kubectl.kubernetes.io/default-container` names.
    pub default: Option<String>,
}

impl Containers {
    /// The name of the main one. The pod's own first may be an injected one, so the set's template says which is first.
    pub fn main<'a>(&'a self, set: &'a SetView) -> &'a String {
        let exists = |name: &&String| self.ready.contains(name) || self.unready.contains(name);
        self.default.as_ref().filter(exists).unwrap_or(&set.first_container)
    }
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

    /// Whether the container that does the pod's work is ready, whatever its sidecars do.
    pub fn main_container_ready(&self, set: &SetView) -> bool {
        let Some(containers) = &self.containers else { return self.ready };
        // An old pod may lack the template's first container. The one that is ready may then be the database.
        !containers.unready.contains(containers.main(set))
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
