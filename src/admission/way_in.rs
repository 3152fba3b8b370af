//! The leader's check that the API server reaches the webhook.
//!
//! An eviction passes in silence if it does not. Only such a request can show that.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use super::Webhook;
use super::review::{PROBE, PROBE_ANSWER};

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// However often the metrics are scraped.
const SHORTEST_REST: Duration = Duration::from_secs(10);
/// Where nobody scrapes them, the log still tells of a way that has closed.
const LONGEST_REST: Duration = Duration::from_secs(600);
/// The first few failures are usual while the certificate is on its way.
const LASTING_FAILURES: u32 = 10;

pub async fn check(webhook: &Webhook, mut configuration_changes: watch::Receiver<()>) {
    let gauge = &webhook.metrics.admission_reachable;
    let mut failures: u32 = 0;
    loop {
        let Some(namespace) = a_covered_namespace(webhook).filter(|_| webhook.leads()) else {
            gauge.reset();
            sleep(RETRY_AFTER).await;
            continue;
        };
        configuration_changes.mark_unchanged();
        let answer = webhook.writer.dry_run_eviction(&namespace, PROBE).await;
        let is_reached = answer.is_err_and(|error| error.to_string().contains(PROBE_ANSWER));
        gauge.with_label_values::<&str>(&[]).set(is_reached.into());
        failures = if is_reached { 0 } else { failures.saturating_add(1) };
        if failures == LASTING_FAILURES {
            warn!("the API server does not reach the webhook, so evictions are not held");
        }
        sleep(if is_reached || failures >= LASTING_FAILURES { SHORTEST_REST } else { RETRY_AFTER }).await;
        if is_reached {
            tokio::select! {
                () = webhook.metrics.scraped.notified() => {}
                _ = configuration_changes.changed() => {}
                () = sleep(LONGEST_REST) => {}
            }
        }
    }
}

/// The operator may evict pods there, and the configuration selects it.
fn a_covered_namespace(webhook: &Webhook) -> Option<String> {
    let cache = webhook.watched.cache();
    let mut policies = cache.namespaces().flat_map(|namespace| namespace.policies());
    policies.find(|policy| policy.covers_removals()).map(|policy| policy.namespace.clone())
}
