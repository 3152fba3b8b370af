//! The certificate that this replica serves. It follows the Secret, or the files that cert-manager keeps.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;
use tracing::{info, warn};

use super::Webhook;
use super::certificate::{Certificate, NotAPair, key_pair};
use super::configuration::Stored;
use crate::cluster::ApiError;

const READ_EVERY: Duration = Duration::from_secs(10);
/// Until it has a certificate, it can answer nobody.
const FIRST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Pair(#[from] NotAPair),
    #[error("{path}: {error}")]
    File { path: String, error: std::io::Error },
}

/// Whether this replica serves the certificate that it has just read.
enum Served {
    Latest,
    NotYet,
}

#[derive(Debug, Default)]
pub struct Identity(Mutex<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current()
    }
}

impl Identity {
    fn current(&self) -> Option<Arc<CertifiedKey>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn adopt(&self, key: CertifiedKey) {
        if self.current().is_none_or(|current| current.cert != key.cert) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(key));
            info!("the webhook serves a new certificate");
        }
    }

    /// Reads the Secret when it changes, and files again and again. A certificate that can't be read leaves the last
    /// one in use.
    pub async fn follow(&self, webhook: &Webhook, mut secret_changes: Option<watch::Receiver<()>>) {
        let mut trusted_before = String::new();
        let mut last_error: Option<String> = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let outcome = match &webhook.options.admission_cert_dir {
                Some(directory) => self.read_files(directory),
                None => self.read_secret(webhook, &mut trusted_before).await,
            };
            let is_current = matches!(outcome, Ok(Served::Latest));
            let error = outcome.err().map(|error| error.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                warn!("the webhook's certificate can't be read: {error}");
            }
            last_error = error;
            if let Some(changes) = secret_changes.as_mut().filter(|_| is_current) {
                _ = changes.changed().await;
                continue;
            }
            pause = if self.current().is_some() { READ_EVERY } else { pause.mul_f32(1.2).min(READ_EVERY / 5) };
            tokio::time::sleep(pause).await;
        }
    }

    fn read_files(&self, directory: &Path) -> Result<Served, ReadError> {
        let read = |name: &str| {
            let path = directory.join(name);
            std::fs::read(&path).map_err(|error| ReadError::File { path: path.display().to_string(), error })
        };
        self.adopt(key_pair(&read("tls.crt")?, &read("tls.key")?)?);
        Ok(Served::Latest)
    }

    /// A new certificate is served only once it was trusted at the read before, so that every API server knows it.
    async fn read_secret(&self, webhook: &Webhook, trusted_before: &mut String) -> Result<Served, ReadError> {
        let secret: Option<Secret> = webhook.cluster.get(webhook.options.secret(&webhook.home)).await?;
        let Some(certificate) = secret.as_ref().and_then(Certificate::read) else { return Ok(Served::NotYet) };
        let key = certificate.key_pair()?;
        if self.current().is_none_or(|current| current.cert == key.cert) || trusted_before.contains(&certificate.pem) {
            self.adopt(key);
            return Ok(Served::Latest);
        }
        let configuration: Option<Stored> = webhook.cluster.get(webhook.options.configuration()).await?;
        *trusted_before = configuration.map(|stored| stored.trusted()).unwrap_or_default();
        Ok(Served::NotYet)
    }
}
