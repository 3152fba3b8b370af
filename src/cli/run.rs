//! `ondelete run` puts the operator together from its flags, and runs it until a signal or the loss of the Lease.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::UnboundedReceiver;
use tracing::{info, warn};

use super::{Failure, names};
use crate::admission::{AdmissionOptions, Webhook};
use crate::api::DurationText;
use crate::cluster::cache::Change;
use crate::cluster::watch::Watched;
use crate::cluster::{Connection, Election, Fence, Writer};
use crate::operator::{Notifier, Operator};
use crate::policy::Capabilities;
use crate::reload::{ReloadOptions, Reloader};
use crate::runner::{Endpoint, StepOptions, StepRunner};
use crate::telemetry::{self, LogOptions, Metrics};

/// A Service goes on sending requests to a pod for a moment after that has been told to stop.
const SERVE_AFTER_STOP: Duration = Duration::from_secs(5);

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Watch only these namespaces; Roles in them are then enough [default: all]
    #[arg(long, env = "ONDELETE_WATCH_NAMESPACE", value_name = "A,B", value_delimiter = ',', value_parser = names::namespace)]
    watch_namespace: Vec<String>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, env = "ONDELETE_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS", value_parser = address)]
    listen: SocketAddr,
    /// Correct the status of OnDelete sets that have no policy, as mode StatusOnly does
    #[arg(long, env = "ONDELETE_REPAIR_UNMANAGED", value_parser = BoolishValueParser::new())]
    repair_unmanaged: bool,
    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long, env = "ONDELETE_LEADER_ELECT", value_parser = BoolishValueParser::new())]
    leader_elect: bool,
    /// The name of the Lease
    #[arg(long, env = "ONDELETE_LEASE_NAME", default_value = "ondelete", value_name = "NAME")]
    lease_name: String,
    /// The namespace of the Lease, and of the key for --reload [default: the pod's own, or that of the context]
    #[arg(long, env = "ONDELETE_LEASE_NAMESPACE", value_name = "NAME", value_parser = names::namespace)]
    lease_namespace: Option<String>,
    /// How long a standby waits for a leader that has gone silent
    #[arg(long, env = "ONDELETE_LEASE_DURATION", default_value = "15s", value_name = "DURATION", value_parser = lease_duration)]
    lease_duration: Duration,
    /// Post JSON here when a rollout starts, needs an approval, stalls, recovers or finishes
    // It is parsed later, since clap would quote a value that it refuses.
    #[arg(long, env = "ONDELETE_NOTIFY_URL", value_name = "URL", hide_env_values = true)]
    notify_url: Option<String>,
    #[command(flatten)]
    steps: StepOptions,
    /// Serve the admission webhook here, over TLS
    #[arg(long, env = "ONDELETE_ADMISSION_LISTEN", value_name = "ADDRESS", value_parser = address, requires = "reached_by")]
    #[arg(help_heading = "Drains and scale-downs")]
    admission_listen: Option<SocketAddr>,
    #[command(flatten)]
    admission: AdmissionOptions,
    #[command(flatten)]
    reload: ReloadOptions,
    #[command(flatten)]
    #[command(next_help_heading = "Logs")]
    logs: LogOptions,
}

/// Why the value of a flag is refused.
#[derive(Debug, thiserror::Error)]
enum FlagError {
    #[error("expected whole seconds from 1s to 1h")]
    LeaseDuration,
    #[error("expected an address and a port, such as 127.0.0.1:8080")]
    Address,
}

