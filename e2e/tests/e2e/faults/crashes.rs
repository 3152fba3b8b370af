//! One request of a rollout is the operator's last, or gets no reply.

use std::collections::BTreeSet;

use ondelete_e2e::proxy::{Call, Fault};

use super::*;

#[test]
fn a_kill_after_any_request_leaves_a_rollout_that_the_next_process_finishes() {
    scenario(async |t| {
        let (proxy, mut operator) = settled_behind_proxy(t, 2).await;
        proxy.inject(|_| None);
        t.set_image("db", "app:first").await;
        finishes(t, "db").await;
        let calls = proxy.calls();
        let kinds: BTreeSet<String> = calls.iter().filter(|call| call.verb != "watch").map(Call::kind).collect();
        assert!([EVICTION, POLICY_STATUS, SET_STATUS].iter().all(|kind| kinds.contains(*kind)), "{kinds:?}");

        // Rollouts differ in their number of reads. Counting each kind apart keeps that from skipping a write.
        let mut rollouts = 1;
        for kind in kinds {
            for nth in 1.. {
                let counted = kind.clone();
                proxy.inject_at(nth, Fault::Cut, move |call| call.kind() == counted);
                rollouts += 1;
                t.set_image("db", &format!("app:r{rollouts}")).await;
                if !proxy.strikes_during(finishes(t, "db")).await {
                    assert!(nth > 1 || kind == "list rolloutpolicies", "no kill after {kind}");
                    break;
                }
                eprintln!("killed after {kind} number {nth}");
                operator.kill();
                proxy.heal();
                operator = proxy.operator(t, &[]).await;
                finishes(t, "db").await;
            }
        }
        assert_eq!(t.removals().await, ["db-1", "db-0"].repeat(rollouts));
    });
}

#[test]
fn a_write_whose_reply_is_lost_is_not_made_twice() {
    scenario(async |t| {
        let (proxy, _) = settled_behind_proxy(t, 2).await;
        let mut rollouts = 0;
        for kind in [EVICTION, POLICY_STATUS, SET_STATUS] {
            for nth in 1.. {
                proxy.inject_at(nth, Fault::LoseReply, move |call| call.kind() == kind);
                rollouts += 1;
                t.set_image("db", &format!("app:r{rollouts}")).await;
                finishes(t, "db").await;
                if proxy.calls().iter().filter(|call| call.kind() == kind).count() < nth {
                    assert!(nth > 1, "no reply to {kind} was lost");
                    break;
                }
                proxy.wait_for_fault().await;
            }
        }
        assert_eq!(t.removals().await, ["db-1", "db-0"].repeat(rollouts));
        assert_eq!(t.get(POLICY, "db").await["status"]["rollout"]["id"], rollouts);
    });
}
