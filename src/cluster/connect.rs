//! Finds the cluster as kubectl does. A [`Connection`] holds the flags that say where to look, and opens a [`Cluster`].

use std::path::PathBuf;
use std::time::Duration;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::Cluster;
use super::error::root_cause;

const REMEDY: &str = "pass --kubeconfig FILE, or set KUBECONFIG";

/// Why there is no client. A second line gives the remedy, where one is known.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no usable kubeconfig: {0}\n{REMEDY}")]
    NoKubeconfig(String),
    #[error("the kubeconfig can't be used: {0}\nchoose a context with --context, or {REMEDY}")]
    BadContext(String),
    #[error("the kubeconfig's credentials can't be used: {0}")]
    BadCredentials(String),
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE", env = "ONDELETE_KUBECONFIG")]
    kubeconfig: Option<PathBuf>,
    /// The context of the kubeconfig to use
    #[arg(long, global = true, value_name = "NAME", env = "ONDELETE_CONTEXT")]
    context: Option<String>,
}

impl Connection {
    /// Builds a client. No request is sent yet.
    pub async fn open(&self) -> Result<Cluster, ConnectError> {
        let mut config = self.config().await?;
        // [act-on-a-live-read] kube would retry a 429, 503 or 504 by itself. An eviction could then land minutes after
        // the read that allowed it.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        if let Ok(agent) = concat!("ondelete/", env!("CARGO_PKG_VERSION")).parse() {
            config.headers.push((http::header::USER_AGENT, agent));
        }
        Cluster::new(config).map_err(|error| ConnectError::BadCredentials(root_cause(&error)))
    }

    async fn config(&self) -> Result<Config, ConnectError> {
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        let file = match file {
            Ok(file) => file,
            Err(error) => return self.in_cluster().ok_or_else(|| no_kubeconfig(&error)),
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(file, &options).await;
        config.map_err(|error| ConnectError::BadContext(error.to_string()))
    }

    /// The pod's service account never stands in for a kubeconfig that was asked for.
    fn in_cluster(&self) -> Option<Config> {
        if self.kubeconfig.is_some() || self.context.is_some() || is_set("KUBECONFIG") {
            return None;
        }
        Config::incluster().ok()
    }
}

/// Keeps only the first line: the parser's excerpt of the file could show a credential.
fn no_kubeconfig(error: &KubeconfigError) -> ConnectError {
    let text = error.to_string();
    ConnectError::NoKubeconfig(text.lines().next().unwrap_or_default().to_owned())
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}