pub async fn run(args: Args, connection: &Connection, namespace: Option<String>) -> Result<(), Failure> {
    if namespace.is_some() {
        return Err(Failure::error("`run` takes no -n\nname the namespaces to watch with --watch-namespace"));
    }
    let receiver = args.notify_url.as_deref().map(receiver).transpose()?;
    args.logs.install();
    let stop = stop_signal().map_err(|error| Failure::Error(format!("signals can't be handled: {error}")))?;
    let cluster = connection.open().await.map_err(Failure::error)?;
    let fence = if args.leader_elect { Fence::standby() } else { Fence::default() };
    let metrics = Arc::new(Metrics::new(fence.clone()).map_err(Failure::error)?);
    let listener = listen(args.listen, "--listen").await?;
    let address = listener.local_addr().unwrap_or(args.listen);

    let (watched, changes) = Watched::new(cluster.clone());
    let scopes = scopes(&args.watch_namespace);
    let namespaces: Vec<String> = scopes.iter().flatten().cloned().collect();
    for scope in &scopes {
        watched.watch_everything(scope.as_deref());
    }
    tokio::spawn(telemetry::serve(listener, metrics.clone(), watched.clone()));
    info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");

    let home = args.lease_namespace.unwrap_or_else(|| cluster.default_namespace().to_owned());
    let election = args
        .leader_elect
        .then(|| Election::new(cluster.clone(), fence.clone(), home.clone(), args.lease_name, args.lease_duration));
    let writer = Writer::new(cluster.clone(), fence);
    let is_behind_a_service = args.admission.admission_service.is_some();
    if let Some(address) = args.admission_listen {
        let webhook = Webhook {
            options: args.admission,
            cluster: cluster.clone(),
            writer: writer.clone(),
            watched: watched.clone(),
            metrics: metrics.clone(),
            home: home.clone(),
            namespaces: namespaces.clone(),
        };
        tokio::spawn(webhook.run(listen(address, "--admission-listen").await?));
    }
    if args.reload.auto_reload_all && !args.reload.reload {
        warn!("--auto-reload-all does nothing without --reload");
    }
    let reloader = args.reload.reload.then(|| {
        Arc::new(Reloader::new(args.reload, cluster.clone(), writer.clone(), metrics.clone(), watched.clone(), home))
    });
    let others =
        Capabilities { admission: args.admission_listen.is_some(), reload: reloader.is_some(), ..Capabilities::ALL };
    let runner = Arc::new(StepRunner::new(args.steps, others, cluster.clone(), writer.clone(), metrics.clone()));
    let operator = Operator {
        cluster,
        writer,
        watched,
        namespaces,
        notifier: receiver.map(|receiver| Arc::new(Notifier::new(receiver, metrics.clone()))),
        metrics,
        repair_unmanaged: args.repair_unmanaged,
        runner,
        reloader,
        stopping: false.into(),
    };
    match election {
        Some(election) => lead(election, operator, changes, stop).await?,
        None => work(operator, changes, stop).await,
    }
    if is_behind_a_service {
        tokio::time::sleep(SERVE_AFTER_STOP).await;
    }
    info!("stopped");
    Ok(())
}

/// A Secret that was made from a file often ends in a line break.
fn receiver(url: &str) -> Result<Endpoint, Failure> {
    let refusal = "--notify-url is not an http or https URL\nits value is a secret, and so is not shown";
    Endpoint::parse(url.trim()).ok_or_else(|| Failure::error(refusal))
}

async fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener, Failure> {
    TcpListener::bind(address).await.map_err(|error| {
        Failure::Error(format!("can't listen on {address}: {error}\nchoose another address with {flag}"))
    })
}

/// Each namespace once, or else a single `None` for the whole cluster.
fn scopes(namespaces: &[String]) -> Vec<Option<String>> {
    let distinct: BTreeSet<&String> = namespaces.iter().filter(|name| !name.is_empty()).collect();
    if distinct.is_empty() {
        return vec![None];
    }
    distinct.into_iter().cloned().map(Some).collect()
}

/// Runs the operator, and the reloader beside it, until `stop`.
async fn work(operator: Operator, changes: UnboundedReceiver<Change>, stop: impl Future<Output = ()>) {
    let stop = stop.shared();
    let reloader = operator.reloader.clone();
    let scopes = scopes(&operator.namespaces);
    let reloads = OptionFuture::from(reloader.as_ref().map(|reloader| reloader.run(&scopes, stop.clone())));
    futures::join!(operator.run(changes, stop.clone()), reloads);
}

/// Waits for the Lease, and works for as long as it holds it.
async fn lead(
    mut election: Election,
    operator: Operator,
    mut changes: UnboundedReceiver<Change>,
    stop: impl Future<Output = ()>,
) -> Result<(), Failure> {
    let mut stop = std::pin::pin!(stop);
    let fence = operator.writer.fence.clone();
    // A standby keeps its caches warm, and starts with a look at everything.
    let ignore_changes = async {
        while let Some(change) = changes.recv().await {
            // Its webhook needs the zones.
            if operator.runner.capabilities.admission && matches!(change, Change::Spec | Change::Everything) {
                operator.watched.watch_what_policies_need();
            }
        }
    };
    let won = tokio::select! {
        () = election.win() => true,
        () = ignore_changes => false,
        () = &mut stop => false,
    };
    if won {
        tokio::select! {
            holder = election.hold() => return Err(Failure::No(format!("the Lease was lost to {holder}"))),
            () = work(operator, changes, stop) => {}
        }
    }
    fence.close();
    election.resign().await;
    Ok(())
}

fn lease_duration(text: &str) -> Result<Duration, FlagError> {
    let duration = DurationText::flag(text).map_err(|_| FlagError::LeaseDuration)?;
    if duration.subsec_nanos() != 0 || !(1..=3600).contains(&duration.as_secs()) {
        return Err(FlagError::LeaseDuration);
    }
    Ok(duration)
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Also takes `:8080`, and an IPv6 address without brackets, which is what `$(POD_IP):8080` expands to.
fn address(text: &str) -> Result<SocketAddr, FlagError> {
    if let Ok(address) = text.parse() {
        return Ok(address);
    }
    let (host, port) = text.rsplit_once(':').ok_or(FlagError::Address)?;
    let host = match host {
        "" => "0.0.0.0",
        "localhost" => "127.0.0.1",
        host => host,
    };
    let ip = host.parse().map_err(|_| FlagError::Address)?;
    let port = port.parse().map_err(|_| FlagError::Address)?;
    Ok(SocketAddr::new(ip, port))
}
