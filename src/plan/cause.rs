//! Why a pod must go, and how the turns of each cause differ.
//!
//! The rules that all turns share do not ask which cause a pod has. They ask the questions that are answered here.

use crate::api::{Cause, Mode};
use crate::model::{PodView, Restart, SetView};
use crate::policy::CompiledPolicy;

/// The causes that a pod shows by itself. One that has several goes for the first.
///
/// The survey finds the others. `Drain` comes before these, `Config` after them, `ScaleDown` takes their place, and
/// `LeftUnready` counts only when there is no other.
const BY_PRIORITY: [Cause; 2] = [Cause::Requested, Cause::Outdated];

/// How the turns of one cause go.
pub struct CauseAnswers {
    /// The operator sends the removal. If not, it is only put on record, for someone else to send before it lapses.
    pub operator_removes: bool,
    /// A new pod will take the slot, and gets the after-hooks. If not, only the clean-up runs.
    pub expects_replacement: bool,
    /// The turn keeps to the rollout's schedule: its checkpoints and windows, its order of sets and zones, and its
    /// skips. If not, it goes ahead of those that do, is asked every gate, and has skips of its own.
    pub scheduled: bool,
    /// The pod may go while it is unready and not broken.
    pub takes_unready_pods: bool,
    /// A pause, a hold and a failing revision keep the pod. They can't keep one whose node is about to go.
    pub can_be_held: bool,
    /// For messages, as in "the restart of db-1".
    pub noun: &'static str,
    /// For Events, as in "Evicted outdated pod db-1".
    pub adjective: &'static str,
}

impl Cause {
    /// The causes that hold for a pod, by priority: `[removal-needs-a-cause]`.
    pub fn all_for(pod: &PodView, set: &SetView, spec: &CompiledPolicy) -> Vec<Self> {
        BY_PRIORITY.into_iter().filter(|cause| cause.holds(pod, set, spec)).collect()
    }

    /// Whether the pod must still go for this cause. A turn whose cause has ceased to hold is given up.
    fn holds(self, pod: &PodView, set: &SetView, spec: &CompiledPolicy) -> bool {
        match self {
            Self::Outdated => pod.is_outdated(set),
            // The request is on the pod, so it ends with that pod: `[restart-once]`.
            Self::Requested => spec.mode == Mode::Manage && pod.asks_restart(set),
            Self::LeftUnready | Self::Drain | Self::ScaleDown | Self::NewPod | Self::Config => false,
        }
    }

    /// How its turns go.
    pub fn answers(self) -> CauseAnswers {
        match self {
            Self::Outdated => CauseAnswers {
                operator_removes: true,
                expects_replacement: true,
                scheduled: true,
                takes_unready_pods: false,
                can_be_held: true,
                noun: "update",
                adjective: "outdated",
            },
            Self::Config => CauseAnswers { adjective: "stale", ..Self::Outdated.answers() },
            Self::Requested => CauseAnswers {
                operator_removes: true,
                expects_replacement: true,
                scheduled: false,
                takes_unready_pods: true,
                can_be_held: true,
                noun: "restart",
                adjective: "requested",
            },
            Self::LeftUnready => CauseAnswers {
                operator_removes: true,
                expects_replacement: true,
                scheduled: false,
                takes_unready_pods: false,
                can_be_held: true,
                noun: "replacement",
                adjective: "unready",
            },
            Self::Drain => CauseAnswers {
                operator_removes: false,
                expects_replacement: true,
                scheduled: false,
                takes_unready_pods: true,
                can_be_held: false,
                noun: "drain",
                adjective: "requested",
            },
            Self::ScaleDown => CauseAnswers {
                operator_removes: true,
                expects_replacement: false,
                scheduled: false,
                takes_unready_pods: true,
                can_be_held: true,
                noun: "scale-down",
                adjective: "departing",
            },
            Self::NewPod => CauseAnswers {
                operator_removes: false,
                expects_replacement: false,
                scheduled: false,
                takes_unready_pods: true,
                can_be_held: false,
                noun: "start",
                adjective: "new",
            },
        }
    }

    /// Whether the pod's owner has waived the gates. If the pod is not serving, that waives the budget too.
    pub fn skips_gates(self, pod: &PodView) -> bool {
        match self {
            Self::Outdated | Self::Config | Self::LeftUnready | Self::ScaleDown | Self::NewPod => false,
            Self::Requested | Self::Drain => pod.restart == Some(Restart::SkipGates),
        }
    }
}
