//! A pod. Its view is what the API server shows the operator; the other fields are known only to the simulation.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::nodes;
use crate::api::Time;
use crate::model::{NOT_STARTED, PodView};
use crate::simulation::history::Health;

#[derive(Clone)]
pub struct Pod {
    pub view: Arc<PodView>,
    /// In a DaemonSet, this is the number of the pod's node.
    pub ordinal: usize,
    /// The node that it runs on, or will once it is scheduled.
    pub node: usize,
    /// Counts up over the pods of a set, so a later pod has a higher serial.
    pub serial: usize,
    pub health: Health,
    /// The health that its template gives it once it starts.
    pub template_health: Health,
    /// When it last turned Ready or unready. The view has this time cut to seconds.
    pub ready_changed: Timestamp,
    /// How long it was Ready the last time.
    pub last_ready_for: SignedDuration,
}

impl Pod {
    /// Changes the pod's health, and updates its view as the kubelet would.
    pub fn set_health(&mut self, health: Health, now: Timestamp) {
        let view = Arc::make_mut(&mut self.view);
        let ready = health == Health::Ready;
        if view.ready != ready {
            if view.ready {
                self.last_ready_for = now.duration_since(self.ready_changed);
            }
            view.ready = ready;
            view.ready_changed = Time::rounded(now).0;
            self.ready_changed = now;
        }
        if health != Health::Unschedulable {
            view.started.get_or_insert(Time::rounded(now).0);
            view.node = nodes::name(self.node);
        }
        view.running = matches!(health, Health::Ready | Health::Unready | Health::HalfCrashing);
        view.launched = view.running || health == Health::Crashing;
        view.trouble = match health {
            Health::Ready | Health::Unready => None,
            Health::Crashing | Health::HalfCrashing => Some("has a container in CrashLoopBackOff".into()),
            Health::Unschedulable => Some("can't be scheduled".into()),
            Health::Creating => Some(NOT_STARTED.into()),
        };
        self.health = health;
    }

    /// Marks the pod as deleted. It stays until its kubelet ends it.
    pub fn terminate(&mut self) {
        Arc::make_mut(&mut self.view).terminating = true;
    }
}
