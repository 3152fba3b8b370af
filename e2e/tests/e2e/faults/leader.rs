//! Two operators and one Lease.

use ondelete_e2e::audit::Request;
use ondelete_e2e::proxy::Fault;

use super::*;

const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");
const SHORT: &str = "3s";
/// Longer than any test waits, so that only a Lease that was given up can change hands.
const LONG: &str = "10m";

struct Candidate {
    proxy: Proxy,
    operator: Operator,
}

async fn candidate(t: &Scenario, account: &str, lease: &str) -> Candidate {
    let leases =
        json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update"]});
    let proxy = Proxy::start(t, &t.identity(account, &[shipped_rules(), vec![leases]].concat()).await).await;
    Candidate { operator: proxy.operator(t, &["--leader-elect", "--lease-duration", lease]).await, proxy }
}

async fn leads(candidate: &Candidate) {
    candidate.operator.wait_for_metric("ondelete_leader", &[], Some(1.0)).await;
}

fn hide_the_lease(candidate: &Candidate) {
    candidate.proxy.inject(|call| (call.resource == "leases").then_some(Fault::Refuse(500)));
}

/// The accounts `first`, which leads, and `second`, with a settled set.
async fn pair(t: &Scenario, lease: &str) -> (Candidate, Candidate) {
    t.create_set("db", 2, parallel()).await;
    t.apply(policy("db", json!({}))).await;
    let first = candidate(t, "first", lease).await;
    leads(&first).await;
    t.wait_until_done("db").await;
    let second = candidate(t, "second", lease).await;
    until("the standby to see the Lease", async || second.proxy.calls().iter().any(|call| call.resource == "leases"))
        .await;
    (first, second)
}

/// Every try at a write, except one at the Lease that failed.
async fn writes(t: &Scenario, account: &str) -> Vec<Request> {
    let mut requests = t.requests().await;
    requests.retain(|request| {
        request.account == account && request.is_write() && (request.resource != "leases" || request.succeeded())
    });
    requests
}

async fn removals_by(t: &Scenario, account: &str) -> Vec<String> {
    writes(t, account).await.into_iter().filter(Request::is_removal).map(|request| request.name).collect()
}

#[test]
fn only_the_leader_acts_and_a_clean_stop_hands_over_at_once() {
    scenario(async |t| {
        let (first, second) = pair(t, LONG).await;
        t.set_image("db", "app:2").await;
        finishes(t, "db").await;
        assert_eq!(second.operator.get("/readyz").await.0, 200);
        assert_eq!(second.operator.metric("ondelete_leader", &[]).await, Some(0.0));
        assert!(writes(t, "second").await.is_empty());

        first.operator.signal(Signal::SIGTERM);
        assert_eq!(first.operator.finish().await.code, Some(0));
        leads(&second).await;
        t.set_image("db", "app:3").await;
        finishes(t, "db").await;
        assert_eq!(removals_by(t, "second").await, ["db-1", "db-0"]);
    });
}

#[test]
fn the_standby_finishes_the_rollout_once_a_killed_leaders_lease_has_run_out() {
    scenario(async |t| {
        let (first, second) = pair(t, SHORT).await;
        first.proxy.inject_at(1, Fault::Cut, |call| call.kind() == EVICTION);
        t.set_image("db", "app:2").await;
        first.proxy.wait_for_fault().await;
        first.operator.kill();
        leads(&second).await;
        finishes(t, "db").await;
        assert_eq!(removals_by(t, "first").await, ["db-1"]);
        assert_eq!(removals_by(t, "second").await, ["db-0"]);

        let renewed = writes(t, "first").await.into_iter().rfind(|request| request.resource == "leases").unwrap();
        let taken = writes(t, "second").await.remove(0);
        let lasts = t.get(LEASE, "ondelete").await.number("/spec/leaseDurationSeconds");
        assert_eq!((taken.resource.as_str(), lasts), ("leases", 3));
        assert!(taken.received_at.duration_since(renewed.received_at).as_secs() >= lasts, "taken before it ran out");
    });
}

#[test]
fn a_leader_that_wakes_after_its_lease_writes_nothing_more() {
    scenario(async |t| {
        let (first, second) = pair(t, SHORT).await;
        // The successor changes nothing yet, so that the sleeper's removal would still pass.
        second
            .proxy
            .inject(|call| (call.kind() == POLICY_STATUS || call.kind() == EVICTION).then_some(Fault::Refuse(500)));
        // The worst moment: the removal is decided and stored, and is the next thing to be sent.
        first.proxy.inject_at(1, Fault::HoldReply, |call| !call.body.items("/status/turns").is_empty());
        t.set_image("db", "app:2").await;
        first.proxy.wait_for_fault().await;
        first.operator.signal(Signal::SIGSTOP);
        first.proxy.heal();
        leads(&second).await;
        let before = writes(t, "first").await.len();

        // Nor does it learn at once that it has been replaced: its own clock must stop it.
        hide_the_lease(&first);
        first.operator.signal(Signal::SIGCONT);
        until("the sleeper to try its Lease for a while", async || first.proxy.faulted().len() > 4).await;
        first.proxy.heal();
        assert_eq!(first.operator.finish().await.code, Some(1));
        second.proxy.heal();
        finishes(t, "db").await;
        let later = writes(t, "first").await.split_off(before);
        assert!(later.is_empty(), "{later:?}");
        assert_eq!(removals_by(t, "second").await, ["db-1", "db-0"]);
    });
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_before_the_standby_starts() {
    scenario(async |t| {
        let (first, second) = pair(t, SHORT).await;
        hide_the_lease(&first);
        leads(&second).await;
        assert_eq!(first.operator.metric("ondelete_leader", &[]).await, Some(0.0));
        t.set_image("db", "app:2").await;
        finishes(t, "db").await;
        first.proxy.heal();
        assert_eq!(first.operator.finish().await.code, Some(1));
        let taken_at = writes(t, "second").await[0].received_at;
        assert!(writes(t, "first").await.iter().all(|request| request.received_at < taken_at));
    });
}
