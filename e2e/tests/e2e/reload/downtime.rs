//! The operator stops, crashes, and hands over.

use super::*;

#[test]
fn a_change_during_downtime_restarts_once_and_a_return_or_failover_alone_never() {
    scenario(async |t| {
        let elected = [&QUICK[..], &["--leader-elect", "--lease-duration=10m"]].concat();
        t.apply(source(SECRET, "login", "1")).await;
        let mut operator = reloader(t, &QUICK).await;
        follow(t, workload(t, DEPLOYMENT, "web", (SECRET, "login"))).await;
        for value in ["1", "2"] {
            operator.kill();
            t.apply(source(SECRET, "login", value)).await;
            operator = reloader(t, &QUICK).await;
            restart_a_bystander(t).await;
            assert_eq!(restarts(t, "web").await, usize::from(value == "2"));
        }
        operator.kill();

        let leader = launch(t, "first", &elected).await;
        leader.wait_for_log(FOLLOWING).await;
        let standby = launch(t, "second", &elected).await;
        standby.wait_until_ready().await;
        t.apply(source(SECRET, "login", "3")).await;
        wait_for_restarts(t, "web", 2).await;
        assert!(stampings(t).await.iter().all(|request| request.account != "second"));
        leader.signal(Signal::SIGTERM);
        standby.wait_for_log(FOLLOWING).await;
        restart_a_bystander(t).await;
        assert_eq!(restarts(t, "web").await, 2);

        // Under a new key no digest is the same, which must not pass for a change.
        standby.kill();
        let old = t.get(DEPLOYMENT, "web").await;
        t.delete(SECRET, "ondelete-reload-key").await;
        reloader(t, &QUICK).await;
        t.wait_for(DEPLOYMENT, "web", "under the new key", |web| web.text(RECORD) != old.text(RECORD)).await;
        assert_eq!(t.get(DEPLOYMENT, "web").await["spec"], old["spec"]);
        t.apply(source(SECRET, "login", "4")).await;
        wait_for_restarts(t, "web", 3).await;
    });
}
