//! Serves the policies that cover `Config`: it reads their sets' sources for them, and tells them of changes.
//!
//! Such a policy removes the pods itself, so nothing is ever written to its sets.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::reading::CoveredSet;
use super::reconcile::matching_names;
use super::schedule::Reloader;
use super::source::{Source, SourceId, SourceKind};
use super::store::{Change, Workloads};
use super::workload::{Workload, WorkloadId};
use crate::api::{Coverage, SetConfig};
use crate::cluster::{ApiError, cache, read};
use crate::model::{ConfigReading, Policy, SetReading, SetView};
use crate::text::excerpt;

/// Of all the sets of one policy. With eight spans each, the status stays within what etcd stores.
const MOST_RESOURCES: usize = 1000;
/// A source is held whole until its digests are taken, so this bounds memory too.
const CONCURRENCY: usize = 4;
const LONGEST_ERROR: usize = 400;

fn unreadable(name: &str, why: &str) -> SetReading {
    SetReading { name: name.to_owned(), unreadable: Some(excerpt(why, LONGEST_ERROR)), ..SetReading::default() }
}

impl Reloader {
    /// Reads the configuration of these sets of the policy. Each source is read once, however many sets use it.
    pub async fn read_for(&self, policy: &Policy, names: &[&str]) -> ConfigReading {
        let sent_at = Timestamp::now();
        let sets = match self.read_sets(policy, names).await {
            Ok(sets) => sets,
            Err(why) => names.iter().map(|name| unreadable(name, &why)).collect(),
        };
        ConfigReading { sent_at, received_at: Timestamp::now(), sets }
    }

    async fn read_sets(&self, policy: &Policy, names: &[&str]) -> Result<Vec<SetReading>, String> {
        let key = self.key().await.map_err(|error| format!("there is no key for the digests: {error}"))?;
        let mut readings: Vec<SetReading> = Vec::new();
        let mut sets: Vec<CoveredSet> = Vec::new();
        let reads: Vec<_> = names.iter().map(|name| self.read_set(policy, name)).collect();
        let outcomes: Vec<Result<Option<CoveredSet>, ApiError>> =
            stream::iter(reads).buffered(CONCURRENCY).collect().await;
        for (name, outcome) in names.iter().zip(outcomes) {
            match outcome {
                Ok(Some(set)) => sets.push(set),
                Ok(None) => readings.push(unreadable(name, &format!("{name} is gone"))),
                Err(error) => readings.push(unreadable(name, &format!("what {name} follows can't be read: {error}"))),
            }
        }
        if sets.iter().map(CoveredSet::size).sum::<usize>() > MOST_RESOURCES {
            return Err(format!("a policy can follow at most {MOST_RESOURCES} resources and keys, in all its sets"));
        }

        let sources: BTreeSet<SourceId> = sets.iter().flat_map(|set| set.sources.clone()).collect();
        let reads: Vec<_> = sources.iter().map(|source| self.read_source(&policy.namespace, source)).collect();
        let mut outcomes = stream::iter(reads).buffered(CONCURRENCY).zip(stream::iter(&sources));
        while let Some((outcome, source)) = outcomes.next().await {
            for set in &mut sets {
                set.take(key, source, outcome.as_ref().map(Option::as_ref).map_err(String::as_str));
            }
        }
        readings.extend(sets.into_iter().map(|set| set.finish(key)));
        Ok(readings)
    }

    async fn read_set(&self, policy: &Policy, name: &str) -> Result<Option<CoveredSet>, ApiError> {
        let id = WorkloadId { namespace: policy.namespace.clone(), kind: policy.kind().into(), name: name.to_owned() };
        let Some(workload) = self.cluster.get::<Workload>(id.address()).await? else { return Ok(None) };
        let matched = matching_names(&self.cluster, &id.namespace, &workload, &SourceKind::BUILT_IN).await?;
        // One that an expression has matched may be away for a moment, and come back with other content.
        let record = policy.status.config_of(name);
        let known = record.into_iter().flat_map(SetConfig::followed).filter(|known| !known.resource_version.is_empty());
        let known: Vec<SourceId> = known.filter_map(SourceId::of).collect();
        Ok(Some(CoveredSet::new(id, &workload, matched.into_iter().chain(known))))
    }

    /// A source whose changes no watch would tell of counts as unreadable, so that the status does not go false.
    async fn read_source(&self, namespace: &str, source: &SourceId) -> Result<Option<Source>, String> {
        let resource = source.kind.resource();
        if !self.options.reload_kinds.contains(&source.kind) {
            return Err(format!("the operator runs without {} in --reload-kinds", resource.plural));
        }
        if let Some(access) =
            self.informer.store().watches.covering(resource, namespace).and_then(|health| health.denied())
        {
            return Err(format!("not allowed to {access}"));
        }
        source.read(&self.cluster, namespace).await.map_err(|error| excerpt(&error.to_string(), LONGEST_ERROR))
    }

    /// Wakes each policy whose configuration a change concerns.
    pub(super) fn tell_policies(&self, workloads: &Workloads, change: &Change) {
        let policies: Vec<Arc<Policy>> = match change {
            Change::Source { namespace, source } => {
                let concerned = workloads.within(namespace).filter(|(_, interest)| interest.concerns(source));
                concerned.filter_map(|(id, _)| self.managing_policy(id)).collect()
            }
            Change::Workload { id, .. } => Vec::from_iter(self.managing_policy(id)),
            // At a start, one reading after the last list will do.
            Change::Everything if workloads.watches.all_tried() => {
                let cache = self.policies.cache();
                cache.namespaces().flat_map(|held| held.shared_policies()).cloned().collect()
            }
            Change::Everything | Change::Namespace(_) => Vec::new(),
        };
        for policy in policies.iter().filter(|policy| policy.follows_config()) {
            let change = cache::Change::Config { namespace: policy.namespace.clone(), policy: policy.name.clone() };
            self.policies.announce(change);
        }
    }

    /// A policy may have ceased to cover these sets, and their annotations then count again.
    pub fn policy_changed(&self, sets: &[Arc<SetView>]) {
        for set in sets {
            let id = WorkloadId { namespace: set.namespace.clone(), kind: set.kind.into(), name: set.name.clone() };
            self.informer.announce(Change::Workload { id, version: 0, mattered: false });
        }
    }

    /// Whether the cache has a policy that covers the workload. That saves reading it.
    pub(super) fn seems_covered(&self, id: &WorkloadId) -> bool {
        self.managing_policy(id).is_some_and(|policy| policy.covers(Coverage::Config))
    }

    /// The same by a live read, which must come before any write to a set.
    pub(super) async fn is_covered(&self, id: &WorkloadId, workload: &Workload) -> Result<bool, ApiError> {
        let Some(kind) = id.kind.as_set() else { return Ok(false) };
        let set =
            SetView { kind, name: id.name.clone(), labels: workload.metadata.labels.clone(), ..SetView::default() };
        match read::policies(&self.cluster, Some(&id.namespace)).await {
            Ok(policies) => Ok(policies.iter().any(|policy| policy.covers_in(Coverage::Config, &set))),
            Err(error) if error.is_not_found() => Ok(false),
            Err(error) => Err(error),
        }
    }
}
