//! Leader election on a Lease.
//!
//! Each process runs an [`Election`]. It takes the Lease by compare-and-swap, and every renewal extends its [`Fence`].
//! No clock of another machine is trusted: the Lease of a [`Rival`] lapses once it has stood unchanged for its whole
//! duration, by our own clock.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use tracing::{info, warn};

use super::client::or_missing;
use super::fence::{Fence, Moment};
use super::request::Request;
use super::resource::LEASES;
use super::{ApiError, Cluster};
use crate::text::excerpt;

/// A standby reads the Lease at least this often.
const LONGEST_POLL: Duration = Duration::from_millis(500);

/// This process's part in the election.
pub struct Election {
    cluster: Cluster,
    fence: Fence,
    namespace: String,
    name: String,
    identity: String,
    duration: Duration,
    /// The Lease as last written, while that is known to be the stored one.
    held: Option<Lease>,
    rival: Option<Rival>,
    last_error: String,
}

/// Another process's hold on the Lease.
struct Rival {
    /// The Lease as last seen.
    lease: Lease,
    lapses_at: Instant,
}

enum Outcome {
    Ours,
    /// Holds the identity of the leader.
    Theirs(String),
}

impl Election {
    pub fn new(cluster: Cluster, fence: Fence, namespace: String, name: String, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "ondelete".into());
        // A restarted container must not mistake its predecessor's Lease for its own.
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()));
        Self { cluster, fence, namespace, name, identity, duration, held: None, rival: None, last_error: String::new() }
    }

    /// Stands by until this process has the Lease.
    pub async fn win(&mut self) {
        let mut leader: Option<String> = None;
        loop {
            match self.attempt().await {
                Some(Outcome::Ours) => {
                    info!(identity = self.identity, "leading");
                    return;
                }
                Some(Outcome::Theirs(holder)) if leader.as_ref() != Some(&holder) => {
                    info!(holder, "standing by");
                    leader = Some(holder);
                }
                _ => {}
            }
            tokio::time::sleep((self.duration / 10).min(LONGEST_POLL)).await;
        }
    }

    /// Renews until another process has the Lease, and returns its name. While renewals merely fail, the fence holds
    /// all writes back; a renewal that then passes proves that nobody has led meanwhile.
    pub async fn hold(&mut self) -> String {
        loop {
            // A failed renewal is tried again sooner, and without a back-off: the Lease is running out.
            let pause = if self.held.is_some() { self.duration / 5 } else { self.duration / 15 };
            tokio::time::sleep(pause).await;
            if let Some(Outcome::Theirs(holder)) = self.attempt().await {
                self.fence.close();
                return holder;
            }
        }
    }

    /// Lets a standby start at once. All writes must have ended.
    pub async fn resign(&mut self) {
        if let Err(error) = self.release().await {
            warn!("the Lease was not given up, and will lapse: {error}");
        }
    }

    async fn release(&self) -> Result<(), ApiError> {
        let mut lease = self.read().await?;
        if holder(&lease) == self.identity {
            lease.spec.get_or_insert_default().holder_identity = Some(String::new());
            self.store(&lease).await?;
        }
        Ok(())
    }

    /// Claims the Lease once. A failure is logged once, however long it lasts.
    async fn attempt(&mut self) -> Option<Outcome> {
        match self.claim().await {
            Ok(outcome) => {
                self.last_error.clear();
                Some(outcome)
            }
            Err(error) => {
                if !error.is_conflict() && self.last_error != error.to_string() {
                    warn!(lease = self.name, "{error}; trying again until it works");
                    self.last_error = error.to_string();
                }
                None
            }
        }
    }

    /// Takes or renews the Lease, unless a rival has it.
    async fn claim(&mut self) -> Result<Outcome, ApiError> {
        let mut lease = match self.held.take() {
            Some(held) => held,
            None => self.read().await?,
        };
        let ours = holder(&lease) == self.identity;
        if !ours {
            self.observe_rival(&lease);
            if self.rival.as_ref().is_some_and(|rival| Instant::now() < rival.lapses_at) {
                return Ok(Outcome::Theirs(excerpt(holder(&lease), 100)));
            }
        }
        let sent = Moment::now();
        let now = MicroTime(Timestamp::now());
        let spec = lease.spec.get_or_insert_default();
        if !ours {
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            spec.acquire_time = Some(now.clone());
        }
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = Some(self.duration.as_secs().try_into().unwrap_or(i32::MAX));
        spec.renew_time = Some(now);
        self.held = Some(self.store(&lease).await?);
        self.rival = None;
        self.fence.extend(sent, self.duration);
        Ok(Outcome::Ours)
    }

    /// Starts the rival's time anew whenever the Lease has changed.
    fn observe_rival(&mut self, lease: &Lease) {
        let lasts = match &self.rival {
            Some(rival) if rival.lease == *lease => return,
            // Its holder does not know yet that it was deleted, and may have renewed it just before.
            Some(rival) if !exists(lease) => self.duration_of(&rival.lease),
            _ if holder(lease).is_empty() => {
                self.rival = None;
                return;
            }
            _ => self.duration_of(lease),
        };
        self.rival = Some(Rival { lease: lease.clone(), lapses_at: Instant::now() + lasts });
    }

    fn duration_of(&self, lease: &Lease) -> Duration {
        let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
        let seconds = seconds.and_then(|seconds| u64::try_from(seconds).ok());
        seconds.map_or(self.duration, Duration::from_secs)
    }

    /// Reads the Lease, or makes up a blank one if none is stored.
    async fn read(&self) -> Result<Lease, ApiError> {
        let request = Request::get(LEASES.named(&self.namespace, &self.name))?;
        let stored = or_missing(self.send(request).await)?;
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
        Ok(stored.unwrap_or(Lease { metadata, spec: None }))
    }

    /// Fails with a conflict if another process has written the Lease since it was read.
    async fn store(&self, lease: &Lease) -> Result<Lease, ApiError> {
        let params = PostParams::default();
        let request = if exists(lease) {
            Request::update(LEASES.named(&self.namespace, &self.name), &params, lease)?
        } else {
            Request::create(LEASES.within(Some(&self.namespace)), &params, lease)?
        };
        self.send(request).await
    }

    /// It does not wait out a `Retry-After`, in which the Lease could lapse.
    async fn send(&self, request: Request) -> Result<Lease, ApiError> {
        self.cluster.send_now(request, self.timeout()).await
    }

    /// A request that hangs must leave time for another before the Lease lapses.
    fn timeout(&self) -> Duration {
        self.duration / 3
    }
}

/// Empty if nobody holds it.
fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn exists(lease: &Lease) -> bool {
    lease.metadata.resource_version.is_some()
}
