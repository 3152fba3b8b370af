//! The webhook's certificate, and its renewal.

use super::failover::candidate;
use super::*;

#[test]
fn no_request_fails_while_the_certificate_is_renewed() {
    scenario(async |t| {
        let service = Service::start().await;
        let leader = candidate(t, &service, "first").await;
        let standby = candidate(t, &service, "second").await;
        let replicas = [&leader.replica, &standby.replica];
        service.route_to(&replicas);
        t.wait_until_reached().await;

        let secret = format!("{}-admission-tls", t.namespace);
        t.patch(Kind("v1", "Secret"), &secret, json!({"data": {"renew-at": null}})).await;
        let is_renewed = |replica: &&Replica| replica.operator.logs().matches("serves a new certificate").count() == 2;
        let mut answered_since = 0;
        until("both replicas to serve the new certificate", async || {
            answered_since += usize::from(replicas.iter().all(is_renewed));
            // The API server keeps its connections, so only several requests at once make it shake hands again.
            let answers = futures::future::join_all((0..16).map(|_| t.reaches_the_webhook())).await;
            assert!(answers.iter().all(|is_reached| *is_reached), "a request has failed");
            for replica in replicas {
                t.connect_to_webhook(replica.port).await;
            }
            answered_since > 3
        })
        .await;

        // With every connection ended, the API server must trust the new one.
        service.route_to(&replicas);
        t.wait_until_reached().await;
        let writes = t.requests().await.into_iter().filter(|request| request.account == "second" && request.is_write());
        assert_eq!(writes.filter(|request| request.succeeded()).count(), 0);
    });
}
