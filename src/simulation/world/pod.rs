//! A pod. Its view is what the API server shows the operator; the other fields are known only to the simulation.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::nodes;
use crate::api::Time;
use crate::model::{Containers, Hold, NOT_STARTED, PodView, Restart};
use crate::simulation::history::{Health, HoldValue, RestartValue};

/// The first container of every template.
pub const MAIN_CONTAINER: &str = "db";
const SIDECAR: &str = "exporter";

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
    pub restart: Option<RestartValue>,
    pub hold: Option<HoldValue>,
    pub never_catches_up: bool,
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
        view.running =
            matches!(health, Health::Ready | Health::Unready | Health::HalfCrashing | Health::SidecarCrashing);
        view.launched = view.running || health == Health::Crashing;
        view.trouble = match health {
            Health::Ready | Health::Unready => None,
            Health::Crashing | Health::HalfCrashing | Health::SidecarCrashing => {
                Some("has a container in CrashLoopBackOff".into())
            }
            Health::Unschedulable => Some("can't be scheduled".into()),
            Health::Creating | Health::Rebooting => Some(NOT_STARTED.into()),
        };
        view.containers = match health {
            Health::HalfCrashing => Some(one_ready_container(SIDECAR, MAIN_CONTAINER)),
            Health::SidecarCrashing => Some(one_ready_container(MAIN_CONTAINER, SIDECAR)),
            _ => None,
        };
        self.health = health;
    }

    /// Whether its main container is ready, whatever its sidecar does.
    pub fn serves(&self) -> bool {
        matches!(self.health, Health::Ready | Health::SidecarCrashing)
    }

    pub fn main_container_runs(&self) -> bool {
        self.serves() || self.health == Health::Unready
    }

    pub fn set_restart(&mut self, value: Option<RestartValue>) {
        self.restart = value;
        Arc::make_mut(&mut self.view).restart = value.map(|value| match value {
            RestartValue::WholeTurn => Restart::WholeTurn,
            RestartValue::SkipGates => Restart::SkipGates,
            RestartValue::Unknown => Restart::Unknown("yes".into()),
        });
    }

    pub fn set_hold(&mut self, value: Option<HoldValue>) {
        self.hold = value;
        Arc::make_mut(&mut self.view).hold = value.map(|value| match value {
            HoldValue::Asked => Hold::Asked,
            HoldValue::Unknown => Hold::Unknown("yes".into()),
        });
    }

    /// Marks the pod as deleted. It stays until its kubelet ends it.
    pub fn terminate(&mut self) {
        Arc::make_mut(&mut self.view).terminating = true;
    }
}

fn one_ready_container(ready: &str, unready: &str) -> Box<Containers> {
    Box::new(Containers { ready: vec![ready.into()], unready: vec![unready.into()], default: None })
}
