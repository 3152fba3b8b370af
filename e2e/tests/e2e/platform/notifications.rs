//! `run --notify-url`

use std::collections::BTreeSet;

use ondelete_e2e::members::Answer;
use ondelete_e2e::receiver::TOKEN;

use super::*;
use crate::steps::{members, step};

const ALL: [&str; 5] = ["Started", "ApprovalNeeded", "Stalled", "Recovered", "Finished"];
const REPLY: &str = "what-the-pod-said";

/// Takes the set `db` through all five events. `between` runs after each stage.
async fn eventful_rollout(t: &Scenario, mut between: impl AsyncFnMut()) {
    let gate = step("green", json!({"http": {"expect": {"jsonPath": "$.state", "equals": "green"}}, "deadline": "1h"}));
    let checkpoint = json!({"name": "canary.example.com", "after": 1, "approval": true});
    let db = members(t, "db", 2, json!({"gates": [gate], "checkpoints": [checkpoint]})).await;
    let answer = |state: &str| db.answer("green", Answer::Json(json!({"state": state})));
    answer("green");
    t.wait_until_done("db").await;
    t.set_image("db", "app:2").await;
    t.wait_for_reason("db", "AwaitingApproval").await;
    between().await;

    answer(REPLY);
    t.change_policy("db", json!({"gates": [merged(gate.clone(), json!({"deadline": "1s"}))]})).await;
    t.cli(&["approve", "db"]).await.success();
    t.wait_for_message("db", "ProgressDeadlineExceeded", REPLY).await;
    between().await;
    answer("green");
    t.wait_until_done("db").await;
    between().await;
}

async fn wait_until_none_is_stored(t: &Scenario) {
    t.wait_for(POLICY, "db", "rid of its notifications", |policy| policy["status"]["notifications"].is_null()).await;
}

#[test]
fn a_receiver_gets_each_event_once_and_no_reply_mention_or_link() {
    scenario(async |t| {
        let receiver = Receiver::start(Behaviour::Accept).await;
        let operator = t.operator_with(&["--notify-url", &format!("{}\n", receiver.url), "--log-level=trace"]).await;
        eventful_rollout(t, async || {}).await;
        wait_until_none_is_stored(t).await;
        let posts = receiver.posts();
        assert_eq!(posts.iter().map(|post| post.body.text("/event")).collect::<Vec<_>>(), ALL);
        for post in &posts {
            assert_eq!(post.path, format!("/hooks/{TOKEN}?team=data"));
            assert_eq!((post.body.text("/namespace"), post.body.text("/policy")), (t.namespace.as_str(), "db"));
            assert!(post.body.text("/text").starts_with(&format!("{}/db: rollout 1 ", t.namespace)), "{}", post.body);
            assert!(!post.body.to_string().contains(REPLY), "{}", post.body);
        }
        assert_has(posts[1].body.text("/text"), &["canary[.]example[.]com", "ondelete approve rop/db"]);
        assert_eq!(
            [&posts[1].body["reason"], &posts[2].body["reason"]],
            ["AwaitingApproval", "ProgressDeadlineExceeded"]
        );
        operator.wait_for_metric("ondelete_notifications_total", &[("result", "delivered")], Some(5.0)).await;
        assert!(!operator.logs().contains(TOKEN));
    });
}

#[test]
fn each_event_arrives_under_its_id_after_an_outage_and_crashes_together() {
    scenario(async |t| {
        let receiver = Receiver::start(Behaviour::Fail).await;
        let flags = ["--notify-url", &receiver.url];
        let mut operator = t.operator_with(&flags).await;
        eventful_rollout(t, async || {
            operator.wait_for_log("has not taken a notification").await;
            assert!(!operator.logs().contains(TOKEN));
            operator.kill();
            receiver.behave(Behaviour::HangUp);
            operator = t.operator_with(&flags).await;
        })
        .await;
        let stored = t.get(POLICY, "db").await["status"]["notifications"].take();
        receiver.behave(Behaviour::Accept);
        wait_until_none_is_stored(t).await;

        assert_eq!(receiver.events("db"), ALL);
        let ids =
            |bodies: &[Value]| bodies.iter().map(|body| body.text("/id").to_owned()).collect::<BTreeSet<String>>();
        let tried: Vec<Value> = receiver.posts().into_iter().map(|post| post.body).collect();
        assert_eq!((ids(&tried).len(), ids(&tried)), (5, ids(stored.items(""))));
    });
}

#[test]
fn a_receiver_that_hangs_redirects_or_never_ends_delays_no_rollout() {
    scenario(async |t| {
        let receiver = Receiver::start(Behaviour::Hang).await;
        let operator = t.operator_with(&["--notify-url", &receiver.url]).await;
        fleet(t, &["db"], 2, json!({})).await;
        for (behaviour, image) in [(Behaviour::Hang, "app:2"), (Behaviour::Redirect, "app:3")] {
            receiver.behave(behaviour);
            t.set_image("db", image).await;
            t.wait_until_done("db").await;
            until("a try", async || receiver.posts().iter().any(|post| post.met == behaviour)).await;
        }
        operator.wait_for_metric("ondelete_notifications_undelivered", &[("policy", "db")], Some(4.0)).await;

        // The process still has those of a policy that has gone.
        t.delete(POLICY, "db").await;
        receiver.behave(Behaviour::Endless);
        until("all four", async || receiver.events("db").len() == 4).await;
        assert_eq!(receiver.events("db"), ["Started", "Finished", "Started", "Finished"]);
        assert!(receiver.posts().iter().all(|post| post.path.starts_with("/hooks/")));
    });
}

#[test]
fn a_url_that_is_refused_or_asked_for_is_not_shown() {
    scenario(async |t| {
        for url in [format!("chat/{TOKEN}"), format!("ftp://chat/{TOKEN}"), format!("http://127.0.0.1:99999/{TOKEN}")] {
            let output = t.cli(&["run", "--notify-url", &url]).await;
            crate::cli::assert_fails(&output, 2, &["--notify-url is not an http or https URL"]);
            assert!(!output.stderr.contains(TOKEN));
        }
        let mut help = t.cli_command(&["run", "--help"]).await;
        let shown = process::run(help.env("ONDELETE_NOTIFY_URL", TOKEN)).await.success();
        assert!(shown.contains("ONDELETE_NOTIFY_URL") && !shown.contains(TOKEN));
    });
}
