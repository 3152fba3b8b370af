//! The steps that one worker has in flight. A crash loses them, but not what they have begun in the world.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::plan::{StepRequest, Task};
use crate::reconcile::Reconciler;
use crate::simulation::world::server::Server;
use crate::simulation::{Verdict, require};

#[derive(Default)]
pub struct StepsInFlight {
    /// Each with the time at which it ends.
    running: Vec<(Arc<StepRequest>, Timestamp)>,
    /// The keys of the attempts at hooks that have passed in this process.
    passed: Vec<String>,
}

impl StepsInFlight {
    pub fn start(&mut self, request: Arc<StepRequest>, server: &mut Server) -> Verdict {
        let is_new = self.running.iter().all(|(running, _)| running.key != request.key);
        require(is_new, "[hook-runs-at-least-once] started a step that is running already")?;
        require(!self.passed.contains(&request.key), "[hook-runs-at-least-once] a hook that had passed ran again")?;
        let ends_at = server.ask(&request)?;
        // Two runs of one hook are told apart by when they began, which on a real clock always differs.
        if request.task.changes_something() {
            server.advance_to(server.cluster.now + SignedDuration::from_micros(1));
        }
        self.running.push((request, ends_at));
        Ok(())
    }

    pub fn cancel(&mut self, request: &Arc<StepRequest>) {
        self.running.retain(|(running, _)| !Arc::ptr_eq(running, request));
    }

    pub fn next_end(&self) -> Option<Timestamp> {
        self.running.iter().map(|(_, ends_at)| *ends_at).min()
    }

    /// Gives the reconciler the results that are due. Returns whether there were any.
    pub fn pass_on_results(&mut self, reconciler: &mut Reconciler, server: &mut Server) -> bool {
        let now = server.cluster.now;
        let mut any = false;
        for (request, _) in self.running.extract_if(.., |(_, ends_at)| *ends_at <= now) {
            let result = server.answer(&request);
            if is_a_hook(&request) && result.failure.is_none() {
                self.passed.push(request.key.clone());
            }
            reconciler.step_ended(request, result, now);
            any = true;
        }
        any
    }

    pub fn holds_a_hook(&self) -> bool {
        self.running.iter().any(|(request, _)| is_a_hook(request))
    }
}

fn is_a_hook(request: &StepRequest) -> bool {
    matches!(request.task, Task::Hook { .. })
}
