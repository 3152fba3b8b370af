//! The leader goes only once its hand-over has taken effect.

use super::leadership::{Leadership, with_hand_over};
use super::*;

fn confirmed_by_until() -> Value {
    json!({"until": {"http": {"port": "api", "path": "/follows"}}})
}

fn confirmed_by_roles() -> Value {
    json!({"handOver": true})
}

/// Gives the operator its chance to go on too early, or to send the hook again.
async fn wait_for_more_looks(db: &Members) {
    let looks = || db.asked("follows").len() + db.asked("leader").len();
    let before = looks();
    until("the outcome to be asked for again", async || looks() >= before + 8).await;
}

fn is_sent_once_after_a_504(hook: Value) {
    scenario(async |t| {
        let db = members(t, "db", 3, with_hand_over(hook)).await;
        let leadership = Leadership::of(&db, "db-0");
        db.answer("hand-over", Answer::Status(504));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        db.wait_until_asked("hand-over", 1).await;
        wait_for_more_looks(&db).await;
        assert_eq!(t.removals().await, ["db-2", "db-1"]);

        leadership.pass_to(Some("db-1"));
        t.wait_until_done("db").await;
        assert_eq!(db.pods_asked("hand-over"), ["db-0"]);
    });
}

#[test]
fn a_hook_with_until_that_answers_504_and_takes_effect_later_is_sent_once() {
    is_sent_once_after_a_504(confirmed_by_until());
}

#[test]
fn a_hand_over_that_answers_504_and_takes_effect_later_is_sent_once() {
    is_sent_once_after_a_504(confirmed_by_roles());
}

#[test]
fn a_hook_that_reaches_only_some_of_its_pods_is_not_sent_again_while_its_until_is_polled() {
    scenario(async |t| {
        let hook = merged(confirmed_by_until(), json!({"pods": "All", "timeout": "5m"}));
        let mut db = members(t, "db", 2, json!({"partition": 1, "hooks": {"beforePod": [step("elect", hook)]}})).await;
        db.close("db-0");
        db.answer("follows", Answer::Status(503));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        db.wait_until_asked("follows", 4).await;

        db.answer("follows", Answer::Status(200));
        t.wait_for_reason("db", "Partitioned").await;
        assert_eq!(db.pods_asked("elect"), ["db-1"]);
    });
}

fn stays_while_nobody_is_elected(hook: Value, words: &str) {
    scenario(async |t| {
        let db = members(t, "db", 3, with_hand_over(merged(hook, json!({"timeout": "2s"})))).await;
        let leadership = Leadership::of(&db, "db-0");
        leadership.passes_on(&db, "hand-over", None);
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "HookRunning", words).await;
        wait_for_more_looks(&db).await;
        assert_eq!(t.removals().await, ["db-2", "db-1"]);

        leadership.pass_to(Some("db-1"));
        t.wait_until_done("db").await;
        assert_eq!(db.pods_asked("hand-over"), ["db-0"]);
    });
}

#[test]
fn a_leader_that_steps_down_stays_until_its_until_holds() {
    stays_while_nobody_is_elected(confirmed_by_until(), "until has not passed");
}

#[test]
fn a_leader_that_hands_over_stays_until_another_is_elected() {
    stays_while_nobody_is_elected(confirmed_by_roles(), "no longer leader, but no other pod is");
}

#[test]
fn an_until_that_holds_beforehand_does_not_excuse_a_hand_over() {
    scenario(async |t| {
        let db = members(t, "db", 3, with_hand_over(merged(confirmed_by_until(), confirmed_by_roles()))).await;
        Leadership::of(&db, "db-0").passes_on(&db, "hand-over", Some("db-1"));
        db.answer("follows", Answer::Status(200));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        assert_eq!(db.pods_asked("hand-over"), ["db-0"]);
    });
}

#[test]
fn an_until_that_excuses_a_hook_while_the_pod_keeps_its_role_gives_a_warning() {
    scenario(async |t| {
        let db = members(t, "db", 3, with_hand_over(confirmed_by_until())).await;
        Leadership::of(&db, "db-0");
        db.answer("follows", Answer::Status(200));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        assert!(db.asked("hand-over").is_empty());
        let warning = eventually("a Warning", async || t.events("db", "StepPassedOver").await.pop()).await;
        assert_eq!(warning["type"], "Warning");
        assert_has(warning.text("/message"), &["hand-over", "still leader", "set handOver"]);
    });
}

#[test]
fn a_pod_that_leads_again_after_a_later_hook_hands_over_again() {
    scenario(async |t| {
        let hooks = [step("hand-over", json!({"whenRole": "leader", "handOver": true})), plain("drain")];
        let db = members(t, "db", 2, json!({"roles": [probed_role("leader")], "hooks": {"beforePod": hooks}})).await;
        let leadership = Leadership::of(&db, "db-0");
        leadership.passes_on(&db, "hand-over", Some("db-1"));
        leadership.passes_on(&db, "drain", Some("db-0"));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        let story = story_of(&db, &["hand-over", "drain"]);
        assert_eq!(story, ["drain db-1", "hand-over db-0", "drain db-0", "hand-over db-0"]);
    });
}

#[test]
fn the_only_member_goes_without_its_hand_over_which_shows_as_skipped() {
    scenario(async |t| {
        let hooks = [step("hand-over", json!({"whenRole": "leader", "handOver": true})), plain("drain")];
        let db = members(t, "db", 1, json!({"roles": [probed_role("leader")], "hooks": {"beforePod": hooks}})).await;
        db.answer("drain", Answer::Status(503));
        t.set_image("db", "app:2").await;
        assert_has(&t.cli(&["plan", "db"]).await.success(), &["beforePod hand-over: skipped, there is no other pod"]);
        operator(t, &[]).await;
        t.wait_for_message("db", "HookRunning", "retrying hook drain").await;
        assert_has(&t.cli(&["status", "db"]).await.success(), &["hand-over (skipped)"]);

        db.answer("drain", Answer::Status(200));
        t.wait_until_done("db").await;
        assert!(db.asked("hand-over").is_empty());
    });
}
