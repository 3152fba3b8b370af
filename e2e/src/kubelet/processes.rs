//! The containers of one pod that are real processes.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::watch;

use super::container::{Container, Started};
use super::fate::{Fate, State};
use crate::watch::Task;

/// Containers go by their names.
#[derive(Default)]
pub(super) struct Processes {
    supervisors: HashMap<String, Task>,
    states: watch::Sender<HashMap<String, State>>,
    /// The grace period, once they are to stop.
    stop: watch::Sender<Option<Duration>>,
}

impl Processes {
    /// Wakes when a process changes its state.
    pub fn changes(&self) -> watch::Receiver<HashMap<String, State>> {
        self.states.subscribe()
    }

    /// None if the container has no process.
    pub fn state(&self, name: &str) -> Option<State> {
        self.states.borrow().get(name).copied()
    }

    pub fn start(&mut self, name: &str, container: Container, all: Started) {
        let states = self.states.clone();
        let key = name.to_owned();
        let report = move |state: State| {
            states.send_modify(|states| {
                states.insert(key.clone(), state);
            });
        };
        report(Fate::Unready.into());
        let supervisor = container.supervise(report, self.stop.subscribe(), all);
        self.supervisors.insert(name.into(), Task::spawn(supervisor));
    }

    /// Kills the container's process, if it has one, and forgets it.
    pub async fn kill(&mut self, name: &str) {
        if let Some(supervisor) = self.supervisors.remove(name) {
            supervisor.end().await;
            self.states.send_modify(|states| {
                states.remove(name);
            });
        }
    }

    /// Tells all to stop, and is true once all have ended.
    pub fn stop(&self, grace: Duration) -> bool {
        self.stop.send_replace(Some(grace));
        self.states.borrow().values().all(|state| matches!(state.fate, Fate::Exited(_)))
    }
}
