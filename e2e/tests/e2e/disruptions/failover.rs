//! Two replicas. One write of a turn is the leader's last, and the standby serves the webhook throughout.

use ondelete_e2e::proxy::Proxy;

use super::*;
use crate::steps::crashes::{FINALIZER, STATUS, cut_after, side_by_side};

const DELETE: &str = "delete pods";

pub(super) struct Candidate {
    proxy: Proxy,
    pub replica: Replica,
}

pub(super) async fn candidate(t: &Scenario, service: &Service, account: &str) -> Candidate {
    let proxy = Proxy::start(t, &t.webhook_identity(account).await).await;
    let replica = service.replica(t, &proxy.kubeconfig, &["--leader-elect", "--lease-duration=3s"]).await;
    Candidate { proxy, replica }
}

/// Runs a round again and again, and kills the leader one write of this kind later each time.
async fn kill_at_each_write(
    t: &Scenario,
    kind: &str,
    spec: Value,
    round: impl AsyncFn(&Members, &Leadership, &Replica),
) {
    let service = Service::start().await;
    let mut leader = candidate(t, &service, "replica-0").await;
    let (db, leadership) = led_by(t, "db-2", 3, spec).await;
    for nth in 1.. {
        let standby = candidate(t, &service, &format!("replica-{nth}")).await;
        service.route_to(&[&standby.replica]);
        t.wait_until_evictions_reach(&standby.replica, "db-0").await;
        db.forget_requests();
        leadership.pass_to(Some("db-2"));
        cut_after(&leader.proxy, kind, nth);
        let serving = standby.replica.clone();
        let mut work = std::pin::pin!(round(&db, &leadership, &serving));
        tokio::select! {
            () = leader.proxy.wait_for_fault() => eprintln!("killed after {kind} number {nth}"),
            () = &mut work => return assert!(nth > 1, "no kill after {kind}"),
        }
        leader.replica.operator.kill();
        work.await;
        standby.replica.operator.wait_for_metric("ondelete_leader", &[], Some(1.0)).await;
        leader = standby;
    }
}

fn routes(db: &Members) -> Vec<String> {
    let mut routes: Vec<String> = db.all_asked().iter().map(|asked| asked.route().to_owned()).collect();
    routes.retain(|route| HOOKS.contains(&route.as_str()));
    routes.dedup();
    routes
}

async fn finishes(t: &Scenario) {
    t.wait_until_done("db").await;
    t.wait_for(POLICY, "db", "released", |policy| policy.items("/metadata/finalizers").is_empty()).await;
}

#[test]
fn a_kill_at_any_step_of_a_drain_admits_nothing_early_and_loses_no_clean_up() {
    side_by_side(&[STATUS, FINALIZER], async |t, kind| {
        kill_at_each_write(t, kind, covering_drains(), async |db, leadership, _| {
            drain(t, "db-2").await;
            assert_eq!(leadership.holder(), Some("db-1"), "the leader was evicted");
            db.wait_until_asked("undrain", 1).await;
            finishes(t).await;
            assert_eq!(routes(db), ["drain", "hand-over", "unseal", "undrain"]);
        })
        .await;
    });
}

#[test]
fn a_kill_at_any_step_of_a_scale_down_admits_nothing_early_and_loses_no_clean_up() {
    side_by_side(&[STATUS, FINALIZER, DELETE], async |t, kind| {
        kill_at_each_write(t, kind, covering_scale_downs(), async |db, _, standby| {
            t.wait_until_deletes_reach(standby, "db-0").await;
            t.kubelet.hold_termination("db-2", Hold::Unready);
            t.scale("db", 2).await;
            t.wait_for(POD, "db-2", "terminating", Object::is_terminating).await;
            assert_eq!(routes(db), ["hand-over", "leave"]);
            t.kubelet.release("db-2");
            finishes(t).await;
            assert_eq!(routes(db), ["hand-over", "leave", "forget", "resume"]);
            t.scale("db", 3).await;
            finishes(t).await;
        })
        .await;
    });
}
