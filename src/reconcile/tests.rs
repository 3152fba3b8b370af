//! The corners of the protocol that the simulation's world does not have: two clocks, RBAC, and an old CRD.

use super::*;
use crate::api::{Mode, READY};
use crate::model::{Compiled, Hold, PodView, Policy, Restart, SetView, Workload};
use crate::policy::Lookup;

/// A cache that is never behind, over one set.
struct Cluster {
    policy: Arc<Policy>,
    set: SetView,
    pod: PodView,
    peer: Option<PodView>,
    now: Now,
}

impl Cache for Cluster {
    fn procedure(&self, _: &str) -> Option<Lookup> {
        Some(Lookup::Absent)
    }

    fn policy(&self) -> Option<Arc<Policy>> {
        Some(self.policy.clone())
    }

    fn snapshot(&self, policy: Arc<Policy>, compiled: Compiled) -> Option<Snapshot> {
        Some(Snapshot::new(policy, compiled, self.workloads(), [].into_iter()))
    }

    fn echo(&self, _: &[Workload]) -> Option<Echo> {
        Some(Echo { policy: self.policy.clone(), rivals: Vec::new() })
    }
}

impl Cluster {
    /// The set is at revision `b`.
    fn with_a_pod_of(revision: &str) -> Self {
        let set = SetView {
            name: "db".into(),
            uid: "set".into(),
            strategy: "OnDelete".into(),
            replicas: 1,
            current_revision: revision.into(),
            update_revision: "b".into(),
            ..SetView::default()
        };
        let pod = PodView {
            name: "db-0".into(),
            uid: "pod".into(),
            owner: "set".into(),
            revision: revision.into(),
            ready: true,
            ..PodView::default()
        };
        let policy =
            Policy { uid: "policy".into(), resource_version: "1".into(), ..Policy::implied(&set, Mode::Manage) };
        let now = Now { wall: "2030-01-01T00:00:00Z".parse().unwrap(), steady: SignedDuration::ZERO };
        Self { policy: Arc::new(policy), set, pod, peer: None, now }
    }

    fn workloads(&self) -> Vec<Workload> {
        let pods = [&self.pod].into_iter().chain(&self.peer).cloned().map(Arc::new).collect();
        vec![Workload { set: Arc::new(self.set.clone()), pods }]
    }

    fn pass(&mut self, seconds: i64) {
        self.now.wall += SignedDuration::from_secs(seconds);
        self.now.steady += SignedDuration::from_secs(seconds);
    }

    fn serve(&mut self, request: &Request) -> Reply {
        match request {
            Request::ReadLive { with_policies, .. } => {
                let policies = with_policies.then(|| vec![self.policy.clone()]);
                Reply::Live(Live {
                    workloads: self.workloads(),
                    policies,
                    procedure: Lookup::Unread,
                    limits: None,
                    config: None,
                })
            }
            Request::StoreStatus { plan, .. } => {
                let policy = Arc::make_mut(&mut self.policy);
                policy.status = plan.status.clone();
                policy.resource_version.push('0');
                Reply::Stored(self.policy.clone())
            }
            _ => Reply::Done,
        }
    }

    /// Gives the name of each request and piece of news. `meddle` may fail a request, or change the cluster.
    fn reconcile_with(
        &mut self,
        reconciler: &mut Reconciler,
        meddle: impl Fn(&mut Self, &Request) -> Result<(), RequestError>,
    ) -> Vec<String> {
        let name = |debug: String| debug.split([' ', '(']).next().unwrap().to_owned();
        let mut names = Vec::new();
        loop {
            match reconciler.next(self, self.now) {
                Next::Request(request) => {
                    names.push(name(format!("{request:?}")));
                    let response = meddle(self, &request).map(|()| self.serve(&request));
                    reconciler.receive(response, self.now);
                }
                Next::Notice(Notice::Tell { news: News::Progress(_), .. }) => {}
                Next::Notice(Notice::Tell { news, .. }) => names.push(name(format!("{news:?}"))),
                Next::Notice(notice) => names.push(name(format!("{notice:?}"))),
                Next::Pause(_) => return names,
            }
        }
    }

    fn reconcile(&mut self, reconciler: &mut Reconciler) -> Vec<String> {
        self.reconcile_with(reconciler, |_, _| Ok(()))
    }

    fn reason(&self) -> &str {
        self.policy.status.condition(READY).map_or("", |ready| &ready.reason)
    }
}

