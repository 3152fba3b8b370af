//! No pod goes on an old answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::*;

#[test]
fn a_quick_gate_that_turns_red_while_a_slow_one_answers_holds_the_pod() {
    scenario(async |t| {
        let db = members(t, "db", 2, json!({"gates": [plain("whole"), plain("caught-up")]})).await;
        operator(t, &[]).await;
        t.wait_for(POLICY, "db", "checked", |policy| policy.holds("ChecksPassing")).await;
        let is_whole = Arc::new(AtomicBool::new(true));
        let seen = is_whole.clone();
        db.on("whole", move |_| yes_if(seen.load(Ordering::SeqCst)));
        db.on("caught-up", move |_| {
            is_whole.store(false, Ordering::SeqCst);
            Answer::Slow("ok".into(), Duration::from_millis(2200))
        });
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "GateFailed", "whole").await;
        assert!(t.removals().await.is_empty());

        db.answer("whole", Answer::Status(200));
        db.answer("caught-up", Answer::Status(200));
        t.wait_until_done("db").await;
    });
}
