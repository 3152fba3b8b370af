//! Drives the real reconciler of one policy, one request at a time, so that anything can happen in between.
//!
//! It decides nothing, and refuses nothing. Whatever the reconciler asks for goes to the server and its oracle.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::steps::StepsInFlight;
use super::watches::{Cache, CacheOf};
use crate::model::{PodView, Policy, Workload};
use crate::plan::{Action, Plan};
use crate::policy::{Capabilities, Lookup};
use crate::reconcile::{Live, News, Next, Notice, Now, Pause, Reconciler, Reply, Request, RequestError, Response};
use crate::simulation::history;
use crate::simulation::oracle::Truth;
use crate::simulation::world::server::{self, Server};
use crate::simulation::{Verdict, require};

/// The oracle's own figure for how old a live read may be.
const OLDEST_LIVE_READ: SignedDuration = SignedDuration::from_secs(5);

pub struct Worker {
    name: &'static str,
    pub reconciler: Reconciler,
    pub steps: StepsInFlight,
    /// A watch or a step has brought something since the last reconcile began.
    pub woken: bool,
    /// `None` in mid-reconcile.
    pause: Option<Pause>,
    /// That of the present reconcile. It is for the oracle alone.
    live_read: Option<LiveRead>,
    /// The UIDs of the pods whose removal the present reconcile has stored, and has yet to send.
    unsent_removals: Vec<String>,
}

struct LiveRead {
    policy: Arc<Policy>,
    truth: Truth,
    at: Timestamp,
}

impl Worker {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            reconciler: Reconciler::new(Capabilities::ALL),
            steps: StepsInFlight::default(),
            woken: true,
            pause: Some(Pause::UntilChanged),
            live_read: None,
            unsent_removals: Vec::new(),
        }
    }

    pub fn has_work(&self, now: Timestamp) -> bool {
        match self.pause {
            None => true,
            Some(Pause::UntilChanged) => self.woken,
            Some(Pause::Until(moment)) => self.woken || moment <= now,
            Some(Pause::AfterFailure(moment)) => moment <= now,
        }
    }

    /// When it reconciles again if nothing changes.
    pub fn timer(&self) -> Option<Timestamp> {
        match self.pause? {
            Pause::UntilChanged => None,
            Pause::Until(moment) | Pause::AfterFailure(moment) => Some(moment),
        }
    }

    pub fn truth(&mut self) -> Option<&mut Truth> {
        self.live_read.as_mut().map(|read| &mut read.truth)
    }

    /// Goes on until it has made one request, or its reconcile is over.
    pub fn step(&mut self, cache: &Cache, server: &mut Server) -> Verdict {
        if self.pause.take().is_some() {
            self.woken = false;
        }
        loop {
            match self.reconciler.next(&CacheOf { cache, name: self.name }, now(server)) {
                Next::Request(request) => {
                    let response = self.send(request, server)?;
                    self.reconciler.receive(response, now(server));
                    return Ok(());
                }
                Next::Notice(Notice::CancelStep(request)) => self.steps.cancel(&request),
                Next::Notice(Notice::Tell { news: News::LiveReadExpired(_), .. }) => {
                    server.reach("a live read grew too old to act on")
                }
                Next::Notice(_) => {}
                Next::Pause(pause) => {
                    self.pause = Some(pause);
                    self.live_read = None;
                    if !std::mem::take(&mut self.unsent_removals).is_empty() {
                        server.reach("withdrew a removal");
                    }
                    // As the operator's queue does.
                    if pause == Pause::UntilChanged && self.reconciler.is_idle() {
                        self.reconciler = Reconciler::new(Capabilities::ALL);
                    }
                    return Ok(());
                }
            }
        }
    }

    /// The error names the rule that the request has broken.
    fn send(&mut self, request: Request, server: &mut Server) -> Result<Response, String> {
        let done = |()| Reply::Done;
        let response = match request {
            Request::ReadLive { policy, known, with_policies, .. } => {
                self.read_live(&policy, &known, with_policies, server)
            }
            Request::StoreStatus { policy, plan, .. } => {
                let truth = self.live_read.as_ref().map(|read| &read.truth);
                let response = response_to(server.store_status(&policy, &plan, truth)?, Reply::Stored);
                if response.is_ok() {
                    self.unsent_removals = pods_to_remove(&plan);
                }
                response
            }
            Request::DryRunStatus { .. } => return Err("the world has no old CRD".into()),
            Request::SetSkips { policy, skips } => response_to(server.set_skips(&policy, skips), Reply::Stored),
            Request::ForgetDrains { policy, drains } => {
                response_to(server.forget_drains(&policy, &drains)?, Reply::Stored)
            }
            // A watch that is not frozen has delivered already.
            Request::AwaitPolicies(_) => Ok(Reply::TimedOut),
            Request::Remove { policy, removal } => {
                self.unsent_removals.retain(|uid| *uid != removal.pod.uid);
                let read = self.grounds(server)?;
                response_to(server.remove(&policy, &removal, &mut read.truth)?, done)
            }
            Request::DryRunRemoval { removal, .. } => response_to(server.try_removal(&removal), done),
            Request::Correct(set) => {
                let read = self.grounds(server)?;
                response_to(server.correct(&read.policy, &set, &read.truth)?, done)
            }
            Request::SetFinalizer { policy, held } => response_to(server.set_finalizer(&policy, held)?, Reply::Stored),
            Request::StartStep(request) => {
                if request.task.changes_something() {
                    let read = self.grounds(server)?;
                    server.check_hook(&request, &read.truth)?;
                }
                self.steps.start(request, server)?;
                Ok(Reply::Done)
            }
            Request::ReadCreateFailure(_) => Ok(Reply::CreateFailure(None)),
        };
        Ok(response)
    }

    fn read_live(
        &mut self,
        policy: &Arc<Policy>,
        known: &[Workload],
        with_policies: bool,
        server: &mut Server,
    ) -> Response {
        if server.take_fault(history::Request::Read).is_some() {
            return Err(RequestError::Uncertain("an error".into()));
        }
        self.live_read =
            Some(LiveRead { policy: policy.clone(), truth: server.truth_for(policy), at: server.cluster.now });
        let live = Cache::of(&server.cluster);
        let workloads = live.workloads_of(policy);
        if known.iter().any(|known| is_contradicted(known, &workloads)) {
            server.reach("a live read contradicted the cache");
        }
        Ok(Reply::Live(Live {
            config: policy.follows_config().then(|| Arc::new(server.cluster.read_config())),
            workloads,
            policies: with_policies.then_some(live.policies),
            procedure: Lookup::Unread,
            limits: None,
        }))
    }

    /// The read that a change to the cluster is judged by.
    fn grounds(&mut self, server: &Server) -> Result<&mut LiveRead, String> {
        let read = self.live_read.as_mut().ok_or("[act-on-a-live-read] acted with no live read")?;
        let age = server.cluster.now.duration_since(read.at);
        require(age <= OLDEST_LIVE_READ, "[act-on-a-live-read] acted on an old read")?;
        Ok(read)
    }
}