fn reconciler() -> Reconciler {
    Reconciler::new(Capabilities::ALL)
}

#[test]
fn a_removal_is_read_for_then_stored_then_sent_and_only_then_told_of() {
    let requests = Cluster::with_a_pod_of("a").reconcile(&mut reconciler());
    assert_eq!(requests, ["ReadLive", "StoreStatus", "Remove", "TurnBegan", "Removal"]);
}

#[test]
fn a_settled_policy_makes_no_request_and_needs_no_reconciler() {
    let mut cluster = Cluster::with_a_pod_of("b");
    let mut reconciler = reconciler();
    cluster.reconcile(&mut reconciler);
    assert_eq!(cluster.reconcile(&mut reconciler), [""; 0]);
    assert!(reconciler.is_idle());
}

#[test]
fn a_live_read_expires_on_either_clock() {
    let sleeps: fn(&mut Now) = |now| now.wall += SignedDuration::from_secs(6);
    let is_set_back: fn(&mut Now) = |now| now.steady += SignedDuration::from_secs(6);
    for clock in [sleeps, is_set_back] {
        let requests = Cluster::with_a_pod_of("a").reconcile_with(&mut reconciler(), |cluster, request| {
            if matches!(request, Request::ReadLive { .. }) {
                clock(&mut cluster.now);
            }
            Ok(())
        });
        assert_eq!(requests, ["ReadLive", "StoreStatus", "TurnBegan", "LiveReadExpired"]);
    }
}

#[test]
fn a_resume_is_not_paired_with_a_set_that_was_read_before_it() {
    for is_reverted in [true, false] {
        let mut cluster = Cluster::with_a_pod_of("a");
        let mut reconciler = reconciler();
        Arc::make_mut(&mut cluster.policy).spec.paused = true;
        cluster.reconcile(&mut reconciler);
        assert_eq!(cluster.reason(), "Paused");

        // After a cache that was behind, the policy is read beside its set. Its answer is the later one.
        reconciler.memory.stale_reads = 1;
        let Next::Request(read) = reconciler.next(&cluster, cluster.now) else { panic!("no live read") };
        let policy = Arc::make_mut(&mut cluster.policy);
        policy.spec.paused = false;
        policy.generation += 1;
        policy.resource_version.push('0');
        reconciler.receive(Ok(cluster.serve(&read)), cluster.now);
        if is_reverted {
            cluster.set.update_revision = "a".into();
        }

        let requests = [cluster.reconcile(&mut reconciler), cluster.reconcile(&mut reconciler)].concat();
        assert_eq!(requests.contains(&"Remove".to_owned()), !is_reverted, "{requests:?}");
    }
}

#[test]
fn only_a_refusal_that_lasts_is_reported() {
    let mut cluster = Cluster::with_a_pod_of("a");
    let mut reconciler = reconciler();
    let refuse_reads = |_: &mut Cluster, request: &Request| match request {
        Request::ReadLive { .. } => Err(RequestError::Forbidden("list pods".into())),
        _ => Ok(()),
    };
    assert_eq!(cluster.reconcile_with(&mut reconciler, refuse_reads), ["ReadLive", "Failed"]);
    for _ in 1..LASTING_REFUSAL {
        assert_eq!(cluster.reconcile_with(&mut reconciler, refuse_reads), ["ReadLive"]);
    }
    cluster.reconcile_with(&mut reconciler, refuse_reads);
    assert_eq!(cluster.reason(), "Forbidden");
    assert!(cluster.reconcile(&mut reconciler).contains(&"Remove".to_owned()));
}

#[test]
fn a_correction_gives_the_controller_a_second_to_count_the_last_pod() {
    let mut cluster = Cluster::with_a_pod_of("b");
    cluster.set.current_revision = "a".into();
    cluster.set.counts_short = true;
    let mut reconciler = reconciler();
    assert_eq!(cluster.reconcile(&mut reconciler), [""; 0]);
    cluster.pass(1);
    assert!(cluster.reconcile(&mut reconciler).contains(&"Correct".to_owned()));
}

