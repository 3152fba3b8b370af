//! The validating webhook, which holds evictions and scale-downs until their pod has had its turn.
//!
//! Every replica runs the `server`. It reads each request as a `review`, and a `judge` answers it by the rules of
//! `plan::admission`. What it shows the API server is its `identity`. The leader is also the `keeper` of the
//! `certificate` and of the webhook's `configuration`, and checks the `way_in` from the API server.

mod certificate;
mod configuration;
mod identity;
mod judge;
mod keeper;
mod options;
mod review;
mod server;
mod way_in;

use std::sync::Arc;

use tokio::net::TcpListener;

use crate::cluster::watch::Watched;
use crate::cluster::{Cluster, Writer};
use crate::telemetry::Metrics;
use identity::Identity;
use judge::Judge;
pub use options::AdmissionOptions;

/// What the parts of the webhook share.
pub struct Webhook {
    pub options: AdmissionOptions,
    pub cluster: Cluster,
    /// It writes only while this replica leads.
    pub writer: Writer,
    pub watched: Arc<Watched>,
    pub metrics: Arc<Metrics>,
    /// The operator's own namespace.
    pub home: String,
    /// The namespaces that are watched. Empty for all.
    pub namespaces: Vec<String>,
}

impl Webhook {
    fn leads(&self) -> bool {
        self.writer.fence.allowance().is_some()
    }

    /// Works for as long as the process runs.
    pub async fn run(self, listener: TcpListener) {
        let webhook = Arc::new(self);
        let identity = Arc::new(Identity::default());
        let configuration_changes = webhook.cluster.changes_of(webhook.options.configuration());
        let makes_its_certificate = webhook.options.admission_cert_dir.is_none();
        let secret_changes =
            makes_its_certificate.then(|| webhook.cluster.changes_of(webhook.options.secret(&webhook.home)));
        let both = [Some(configuration_changes.clone()), secret_changes.clone()].into_iter().flatten().collect();
        tokio::join!(
            server::serve(listener, identity.clone(), Judge::new(webhook.clone())),
            identity.follow(&webhook, secret_changes),
            keeper::keep_the_configuration(&webhook, both),
            way_in::check(&webhook, configuration_changes),
        );
    }
}
