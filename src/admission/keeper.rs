//! The leader's part: it renews the certificate, and keeps the configuration current.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};

use super::Webhook;
use super::certificate::Certificate;
use super::configuration::{Stored, Wanted, name_of, own_entry};
use super::review::Entry;
use crate::cluster::ApiError;
use crate::cluster::resource::SECRETS;

/// A scale-down is held only once the configuration names its set. A look at the cache costs no request.
const LOOK_EVERY: Duration = Duration::from_millis(100);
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

/// Someone else may change the configuration or the Secret, and `changes` tell of that.
pub async fn keep_the_configuration(webhook: &Webhook, mut changes: Vec<watch::Receiver<()>>) {
    let mut applied = Applied::default();
    let mut last_wanted: Option<Wanted> = None;
    let mut last_error: Option<String> = None;
    let mut certificate: Option<Certificate> = None;
    let host = webhook.options.host(&webhook.home);
    loop {
        sleep(if last_error.is_some() { RETRY_AFTER } else { LOOK_EVERY }).await;
        // A cache that is being filled would make it seem that no set is covered.
        if !webhook.leads() || !webhook.watched.cache().filled() {
            continue;
        }
        let wanted = Wanted::of(&webhook.watched.cache());
        let has_changed = changes.iter().any(|changes| changes.has_changed().unwrap_or_default());
        let is_due = certificate.as_ref().is_some_and(|certificate| certificate.is_due(&host, Timestamp::now()));
        if last_wanted.as_ref() == Some(&wanted) && !has_changed && !is_due && last_error.is_none() {
            continue;
        }
        changes.iter_mut().for_each(watch::Receiver::mark_unchanged);
        let outcome = apply(webhook, &wanted, &mut applied).await;
        let error = outcome.as_ref().err().map(KeepError::to_string);
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            warn!("the webhook can't be set up: {error}");
        }
        certificate = outcome.ok().flatten();
        last_wanted = Some(wanted);
        last_error = error;
    }
}

/// Gives the certificate, unless someone else keeps that.
async fn apply(webhook: &Webhook, wanted: &Wanted, applied: &mut Applied) -> Result<Option<Certificate>, KeepError> {
    let options = &webhook.options;
    let stored: Option<Stored> = webhook.cluster.get(options.configuration()).await?;
    let shipped = || stored.as_ref()?.evictions().map(|entry| json!(entry));
    let evictions = own_entry(options, &webhook.namespaces).or_else(shipped);
    let evictions = evictions.ok_or_else(|| KeepError::NotShipped(options.admission_configuration.clone()))?;
    let trusted = stored.as_ref().map(Stored::trusted).unwrap_or_default();
    let certificate = match options.admission_cert_dir {
        Some(_) => None,
        None => Some(certificate(webhook).await?),
    };
    let bundle = certificate.as_ref().map(|certificate| certificate.bundle(&trusted));
    let now = Applied {
        object: wanted.to_apply(options, &evictions, bundle),
        version: stored.and_then(|stored| stored.version()),
    };
    if now != *applied {
        let stored: Stored = webhook.writer.apply(options.configuration(), &now.object).await?;
        *applied = Applied { version: stored.version(), ..now };
    }
    Ok(certificate)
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
