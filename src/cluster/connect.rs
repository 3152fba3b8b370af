//! Finds the cluster as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::Cluster;
use super::error::root_cause;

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
    pub async fn open(&self) -> Result<Cluster, String> {
        let mut config = self.config().await?;
        // A retried eviction would land minutes later, on grounds that no longer hold.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        if let Ok(agent) = concat!("ondelete/", env!("CARGO_PKG_VERSION")).parse() {
            config.headers.push((http::header::USER_AGENT, agent));
        }
        Cluster::new(config)
            .map_err(|error| format!("the kubeconfig's credentials can't be used: {}", root_cause(&error)))
    }

    async fn config(&self) -> Result<Config, String> {
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        let remedy = "pass --kubeconfig FILE, or set KUBECONFIG";
        let file = match file {
            Ok(file) => file,
            Err(error) => {
                let asked_for = self.kubeconfig.is_some() || self.context.is_some() || is_set("KUBECONFIG");
                let in_cluster = (!asked_for).then(Config::incluster).and_then(Result::ok);
                // A parser's excerpt of the file could show a credential.
                let error = error.to_string();
                let cause = error.lines().next().unwrap_or_default();
                return in_cluster.ok_or_else(|| format!("no usable kubeconfig: {cause}\n{remedy}"));
            }
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(file, &options).await.map_err(|error| {
            format!("the kubeconfig can't be used: {error}\nchoose a context with --context, or {remedy}")
        })
    }
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}
