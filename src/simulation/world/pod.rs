//! A pod, as its kubelet reports it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::nodes;
use crate::api::Time;
use crate::model::{NOT_STARTED, PodView};
use crate::simulation::history::Health;

#[derive(Clone)]
pub struct Pod {
    pub view: Arc<PodView>,
    /// In a DaemonSet, the number of its node.
    pub ordinal: usize,
    /// The node that it runs on, or will once it is scheduled.
    pub node: usize,
    /// Counts up over the pods of a set.
    pub serial: usize,
    pub health: Health,
    /// What its template makes of it.
    pub fate: Health,
    /// When it last turned Ready or unready. The view has this cut to seconds.
    pub since: Timestamp,
    /// How long it was Ready the last time.
    pub last_ready_for: SignedDuration,
}

impl Pod {
    pub fn turn(&mut self, health: Health, now: Timestamp) {
        let (view, ready) = (Arc::make_mut(&mut self.view), health == Health::Ready);
        if view.ready != ready {
            if view.ready {
                self.last_ready_for = now.duration_since(self.since);
            }
            (view.ready, view.ready_changed, self.since) = (ready, Time::rounded(now).0, now);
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

    pub fn terminate(&mut self) {
        Arc::make_mut(&mut self.view).terminating = true;
    }
}
