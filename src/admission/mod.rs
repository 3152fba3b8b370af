//! The validating webhook, which holds evictions and scale-downs until their pod has had its turn.
//!
//! Every replica runs the `server`. It reads each request as a `review`, and a `judge` answers it by the rules of
//! `plan::admission`. What it shows the API server is its `identity`. The leader is also the `keeper` of the
//! `certificate` and of the webhook's `configuration`, and checks that the API server can reach it.

mod certificate;
mod configuration;
mod identity;
mod judge;
mod keeper;
mod options;
mod review;
mod server;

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
    /// Works for as long as the process runs.
    pub async fn run(self, listener: TcpListener) {
        let webhook = Arc::new(self);
        let identity = Arc::new(Identity::default());
        tokio::join!(
            server::serve(listener, identity.clone(), Judge::new(webhook.clone())),
            identity.follow(&webhook),
            keeper::keep_the_configuration(&webhook),
            keeper::check_the_way_in(&webhook),
        );
    }
}