fn pods_to_remove(plan: &Plan) -> Vec<String> {
    let pod_uid = |action: &Action| match action {
        Action::Remove(removal) => Some(removal.pod.uid.clone()),
        _ => None,
    };
    plan.actions.iter().filter_map(pod_uid).collect()
}

/// Whether the cache has told the reconciler something that a removal rests on, and that is no longer true. A cache
/// that only lacks news, such as a pod that has turned Ready, is behind but not contradicted.
fn is_contradicted(known: &Workload, live: &[Workload]) -> bool {
    let Some(live) = live.iter().find(|live| live.set.uid == known.set.uid) else {
        return true;
    };
    let serves = |pod: &PodView| pod.ready && !pod.terminating;
    let still_serves = |pod: &PodView| live.pods.iter().any(|live| live.uid == pod.uid && serves(live));
    let has_lost_a_pod = known.pods.iter().any(|pod| serves(pod) && !still_serves(pod));
    has_lost_a_pod || live.set.generation != known.set.generation
}

/// The model has one clock.
fn now(server: &Server) -> Now {
    Now { wall: server.cluster.now, steady: server.cluster.now.as_duration() }
}

fn response_to<T>(reply: server::Reply<T>, wrap: impl FnOnce(T) -> Reply) -> Response {
    match reply {
        server::Reply::Done(value) => Ok(wrap(value)),
        server::Reply::Conflict => Err(RequestError::Conflict("it has changed".into())),
        server::Reply::Refused => Err(RequestError::Refused("by a budget".into())),
        server::Reply::Failed => Err(RequestError::Uncertain("an error".into())),
    }
}
