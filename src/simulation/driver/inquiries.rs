//! The questions in flight. It follows `operator::inquiries`; a crash loses all of it.

use jiff::{SignedDuration, Timestamp};

use crate::plan::{Observations, StepRequest, StepResult, Task};
use crate::simulation::world::server::Server;
use crate::simulation::{Verdict, require};

#[derive(Default)]
pub struct RunningSteps {
    open: Vec<(StepRequest, Timestamp)>,
    unheard: Vec<(StepRequest, StepResult, Timestamp)>,
    /// For the oracle alone: the attempts at hooks that have passed in this process.
    passed: Vec<String>,
}

impl RunningSteps {
    pub fn start(&mut self, request: &StepRequest, answers: &mut Observations, server: &mut Server) -> Verdict {
        require(
            answers.asking.insert(request.key.clone()),
            "[hook-runs-at-least-once] asked what is being asked already",
        )?;
        require(!self.passed.contains(&request.key), "[hook-runs-at-least-once] a hook that had passed ran again")?;
        self.open.push((request.clone(), server.ask(request)?));
        // Two runs of one hook are told apart by when they began, which on a real clock always differs.
        if request.task.changes_something() {
            server.advance_to(server.cluster.now + SignedDuration::from_micros(1));
        }
        Ok(())
    }

    pub fn keep_only(&mut self, wanted: &[String], answers: &mut Observations) {
        answers.keep_only(wanted);
        let mut keep = |request: &StepRequest| {
            let kept = request.task.changes_something() || wanted.contains(&request.key);
            if !kept {
                answers.asking.remove(&request.key);
            }
            kept
        };
        self.open.retain(|(request, _)| keep(request));
        self.unheard.retain(|(request, ..)| keep(request));
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.open.iter().map(|(_, due)| *due).min()
    }

    /// Returns whether a reply waits to be heard.
    pub fn collect(&mut self, server: &mut Server) -> bool {
        let now = server.cluster.now;
        for (request, _) in self.open.extract_if(.., |(_, due)| *due <= now) {
            let reply = server.answer(&request);
            self.unheard.push((request, reply, now));
        }
        !self.unheard.is_empty()
    }

    pub fn hear_all(&mut self, answers: &mut Observations) {
        for (request, reply, at) in self.unheard.drain(..) {
            if matches!(request.task, Task::Hook { .. }) && reply.failure.is_none() {
                self.passed.push(request.key.clone());
            }
            answers.hear(&request, reply, at);
        }
    }

    pub fn holds_a_hook(&self) -> bool {
        let requests = self.open.iter().map(|open| &open.0).chain(self.unheard.iter().map(|unheard| &unheard.0));
        requests.into_iter().any(|request| matches!(request.task, Task::Hook { .. }))
    }
}
