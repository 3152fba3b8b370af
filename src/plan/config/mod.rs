//! A policy that covers `Config`: its pods go when their ConfigMaps or Secrets have changed.
//!
//! A live read brings a *reading*, with a digest of each content. The `record` in the status keeps the *span* over
//! which each was seen, and `staleness` judges the pods by that. A stale pod counts as outdated, so the rest is an
//! ordinary rollout. This file says when the configuration must be read, and when it lets no pod go.

mod record;
mod remarks;
mod staleness;

use jiff::{SignedDuration, Timestamp};

use super::reasons::ConfigWait;
use super::{Draft, Reason, Slot, rollout};
use crate::api::{Cause, ConfigStatus, FollowedResource, PolicyStatus, SetConfig};
use crate::backoff::after;
use crate::model::{ConfigReading, Snapshot, Workload};
pub use remarks::remark;
pub use staleness::{has_abandoned_content, lacks_only_earlier_content, stale_resources};

/// How long after a change no pod goes. The extra second lets the API server's clock be a little behind ours.
pub const SETTLES_WITHIN: SignedDuration = SignedDuration::from_secs(staleness::MARGIN.as_secs() + 1);
/// No watch tells of a right that has been granted.
const RETRY_EVERY: SignedDuration = SignedDuration::from_secs(10);
/// The records that are kept of sets that are gone, since such a set may be created again over its pods.
const MOST_ABSENT_SETS: usize = 16;

fn own_workloads(snapshot: &Snapshot) -> impl Iterator<Item = &Workload> {
    snapshot.workloads.iter().filter(|workload| snapshot.policy.targets(&workload.set))
}

/// The records of the sets that the policy has now.
fn records<'s>(status: &'s PolicyStatus, snapshot: &'s Snapshot) -> impl Iterator<Item = &'s SetConfig> {
    own_workloads(snapshot).filter_map(|workload| status.config_of(&workload.set.name))
}

/// Puts a reading on record, if the snapshot has one, and asks for the next.
pub fn track(draft: &mut Draft) {
    let snapshot = draft.snapshot;
    if !snapshot.policy.follows_config() {
        draft.status.config = None;
        return;
    }
    if let Some(reading) = &snapshot.config
        && take_in(draft.status.config.get_or_insert_default(), reading, snapshot)
    {
        rollout::overtake_turns(draft, Cause::Config);
    }
    if let Some(changed_at) = draft.status.config_changed_at() {
        draft.wake_at(after(changed_at.0, SETTLES_WITHIN));
    }
    for workload in own_workloads(snapshot) {
        ask_for_a_reading(draft, workload);
    }
}

/// Returns whether there is new content.
fn take_in(config: &mut ConfigStatus, reading: &ConfigReading, snapshot: &Snapshot) -> bool {
    let mut absent = std::mem::take(&mut config.sets);
    let mut has_new_content = false;
    for workload in own_workloads(snapshot) {
        let name = &workload.set.name;
        let Some(set) = reading.sets.iter().find(|set| set.name == *name) else { continue };
        let known = absent.extract_if(.., |record| record.name == *name).next();
        let mut record = known.unwrap_or_else(|| SetConfig { name: name.clone(), ..SetConfig::default() });
        has_new_content |= record::update(&mut record, set, reading, workload);
        config.sets.push(record);
    }
    absent.truncate(MOST_ABSENT_SETS);
    config.sets.append(&mut absent);
    if has_new_content {
        let seen_at = record::first_seen(reading);
        if config.changed_at.is_none_or(|last| after(last.0, SETTLES_WITHIN) <= reading.received_at) {
            config.changing_since = Some(seen_at);
        }
        config.changed_at = Some(seen_at);
    }
    has_new_content
}

fn ask_for_a_reading(draft: &mut Draft, workload: &Workload) {
    let Some(record) = draft.status.config_of(&workload.set.name) else {
        draft.reads_config = true;
        return;
    };
    if record.unreadable.is_some() {
        draft.reads_config = true;
        return draft.wake_at(after(draft.now, RETRY_EVERY));
    }
    // What is missing can't be seen, and its watch tells of its return.
    let followed = record.followed().filter(|_| record.missing.is_none());
    let needed_at: Option<Timestamp> = followed.flat_map(|resource| record::sights_needed(resource, workload)).min();
    match (needed_at, &draft.snapshot.config) {
        (Some(needed_at), _) if draft.now < needed_at => draft.wake_at(needed_at),
        (Some(_), None) => draft.reads_config = true,
        // The moment has come during this very read.
        (Some(_), Some(_)) => draft.plan_again(),
        (None, _) => {}
    }
}

/// What keeps the policy from being Ready, whatever its pods have.
pub fn fault(draft: &Draft) -> Option<ConfigWait> {
    let missing = records(&draft.status, draft.snapshot).find_map(|record| record.missing.clone());
    let unreadable = || records(&draft.status, draft.snapshot).find_map(|record| record.unreadable.clone());
    missing.map(ConfigWait::Missing).or_else(|| unreadable().map(ConfigWait::Unreadable))
}

/// No pod goes for a replacement that could not start, or that would be stale itself: `[content-goes-by-time]`.
pub fn lets_go(draft: &Draft, slot: &Slot) -> Result<(), Reason> {
    // A drain or a scale-down is someone else's decision.
    if slot.awaits_a_drainer() || !slot.stays() {
        return Ok(());
    }
    if let Some(fault) = fault(draft) {
        return Err(Reason::Config(fault));
    }
    let changed_at = draft.status.config_changed_at();
    if changed_at.is_none_or(|changed_at| after(changed_at.0, SETTLES_WITHIN) <= draft.now) {
        return Ok(());
    }
    let is_the_latest =
        |resource: &&FollowedResource| resource.spans.last().is_some_and(|span| span.since == changed_at);
    let resources = records(&draft.status, draft.snapshot).flat_map(SetConfig::followed);
    let latest = resources.filter(is_the_latest).map(FollowedResource::title).next();
    Err(Reason::Config(ConfigWait::Settling(latest.unwrap_or_else(|| "the configuration".to_owned()))))
}

/// Whether each content is that with which the policy was last Ready.
pub fn is_settled(status: &PolicyStatus, snapshot: &Snapshot) -> bool {
    let mut resources = records(status, snapshot).flat_map(SetConfig::followed);
    resources.all(|resource| resource.digest().is_none_or(|digest| digest == resource.settled))
}

/// Notes that every pod has today's content. That says nothing of a set that is away, or of a dropped resource.
pub fn settle(draft: &mut Draft) {
    let is_own = |record: &&mut SetConfig| own_workloads(draft.snapshot).any(|own| own.set.name == record.name);
    let records = draft.status.config.iter_mut().flat_map(|config| &mut config.sets).filter(is_own);
    for resource in records.flat_map(|record| &mut record.resources).filter(|resource| !resource.dropped) {
        if let Some(digest) = resource.digest().map(str::to_owned) {
            resource.settled = digest;
        }
    }
}
