//! The questions in flight. It follows `operator::inquiries`; a crash loses all of it.

use jiff::{SignedDuration, Timestamp};

use super::server::Server;
use super::{Verdict, require};
use crate::plan::{Observations, StepRequest, StepResult, Task};

#[derive(Default)]
pub struct RunningSteps {
    open: Vec<(StepRequest, Timestamp)>,
    unheard: Vec<(StepRequest, StepResult, Timestamp)>,
    /// For the oracle alone: the attempts at hooks that have passed in this process.
    passed: Vec<String>,
}

impl RunningSteps {
    pub fn start(&mut self, question: &StepRequest, answers: &mut Observations, server: &mut Server) -> Verdict {
        require(answers.asking.insert(question.key.clone()), "steps, rule 4: asked what is being asked already")?;
        require(!self.passed.contains(&question.key), "steps, rule 4: a hook that had passed ran again")?;
        self.open.push((question.clone(), server.ask(question)?));
        // Two runs of one hook are told apart by when they began, which on a real clock always differs.
        if question.task.changes_something() {
            server.advance_to(server.cluster.now + SignedDuration::from_micros(1));
        }
        Ok(())
    }

    pub fn keep_only(&mut self, wanted: &[String], answers: &mut Observations) {
        answers.keep_only(wanted);
        let mut keep = |question: &StepRequest| {
            let kept = question.task.changes_something() || wanted.contains(&question.key);
            if !kept {
                answers.asking.remove(&question.key);
            }
            kept
        };
        self.open.retain(|(question, _)| keep(question));
        self.unheard.retain(|(question, ..)| keep(question));
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.open.iter().map(|(_, due)| *due).min()
    }

    /// Returns whether a reply waits to be heard.
    pub fn collect(&mut self, server: &mut Server) -> bool {
        let now = server.cluster.now;
        for (question, _) in self.open.extract_if(.., |(_, due)| *due <= now) {
            let reply = server.answer(&question);
            self.unheard.push((question, reply, now));
        }
        !self.unheard.is_empty()
    }

    pub fn hear_all(&mut self, answers: &mut Observations) {
        for (question, reply, at) in self.unheard.drain(..) {
            if matches!(question.task, Task::Hook { .. }) && reply.failure.is_none() {
                self.passed.push(question.key.clone());
            }
            answers.hear(&question, reply, at);
        }
    }

    pub fn holds_a_hook(&self) -> bool {
        let questions = self.open.iter().map(|open| &open.0).chain(self.unheard.iter().map(|unheard| &unheard.0));
        questions.into_iter().any(|question| matches!(question.task, Task::Hook { .. }))
    }
}
