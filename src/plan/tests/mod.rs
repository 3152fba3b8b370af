//! Tests of `plan()`, in a [`World`] that carries each plan out.

mod application;
mod broken;
mod budget;
mod captures;
mod checkpoints;
mod checks;
mod clean_up;
mod config;
mod correction;
mod daemon_sets;
mod debts;
mod digest;
mod drained;
mod drains;
mod evidence;
mod fleet;
mod gates;
mod hand_overs;
mod history;
mod hold;
mod hooks;
mod impaired;
mod limits;
mod memory;
mod new_pods;
mod notifications;
mod overlap;
mod preflight;
mod previews;
mod procedures;
mod progress;
mod reasons;
mod remedies;
mod removal;
mod restart;
mod restart_unready;
mod revisions;
mod roles;
mod scale_downs;
mod sets;
mod store;
mod timers;
mod webhook;
mod windows;
mod words;
mod world;
mod zones;

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::json;

use super::*;
use crate::api::{Mode, PolicyStatus, READY, RECONCILING, Removal, STALLED, Time};
use crate::model::*;
use crate::policy::Capabilities;
use admission::{Attempt, Verdict};
use application::*;
use store::*;
use world::Content::{Empty, New, Old};
use world::State::*;
use world::*;

/// No ordinals, with the type that `assert_eq!` needs.
const NONE: [usize; 0] = [];
const STALL: &str = "ProgressDeadlineExceeded";

fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

fn ordinal(pod: &PodView) -> usize {
    pod.name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok()).expect("a pod's name ends in its ordinal")
}

impl Plan {
    fn removals(&self) -> impl Iterator<Item = &PodRemoval> {
        self.actions.iter().filter_map(|action| match action {
            Action::Remove(removal) => Some(removal),
            _ => None,
        })
    }

    /// The ordinals of the pods that go, in order.
    fn removes(&self) -> Vec<usize> {
        self.removals().map(|removal| ordinal(&removal.pod)).collect()
    }

    fn corrects(&self) -> bool {
        self.actions.iter().any(|action| matches!(action, Action::Correct(_)))
    }

    /// Checks the reason and the message of the Ready condition.
    #[track_caller]
    fn says(&self, reason: &str, phrases: &[&str]) {
        let ready = self.status.condition(READY).expect("a Ready condition");
        assert_eq!(ready.reason, reason, "{}", ready.message);
        for phrase in phrases {
            assert!(ready.message.contains(phrase), "{phrase:?} is not in {:?}", ready.message);
        }
    }
}
