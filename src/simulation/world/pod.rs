//! A pod. Its view is what the API server shows the operator; the other fields are known only to the simulation.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::nodes;
use crate::api::Time;
use crate::model::{Container, ContainerState, Containers, Hold, NOT_STARTED, PodView, Restart, Runs, Starts};
use crate::simulation::history::{Health, HoldValue, RestartValue};

/// The first container of every template.
pub const MAIN_CONTAINER: &str = "db";
pub const SIDECAR: &str = "exporter";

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
    /// The health that its template and its Secret give it once it starts.
    pub template_health: Health,
    /// When it last turned Ready or unready. The view has this time cut to seconds.
    pub ready_changed: Timestamp,
    /// How long it was Ready the last time.
    pub last_ready_for: SignedDuration,
    /// When any of its containers first crashed.
    pub first_crashed: Option<Timestamp>,
    pub health_changed: Timestamp,
    /// Its sidecar has been in a crash loop.
    pub sidecar_has_crashed: bool,
    /// A turn has begun its before-hooks on it.
    pub was_prepared: bool,
    pub restart: Option<RestartValue>,
    pub hold: Option<HoldValue>,
    pub never_catches_up: bool,
    /// How often its main container has started.
    pub starts: usize,
    pub created: Timestamp,
    /// When its main container last started, even if only to crash.
    pub last_started: Option<Timestamp>,
}

impl Pod {
    /// Changes the pod's health, and updates its view as the kubelet would.
    pub fn set_health(&mut self, health: Health, now: Timestamp) {
        let ran_before = self.main_container_runs();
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
        view.launched = !matches!(health, Health::Unschedulable | Health::Creating | Health::Rebooting);
        view.trouble = match health {
            Health::Ready | Health::Unready => None,
            Health::Crashing | Health::HalfCrashing | Health::SidecarCrashing => {
                Some("has a container in CrashLoopBackOff".into())
            }
            Health::Unschedulable => Some("can't be scheduled".into()),
            Health::Creating | Health::Rebooting => Some(NOT_STARTED.into()),
        };
        if health != self.health {
            view.containers = containers(health, Time::rounded(now).0);
            self.health_changed = now;
        }
        self.sidecar_has_crashed |= matches!(health, Health::Crashing | Health::SidecarCrashing);
        let starts_to_crash = matches!(health, Health::Crashing | Health::HalfCrashing) && self.last_started.is_none();
        self.health = health;
        if starts_to_crash {
            self.note_start(now);
        }
        if self.crashes() {
            self.first_crashed.get_or_insert(now);
        }
        if self.main_container_runs() != ran_before {
            self.note_run(now);
        }
    }

    /// Its main container, if that runs, exits and is back before any probe has noticed.
    pub fn restart_main_container(&mut self, now: Timestamp) {
        self.note_run(now);
    }

    fn note_start(&mut self, now: Timestamp) {
        self.last_started = Some(now);
        let view = Arc::make_mut(&mut self.view);
        view.starts = Starts::of(view.created, [(MAIN_CONTAINER, Time::rounded(now).0)].into_iter());
    }

    fn note_run(&mut self, now: Timestamp) {
        let runs = self.main_container_runs();
        if runs {
            self.note_start(now);
        }
        self.starts += usize::from(runs);
        let run = runs.then(|| (MAIN_CONTAINER, self.starts.to_string()));
        Arc::make_mut(&mut self.view).runs = Runs::of(run.into_iter(), None);
    }

    pub fn crashes(&self) -> bool {
        matches!(self.health, Health::Crashing | Health::HalfCrashing | Health::SidecarCrashing)
    }

    /// Whether any container runs.
    pub fn runs(&self) -> bool {
        self.main_container_runs() || self.health == Health::HalfCrashing
    }

    /// Whether its main container is ready, whatever its sidecar does.
    pub fn serves(&self) -> bool {
        matches!(self.health, Health::Ready | Health::SidecarCrashing)
    }

    /// Whether it serves beside a crash loop. A loop runs for moments, so nobody can tell at once that one has ended.
    pub fn may_be_impaired(&self) -> bool {
        self.serves() && self.sidecar_has_crashed
    }

    /// Whether hooks may be why it is not Ready: `[drained-pods-stay-ours]`.
    pub fn may_be_left_unready(&self) -> bool {
        self.was_prepared && self.health != Health::Ready && self.runs()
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

fn containers(health: Health, since: Timestamp) -> Option<Box<Containers>> {
    let exited = Some(ContainerState::Exited { at: Some(since), loops: true });
    let starting = Some(ContainerState::Starting);
    let (main, sidecar) = match health {
        Health::Ready | Health::Unschedulable | Health::Creating => return None,
        Health::Unready => (Some(ContainerState::Running), None),
        Health::Crashing => (exited, exited),
        Health::HalfCrashing => (exited, None),
        Health::SidecarCrashing => (None, exited),
        Health::Rebooting => (starting, starting),
    };
    let all = vec![Container::regular(MAIN_CONTAINER, main), Container::regular(SIDECAR, sidecar)];
    Some(Box::new(Containers { all, default: None }))
}
