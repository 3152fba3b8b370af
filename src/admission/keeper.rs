//! The leader's part: it renews the certificate, keeps the configuration current, and tries the way in.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tokio::time::sleep;
use tracing::{info, warn};

use super::Webhook;
use super::certificate::Certificate;
use super::configuration::{Stored, Wanted, name_of, own_entry};
use super::review::{Entry, PROBE, PROBE_ANSWER};
use crate::cluster::ApiError;
use crate::cluster::resource::SECRETS;

/// A scale-down is held only once the configuration names its set. A look at the cache costs no request.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Someone else may have changed the configuration or the Secret.
const READ_EVERY: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum KeepError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("no certificate can be made: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("there is no ValidatingWebhookConfiguration {0} with the entry {entry}; install it with the chart's \
        admission.enabled, or the component admission", entry = name_of(Entry::Evictions))]
    NotShipped(String),
}

/// What was applied last, and the version that came of it.
#[derive(Default, PartialEq)]
struct Applied {
    object: Value,
    version: Option<String>,
}

fn leads(webhook: &Webhook) -> bool {
    webhook.writer.fence.allowance().is_some()
}

pub async fn keep_the_configuration(webhook: &Webhook) {
    let mut applied = Applied::default();
    let mut last_wanted: Option<Wanted> = None;
    let mut last_error: Option<String> = None;
    let mut due_at = Instant::now();
    loop {
        sleep(LOOK_EVERY).await;
        // A cache that is being filled would make it seem that no set is covered.
        if !leads(webhook) || !webhook.watched.cache().filled() {
            continue;
        }
        let wanted = Wanted::of(&webhook.watched.cache());
        if last_wanted.as_ref() == Some(&wanted) && Instant::now() < due_at {
            continue;
        }
        let error = apply(webhook, &wanted, &mut applied).await.err().map(|error| error.to_string());
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            warn!("the webhook can't be set up: {error}");
        }
        due_at = Instant::now() + if error.is_some() { RETRY_AFTER } else { READ_EVERY };
        last_wanted = Some(wanted);
        last_error = error;
    }
}

async fn apply(webhook: &Webhook, wanted: &Wanted, applied: &mut Applied) -> Result<(), KeepError> {
    let options = &webhook.options;
    let stored: Option<Stored> = webhook.cluster.get(options.configuration()).await?;
    let shipped = || stored.as_ref()?.evictions().map(|entry| json!(entry));
    let evictions = own_entry(options, &webhook.namespaces).or_else(shipped);
    let evictions = evictions.ok_or_else(|| KeepError::NotShipped(options.admission_configuration.clone()))?;
    let trusted = stored.as_ref().map(Stored::trusted).unwrap_or_default();
    let bundle = match options.admission_cert_dir {
        Some(_) => None,
        None => Some(certificate(webhook).await?.bundle(&trusted)),
    };
    let now = Applied {
        object: wanted.to_apply(options, &evictions, bundle),
        version: stored.and_then(|stored| stored.version()),
    };
    if now != *applied {
        let stored: Stored = webhook.writer.apply(options.configuration(), &now.object).await?;
        *applied = Applied { version: stored.version(), ..now };
    }
    Ok(())
}

/// The certificate in the Secret. One that is missing or due is made anew.
async fn certificate(webhook: &Webhook) -> Result<Certificate, KeepError> {
    let Webhook { options, home, writer, .. } = webhook;
    let host = options.host(home);
    let secret: Option<Secret> = webhook.cluster.get(options.secret(home)).await?;
    let stored = secret.as_ref().and_then(Certificate::read);
    if let Some(certificate) = stored.filter(|certificate| !certificate.is_due(&host, Timestamp::now())) {
        return Ok(certificate);
    }
    let certificate = Certificate::issue(&host, Timestamp::now())?;
    let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": options.secret_name()}, "data": certificate.data()});
    match secret {
        Some(_) => writer.patch(options.secret(home), &object).await?,
        None => writer.create(SECRETS.within(Some(home)), &object).await?,
    }
    info!(host, "made a certificate for the webhook");
    Ok(certificate)
}

/// An eviction passes in silence if the API server can't reach the webhook. Only such a request can show that.
pub async fn check_the_way_in(webhook: &Webhook) {
    let gauge = &webhook.metrics.admission_reachable;
    let mut failures: u32 = 0;
    loop {
        let Some(namespace) = a_covered_namespace(webhook).filter(|_| leads(webhook)) else {
            gauge.reset();
            sleep(RETRY_AFTER).await;
            continue;
        };
        let answer = webhook.writer.dry_run_eviction(&namespace, PROBE).await;
        let is_reached = answer.is_err_and(|error| error.to_string().contains(PROBE_ANSWER));
        gauge.with_label_values::<&str>(&[]).set(is_reached.into());
        failures = if is_reached { 0 } else { failures.saturating_add(1) };
        // The first few are usual while the certificate is on its way.
        let is_lasting = failures >= 10;
        if failures == 10 {
            warn!("the API server does not reach the webhook, so evictions are not held");
        }
        sleep(if is_reached || is_lasting { READ_EVERY } else { RETRY_AFTER }).await;
    }
}

/// The operator may evict pods there, and the configuration selects it.
fn a_covered_namespace(webhook: &Webhook) -> Option<String> {
    let cache = webhook.watched.cache();
    let mut policies = cache.namespaces().flat_map(|namespace| namespace.policies());
    policies.find(|policy| policy.covers_removals()).map(|policy| policy.namespace.clone())
}
