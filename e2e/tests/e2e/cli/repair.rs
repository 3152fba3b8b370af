//! `ondelete repair`

use super::*;
use crate::common::*;

#[test]
fn a_stale_revision_is_corrected_once_and_not_in_a_dry_run() {
    scenario(async |t| {
        stale_set(t, "db", 2).await;
        let set = t.get(SET, "db").await;
        let change = format!("from {} to {}", set.text("/status/currentRevision"), set.text("/status/updateRevision"));
        assert_has(&t.cli(&["repair", "db", "--dry-run"]).await.success(), &["would correct", &change]);
        assert_no_writes(t).await;

        assert_has(&t.cli(&["repair", "db"]).await.success(), &["corrected", &change]);
        assert!(is_corrected(t, "db").await);
        assert_has(&t.cli(&["repair", "db"]).await.success(), &["right already"]);
        assert_eq!(t.corrections().await, ["db"]);
    });
}

#[test]
fn a_set_that_is_not_verified_is_refused_with_what_is_in_the_way() {
    scenario(async |t| {
        t.create_set("db", 2, parallel()).await;
        t.set_image("db", "app:2").await;
        t.replace_pod("db-1").await;
        assert_fails(&t.cli(&["repair", "db"]).await, 1, &["not verified", "outdated", "db-0"]);
        assert_fails(&t.cli(&["repair", "db", "--dry-run"]).await, 1, &["not verified"]);
        assert_eq!(t.cli(&["repair", "db", "--force"]).await.code, Some(2));

        t.replace_pod("db-0").await;
        t.apply(policy("db", json!({"minReadySeconds": 3600}))).await;
        assert_fails(&t.cli(&["repair", "db"]).await, 1, &["minReadySeconds"]);
        t.delete(POLICY, "db").await;
        t.set_fate("db-1", Fate::Unready).await;
        assert_fails(&t.cli(&["repair", "db"]).await, 1, &["db-1 is not Ready"]);
        assert_no_writes(t).await;
    });
}

#[test]
fn all_corrects_the_stale_sets_and_lists_those_in_mid_rollout() {
    scenario(async |t| {
        stale_set(t, "stale", 1).await;
        t.create_set("fresh", 1, json!({})).await;
        t.create_set("midway", 1, json!({})).await;
        t.set_image("midway", "app:2").await;
        let text = t.cli(&["repair", "--all"]).await.success();
        assert_has(
            &text,
            &["/stale: corrected", "/midway: skipped", "midway-0", "corrected 1, skipped 1, right already 1"],
        );
        assert_eq!(t.corrections().await, ["stale"]);
    });
}
