//! One policy's reconcile, as a pure protocol: it returns requests, and takes their responses.
//!
//! A *reconcile* goes through four stages, and each has a file:
//!
//! 1. `read` plans on the cache. If that plan would act or remember, it reads live and plans again.
//! 2. `store` writes the status. To save requests, a write may be `put_off`, or be joined with its `follow_up`.
//! 3. `confirm` waits for that write to come back through the watch, which proves that no rival was overlooked.
//! 4. `act` takes the plan's actions, and notes what came of each. A `last_look` at the cache may stop a removal.
//!
//! A [`Reconciler`] holds the stage, and the `memory` that outlasts one reconcile. A *driver* calls
//! [`Reconciler::next`], does what that says, and passes each response to [`Reconciler::receive`]. There are two
//! drivers: the operator, and the simulation. So a fault in these rules fails a simulated history.
//!
//! Beside the reconcilers, one `keeper` gives the places of the limits.

mod act;
mod config;
mod confirm;
mod follow_up;
pub mod keeper;
mod last_look;
mod memory;
mod protocol;
mod put_off;
mod read;
mod steps;
mod store;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::backoff::after;
use crate::model::Snapshot;
use crate::plan::{Plan, StepRequest, StepResult};
use crate::policy::Capabilities;
use memory::Memory;
pub use protocol::{Cache, Echo, Live, News, Next, Notice, Now, Pause, Reply, Request, RequestError, Response};

/// An API server that is starting refuses everyone for a moment. Only a refusal that is repeated this often is RBAC's.
pub const LASTING_REFUSAL: u32 = 3;
/// How long a write may take to come back through a watch before that watch is doubted.
const ECHO: SignedDuration = SignedDuration::from_secs(1);

/// Reconciles one policy, again and again.
pub struct Reconciler {
    memory: Memory,
    state: State,
}

enum State {
    Idle,
    Busy(Box<Run>),
    /// Only its notices are left to give.
    Over(Pause),
}

/// One reconcile under way.
struct Run {
    stage: Stage,
    /// What `plan` rests on.
    snapshot: Snapshot,
    plan: Arc<Plan>,
    /// The snapshot from the cache, once a live one has taken its place.
    cached: Option<Snapshot>,
    /// When the live read was sent, if there was one.
    read_at: Option<Now>,
    /// The live read is to bring the limits too.
    reads_limits: bool,
    /// The policies of the namespace have been read live, or a write has proved the cache right about them.
    policies_proven: bool,
    /// The plan's status need not be stored yet.
    puts_off_the_write: bool,
    /// When to look whether the pod watch has shown a removal, to read the configuration, or to store the status.
    recheck_at: Option<Timestamp>,
    /// What came of its actions. It is told at the end, so that no Event delays a removal.
    news: Vec<News>,
}

#[derive(Clone, Copy)]
enum Stage {
    Read,
    Store,
    /// The status was stored at this moment.
    Confirm(Now),
    /// The index of the next action.
    Act(usize),
}

/// What a stage has decided.
enum Flow {
    Send(Request),
    Go(Stage),
    End(Pause),
}

impl Reconciler {
    pub fn new(capabilities: Capabilities) -> Self {
        Self { memory: Memory::new(capabilities), state: State::Idle }
    }

    /// What the driver must do now. After a [`Next::Pause`], the next call begins another reconcile.
    pub fn next(&mut self, cache: &impl Cache, now: Now) -> Next {
        loop {
            if let Some(notice) = self.memory.notices.pop_front() {
                return Next::Notice(notice);
            }
            let memory = &mut self.memory;
            let flow = match &mut self.state {
                State::Idle => {
                    self.state = read::begin(memory, cache, now);
                    continue;
                }
                State::Busy(run) => match run.stage {
                    Stage::Read => read::request(run, now),
                    Stage::Store => store::request(memory, run),
                    Stage::Confirm(stored_at) => confirm::request(memory, run, cache, stored_at, now),
                    Stage::Act(index) => act::request(memory, run, cache, index, now),
                },
                State::Over(pause) => {
                    let pause = match (memory.throttled_until.take(), *pause) {
                        (Some(until), Pause::AfterFailure(own)) => Pause::AfterFailure(own.max(until)),
                        (Some(until), _) => Pause::AfterFailure(until),
                        (None, pause) => pause,
                    };
                    if pause == Pause::UntilChanged {
                        memory.settle();
                    }
                    self.state = State::Idle;
                    return Next::Pause(pause);
                }
            };
            if let Some(request) = self.follow(flow) {
                return Next::Request(request);
            }
        }
    }

    /// Takes the response to the request that [`Self::next`] has just given.
    pub fn receive(&mut self, response: Response, now: Now) {
        let memory = &mut self.memory;
        let State::Busy(run) = &mut self.state else { return };
        if let Err(RequestError::Throttled { wait, .. }) = &response {
            memory.throttled_until = Some(after(now.wall, *wait));
        }
        let flow = match run.stage {
            Stage::Read => read::receive(memory, run, response, now),
            Stage::Store => store::receive(memory, run, response, now),
            Stage::Confirm(_) => confirm::receive(run, &response),
            Stage::Act(index) => act::receive(memory, run, index, response, now),
        };
        self.follow(flow);
    }

    fn follow(&mut self, flow: Flow) -> Option<Request> {
        let State::Busy(run) = &mut self.state else { return None };
        match flow {
            Flow::Send(request) => return Some(request),
            Flow::Go(stage) => run.stage = stage,
            Flow::End(pause) => {
                self.memory.tell(&run.snapshot.policy, std::mem::take(&mut run.news));
                self.state = State::Over(pause);
            }
        }
        None
    }

    /// Stands in for a reconcile while this process may not write.
    pub fn stand_by(&mut self, now: Now) -> Pause {
        self.memory.fail(&RequestError::NotSent, now)
    }

    /// Takes the result of a step that it has started. It counts from the next reconcile on.
    pub fn step_ended(&mut self, request: Arc<StepRequest>, result: StepResult, at: Timestamp) {
        self.memory.steps.ended(request, result, at);
    }

    /// Takes word that a notification needs no further try. Call it only between two reconciles.
    pub fn delivered(&mut self, id: String) {
        self.memory.observations.delivered.push(id);
    }

    /// A disruption budget has changed, so a refused eviction is worth another try.
    pub fn budget_changed(&mut self) {
        self.memory.observations.budget_changed();
    }

    /// A ConfigMap or Secret of its sets may have changed.
    pub fn config_changed(&mut self) {
        self.memory.config.tell();
    }

    /// Whether a new reconciler would do just as well, so that this one can be dropped until something changes.
    pub fn is_idle(&self) -> bool {
        self.memory.is_empty()
    }
}
