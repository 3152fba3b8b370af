//! The operator is killed at each step of a requested turn. The pod is still restarted exactly once.

use super::*;
use crate::steps::crashes::{EVICTION, FINALIZER, STATUS, behind_proxy, cut_after, side_by_side};

/// The UIDs of the pods that ondelete has removed, in order.
async fn removed_uids(t: &Scenario) -> Vec<String> {
    let removals = t.landed(audit::Request::is_removal).await;
    removals.iter().map(|removal| removal.delete_options().text("/preconditions/uid").into()).collect()
}

/// The pod was drained before its removal, and cleaned up after it.
async fn assert_hooks_surround_the_removal(t: &Scenario, db: &Members, case: &str) {
    assert_eq!(hooks_sent(db), ["db-0 drain", "db-0 undrain"], "{case}");
    let removed_at = t.landed(audit::Request::is_removal).await.last().expect("a removal").received_at;
    assert!(db.asked("drain").iter().all(|asked| asked.at < removed_at), "{case}");
    assert!(db.asked("undrain").iter().all(|asked| asked.at > removed_at), "{case}");
}

/// A read changes nothing, so a kill after one is no new case.
#[test]
fn a_kill_after_any_write_restarts_the_pod_once_with_its_hooks() {
    side_by_side(&[STATUS, FINALIZER, EVICTION], async |t, kind| {
        let (db, proxy, mut operator) = behind_proxy(t, gate_and_hooks()).await;
        let set = fingerprint(t, "db").await;
        let mut requested: Vec<String> = Vec::new();
        for nth in 1.. {
            let case = format!("{kind} number {nth}");
            db.forget_requests();
            cut_after(&proxy, kind, nth);
            let old = annotate(t, "db-0", RESTART, "true").await;
            requested.push(old.uid().into());
            let struck = proxy.strikes_during(wait_until_restarted(t, &old)).await;
            if struck {
                eprintln!("killed after {case}");
                operator.kill();
                proxy.heal();
                operator = proxy.operator(t, &[]).await;
                wait_until_restarted(t, &old).await;
            }
            assert_eq!(removed_uids(t).await, requested, "{case}");
            assert_hooks_surround_the_removal(t, &db, &case).await;
            if !struck {
                assert!(nth > 1, "no kill after {kind}");
                break;
            }
        }
        assert_set_is_untouched(t, "db", &set).await;
    });
}

#[test]
fn a_kill_during_any_step_sends_that_step_again_and_restarts_the_pod_once() {
    scenario(async |t| {
        let (db, proxy, mut operator) = behind_proxy(t, gate_and_hooks()).await;
        t.wait_for(POLICY, "db", "passing its checks", |policy| policy.holds("ChecksPassing")).await;
        let mut requested: Vec<String> = Vec::new();
        for step in ["whole", "drain", "undrain"] {
            db.forget_requests();
            db.answer(step, Answer::Hang);
            let old = annotate(t, "db-0", RESTART, "true").await;
            requested.push(old.uid().into());
            db.wait_until_asked(step, 1).await;
            operator.kill();
            db.answer(step, Answer::Status(200));
            operator = proxy.operator(t, &[]).await;
            wait_until_restarted(t, &old).await;

            assert!(db.asked(step).len() >= 2, "{step} was not sent again");
            assert_eq!(removed_uids(t).await, requested, "{step}");
            assert_hooks_surround_the_removal(t, &db, step).await;
        }
    });
}