#[test]
fn a_restart_waits_for_a_crd_that_can_record_it() {
    let mut cluster = Cluster::with_a_pod_of("b");
    cluster.pod.restart = Some(Restart::WholeTurn);
    let mut reconciler = reconciler();
    let old_crd = |_: &mut Cluster, request: &Request| match request {
        Request::StoreStatus { strict: true, .. } | Request::DryRunStatus { .. } => {
            Err(RequestError::UnknownField("status.turns[0].cause".into()))
        }
        _ => Ok(()),
    };
    assert_eq!(cluster.reconcile_with(&mut reconciler, old_crd), ["ReadLive", "StoreStatus"]);
    cluster.reconcile_with(&mut reconciler, old_crd);
    assert_eq!(cluster.reason(), "CrdOutdated");
    cluster.pass(10);
    assert_eq!(cluster.reconcile_with(&mut reconciler, old_crd), ["DryRunStatus"]);
    cluster.pass(10);
    assert_eq!(cluster.reconcile(&mut reconciler), ["DryRunStatus"]);
    assert_eq!(cluster.reconcile(&mut reconciler), ["ReadLive", "StoreStatus", "Remove", "TurnBegan", "Removal"]);
}

#[test]
fn a_bad_annotation_gets_one_warning() {
    let mut cluster = Cluster::with_a_pod_of("b");
    let mut reconciler = reconciler();
    let mut warnings = |value: &str| {
        cluster.pod.restart = Restart::parse(value);
        let names = [cluster.reconcile(&mut reconciler), cluster.reconcile(&mut reconciler)].concat();
        names.iter().filter(|name| *name == "BadAnnotation").count()
    };
    assert_eq!(["yes", "yes", "now", "false", "now"].map(&mut warnings), [1, 0, 1, 0, 1]);
}

#[test]
fn a_spec_is_compiled_once_however_its_status_changes() {
    let cluster = Cluster::with_a_pod_of("a");
    let mut memory = Memory::new(Capabilities::ALL);
    let mut policy = cluster.policy.as_ref().clone();
    let first = memory.compile(&Arc::new(policy.clone())).unwrap();
    policy.status.updated = "0/1".into();
    assert!(Arc::ptr_eq(&first, &memory.compile(&Arc::new(policy.clone())).unwrap()));
    policy.spec.paused = true;
    assert!(memory.compile(&Arc::new(policy)).unwrap().paused);
}

#[test]
fn what_a_watch_brings_during_a_slow_write_stops_the_removal() {
    let nothing: fn(&mut Cluster) = |_| {};
    let peer_is_deleted: fn(&mut Cluster) = |cluster| cluster.peer.as_mut().unwrap().terminating = true;
    let pod_is_held: fn(&mut Cluster) = |cluster| cluster.pod.hold = Some(Hold::Asked);
    let removes = [nothing, peer_is_deleted, pod_is_held].map(|change| {
        let mut cluster = Cluster::with_a_pod_of("a");
        cluster.set.replicas = 2;
        let peer = PodView { name: "db-1".into(), uid: "peer".into(), revision: "b".into(), ..cluster.pod.clone() };
        cluster.peer = Some(peer);
        let requests = cluster.reconcile_with(&mut reconciler(), |cluster, request| {
            if matches!(request, Request::StoreStatus { .. }) {
                change(cluster);
            }
            Ok(())
        });
        requests.contains(&"Remove".to_owned())
    });
    assert_eq!(removes, [true, false, false]);
}

#[test]
fn a_throttled_request_is_followed_by_the_pause_that_was_asked_for() {
    let wait = SignedDuration::from_secs(30);
    for throttled in ["ReadLive", "StoreStatus", "Remove"] {
        let mut cluster = Cluster::with_a_pod_of("a");
        let mut reconciler = reconciler();
        let pause = loop {
            match reconciler.next(&cluster, cluster.now) {
                Next::Request(request) if format!("{request:?}").starts_with(throttled) => {
                    reconciler.receive(Err(RequestError::Throttled { message: "slow down".into(), wait }), cluster.now);
                }
                Next::Request(request) => reconciler.receive(Ok(cluster.serve(&request)), cluster.now),
                Next::Notice(_) => {}
                Next::Pause(pause) => break pause,
            }
        };
        assert_eq!(pause, Pause::AfterFailure(cluster.now.wall + wait), "{throttled}");
    }
}

/// Passes each step as soon as it is started.
fn reconcile_and_answer(cluster: &mut Cluster, reconciler: &mut Reconciler) -> Vec<String> {
    let started = std::cell::RefCell::new(Vec::new());
    let names = cluster.reconcile_with(reconciler, |_, request| {
        if let Request::StartStep(step) = request {
            started.borrow_mut().push(step.clone());
        }
        Ok(())
    });
    for step in started.into_inner() {
        reconciler.step_ended(step, StepResult::default(), cluster.now.wall);
    }
    names
}

