//! The released CRD has no `cause`, and would drop it from a stored turn in silence.

use super::*;

#[test]
fn under_the_released_crd_a_rollout_works_and_a_request_waits_for_the_upgrade() {
    scenario_on(Cluster::PrivateWithReleasedCrd, async |t| {
        let db = settled_members(t, 2, drain_and_undrain()).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        assert_eq!(hooks_sent(&db), ["db-1 drain", "db-1 undrain", "db-0 drain", "db-0 undrain"]);

        db.forget_requests();
        let old = annotate(t, "db-0", RESTART, "true").await;
        assert!(!t.wait_for_message("db", "CrdOutdated", "upgrade the CRD").await.holds("Ready"));
        roll_a_bystander(t).await;
        t.wait_for_reason("db", "CrdOutdated").await;
        assert_eq!(removals_of(t, "db").await, ["db-1", "db-0"]);
        assert!(db.asked("drain").is_empty());

        db.forget_requests();
        t.plane.upgrade_crd().await;
        wait_until_restarted(t, &old).await;
        assert_eq!(removals_of(t, "db").await, ["db-1", "db-0", "db-0"]);
        assert!(hooks_sent(&db).ends_with(&["db-0 drain".into(), "db-0 undrain".into()]), "{:?}", hooks_sent(&db));
    });
}
