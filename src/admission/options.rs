//! The flags that say how the API server reaches the webhook.

use std::path::PathBuf;

use http::Uri;

use crate::cluster::resource::{Address, SECRETS, WEBHOOK_CONFIGURATIONS};

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Drains and scale-downs")]
#[command(group = clap::ArgGroup::new("reached_by").args(["admission_service", "admission_url"]).requires("admission_listen"))]
pub struct AdmissionOptions {
    /// In a cluster: the Service in front of the webhook, in the Lease's namespace
    #[arg(long, env = "ONDELETE_ADMISSION_SERVICE", value_name = "NAME")]
    pub admission_service: Option<String>,
    /// Outside a cluster: where the API server reaches the webhook. The operator then applies the configuration itself
    #[arg(long, env = "ONDELETE_ADMISSION_URL", value_name = "URL", value_parser = url)]
    pub admission_url: Option<Uri>,
    /// The name of the ValidatingWebhookConfiguration
    #[arg(long, env = "ONDELETE_ADMISSION_CONFIGURATION", value_name = "NAME", default_value = "ondelete")]
    pub admission_configuration: String,
    /// Serve tls.crt and tls.key from here, as cert-manager keeps them, and make no certificate
    #[arg(long, env = "ONDELETE_ADMISSION_CERT_DIR", value_name = "DIR", requires = "admission_service")]
    pub admission_cert_dir: Option<PathBuf>,
    /// With --admission-url: what becomes of an eviction while the operator is away [default: Ignore]
    #[arg(long, env = "ONDELETE_ADMISSION_EVICTION_FAILURE_POLICY", value_name = "POLICY", value_parser = ["Ignore", "Fail"], requires = "admission_url")]
    pub admission_eviction_failure_policy: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("expected https://HOST:PORT and nothing more, such as https://127.0.0.1:9443")]
struct NotAnOrigin;

fn url(text: &str) -> Result<Uri, NotAnOrigin> {
    let url: Uri = text.parse().map_err(|_| NotAnOrigin)?;
    let is_bare = url.path() == "/" && url.query().is_none() && !text.contains(['@', '#']);
    if url.scheme_str() == Some("https") && is_bare { Ok(url) } else { Err(NotAnOrigin) }
}

impl AdmissionOptions {
    /// The name by which the API server calls, which the certificate must have.
    pub(super) fn host(&self, home: &str) -> String {
        match self.admission_url.as_ref().and_then(Uri::host) {
            Some(host) => host.trim_matches(['[', ']']).to_owned(),
            None => format!("{}.{home}.svc", self.admission_service.as_deref().unwrap_or_default()),
        }
    }

    pub(super) fn secret_name(&self) -> String {
        match &self.admission_service {
            Some(service) => format!("{service}-tls"),
            None => format!("{}-admission-tls", self.admission_configuration),
        }
    }

    pub(super) fn secret(&self, home: &str) -> Address {
        SECRETS.named(home, &self.secret_name())
    }

    pub(super) fn configuration(&self) -> Address {
        WEBHOOK_CONFIGURATIONS.cluster_wide(&self.admission_configuration)
    }
}