/// Two outdated pods, under a policy with a gate and two hooks whose checks have passed.
fn with_steps() -> (Cluster, Reconciler) {
    let mut cluster = Cluster::with_a_pod_of("b");
    cluster.set.replicas = 2;
    cluster.peer = Some(PodView { name: "db-1".into(), uid: "peer".into(), ..cluster.pod.clone() });
    let step = |name: &str| serde_json::json!({"name": name, "http": {"port": 80}});
    let spec = &mut Arc::make_mut(&mut cluster.policy).spec;
    spec.gates = vec![serde_json::from_value(step("gate")).unwrap()];
    spec.hooks.before_pod = vec![serde_json::from_value(step("before")).unwrap()];
    spec.hooks.after_pod = vec![serde_json::from_value(step("after")).unwrap()];
    let mut reconciler = reconciler();
    while !reconcile_and_answer(&mut cluster, &mut reconciler).is_empty() {}
    cluster.set.update_revision = "c".into();
    (cluster, reconciler)
}

/// The requests up to the next removal.
fn until_a_removal(cluster: &mut Cluster, reconciler: &mut Reconciler) -> String {
    let mut names: Vec<String> = Vec::new();
    for _ in 0..10 {
        names.extend(reconcile_and_answer(cluster, reconciler));
        if let Some(removal) = names.iter().position(|name| name == "Remove") {
            return names[..=removal].join(" ");
        }
    }
    panic!("no removal in {names:?}")
}

fn replace_the_peer(cluster: &mut Cluster, ready: bool) {
    let new = PodView { name: "db-1".into(), uid: "new".into(), revision: "c".into(), ready, ..cluster.pod.clone() };
    cluster.peer = Some(new);
}

#[test]
fn a_turn_with_a_gate_and_two_hooks_takes_one_read_and_one_write_for_each_change_to_the_cluster() {
    let (mut cluster, mut reconciler) = with_steps();
    until_a_removal(&mut cluster, &mut reconciler);
    replace_the_peer(&mut cluster, false);
    assert_eq!(cluster.reconcile(&mut reconciler), [""; 0]);
    replace_the_peer(&mut cluster, true);
    let after_hook = "ReadLive StoreStatus StartStep";
    let questions = "StartStep DryRunRemoval";
    let before_hook = "ReadLive StoreStatus StartStep TurnBegan";
    let removal = "ReadLive StoreStatus Remove";
    assert_eq!(until_a_removal(&mut cluster, &mut reconciler), [after_hook, questions, before_hook, removal].join(" "));
}

#[test]
fn a_write_that_was_put_off_follows_within_a_second() {
    let (mut cluster, mut reconciler) = with_steps();
    until_a_removal(&mut cluster, &mut reconciler);
    replace_the_peer(&mut cluster, false);
    let in_a_second = cluster.now.wall + SignedDuration::from_secs(1);
    assert!(matches!(reconciler.next(&cluster, cluster.now), Next::Pause(Pause::Until(at)) if at == in_a_second));
    cluster.pass(1);
    assert_eq!(cluster.reconcile(&mut reconciler), ["StoreStatus"]);
    assert_eq!(cluster.policy.status.updated, "1/2");

    // The end of the turn is put off while the next gate is out, but only for a moment.
    replace_the_peer(&mut cluster, true);
    reconcile_and_answer(&mut cluster, &mut reconciler);
    assert_eq!(cluster.reconcile(&mut reconciler), ["StartStep"]);
    cluster.now.wall += SignedDuration::from_millis(100);
    assert_eq!(cluster.reconcile(&mut reconciler), ["ReadLive", "StoreStatus"]);
    assert!(cluster.policy.status.turns.is_empty());
}

#[test]
fn an_edit_is_acknowledged_at_once_in_mid_turn() {
    let (mut cluster, mut reconciler) = with_steps();
    until_a_removal(&mut cluster, &mut reconciler);
    replace_the_peer(&mut cluster, false);
    Arc::make_mut(&mut cluster.policy).generation += 1;
    cluster.reconcile(&mut reconciler);
    assert_eq!(cluster.policy.status.observed_generation, Some(cluster.policy.generation));
}
