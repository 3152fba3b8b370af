//! Leader election on a Lease, by compare-and-swap. No clock of another machine is trusted.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::client::Verb;
use super::fence::{Fence, Moment};
use super::resource::LEASES;
use super::{ApiError, Cluster};
use crate::text::excerpt;

pub struct Election {
    cluster: Cluster,
    fence: Fence,
    namespace: String,
    name: String,
    identity: String,
    duration: Duration,
    /// The Lease as last written, while that is known to be the stored one.
    held: Option<Value>,
    /// Another's Lease as last seen, and when it would lapse by our own clock.
    rival: Option<(Value, Instant)>,
    last_error: String,
}

enum Outcome {
    Ours,
    Theirs(String),
}

impl Election {
    pub fn new(cluster: Cluster, fence: Fence, namespace: String, name: String, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "ondelete".into());
        // A restarted container must not mistake its predecessor's Lease for its own.
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()));
        Self { cluster, fence, namespace, name, identity, duration, held: None, rival: None, last_error: String::new() }
    }

    pub async fn win(&mut self) {
        let mut leader: Option<String> = None;
        loop {
            match self.attempt().await {
                Some(Outcome::Ours) => return info!(identity = self.identity, "leading"),
                Some(Outcome::Theirs(holder)) if leader.as_ref() != Some(&holder) => {
                    info!(holder, "standing by");
                    leader = Some(holder);
                }
                _ => {}
            }
            tokio::time::sleep((self.duration / 10).min(Duration::from_millis(500))).await;
        }
    }

    /// Renews until another process has the Lease, and returns its name. While renewals merely fail, the fence holds
    /// all writes back; a renewal that then passes proves that nobody has led meanwhile.
    pub async fn hold(&mut self) -> String {
        loop {
            tokio::time::sleep(self.duration / if self.held.is_some() { 5 } else { 15 }).await;
            if let Some(Outcome::Theirs(holder)) = self.attempt().await {
                self.fence.close();
                return holder;
            }
        }
    }

    /// Lets a standby start at once. All writes must have ended.
    pub async fn resign(&mut self) {
        let released = async {
            let mut lease = self.read().await?;
            if holder(&lease) == self.identity {
                lease["spec"]["holderIdentity"] = json!("");
                self.store(&lease).await?;
            }
            Ok::<(), ApiError>(())
        };
        if let Err(error) = released.await {
            warn!("the Lease was not given up, and will lapse: {error}");
        }
    }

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

    async fn claim(&mut self) -> Result<Outcome, ApiError> {
        let mut lease = match self.held.take() {
            Some(held) => held,
            None => self.read().await?,
        };
        let ours = holder(&lease) == self.identity;
        if !ours && let Some(holder) = self.rival_in_force(&lease) {
            return Ok(Outcome::Theirs(holder));
        }
        let (sent, now) = (Moment::now(), format!("{:.6}", Timestamp::now()));
        let spec = &mut lease["spec"];
        if !ours {
            spec["leaseTransitions"] = json!(spec["leaseTransitions"].as_i64().map_or(0, |count| count + 1));
            spec["acquireTime"] = json!(now);
        }
        spec["holderIdentity"] = json!(self.identity);
        spec["leaseDurationSeconds"] = json!(self.duration.as_secs());
        spec["renewTime"] = json!(now);
        self.held = Some(self.store(&lease).await?);
        self.rival = None;
        self.fence.extend(sent, self.duration);
        Ok(Outcome::Ours)
    }

    fn rival_in_force(&mut self, lease: &Value) -> Option<String> {
        let lasts =
            |lease: &Value| lease["spec"]["leaseDurationSeconds"].as_u64().map_or(self.duration, Duration::from_secs);
        match &self.rival {
            Some((seen, _)) if seen == lease => {}
            // Its holder does not know yet that it was deleted, and may have renewed it just before.
            Some((seen, _)) if !exists(lease) => self.rival = Some((lease.clone(), Instant::now() + lasts(seen))),
            _ if holder(lease).is_empty() => self.rival = None,
            _ => self.rival = Some((lease.clone(), Instant::now() + lasts(lease))),
        }
        self.rival.as_ref().filter(|(_, lapses)| Instant::now() < *lapses).map(|_| excerpt(holder(lease), 100))
    }

    async fn read(&self) -> Result<Value, ApiError> {
        match self.cluster.request(Verb::Get, LEASES.named(&self.namespace, &self.name), None, self.duration / 3).await
        {
            Err(error) if error.is_not_found() => {
                Ok(json!({"apiVersion": LEASES.api_version(), "kind": LEASES.kind, "metadata": {"name": self.name}}))
            }
            read => read,
        }
    }

    async fn store(&self, lease: &Value) -> Result<Value, ApiError> {
        let (verb, address) = match exists(lease) {
            true => (Verb::Update, LEASES.named(&self.namespace, &self.name)),
            false => (Verb::Create, LEASES.within(Some(&self.namespace))),
        };
        self.cluster.request(verb, address, Some(lease), self.duration / 3).await
    }
}

fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

fn exists(lease: &Value) -> bool {
    lease["metadata"]["resourceVersion"].is_string()
}
