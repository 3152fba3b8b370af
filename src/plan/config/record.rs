//! Brings the record of one set up to a live read.

use jiff::{SignedDuration, Timestamp};

use super::staleness::{MARGIN, began_well_before, lasted_well_past, moments};
use crate::api::{ContentSpan, FollowedResource, SetConfig, Time};
use crate::backoff::after;
use crate::model::{ConfigReading, ResourceReading, SetReading, Workload};

const MOST_SPANS: usize = 8;
/// Stands for a settled digest whose span has been dropped. It is like no real one.
const FORGOTTEN: &str = "forgotten";

/// When the content of a reading counts as first seen. A pod's times are cut to seconds, so this is a whole one.
pub fn first_seen(reading: &ConfigReading) -> Time {
    Time::rounded(after(reading.received_at, SignedDuration::from_nanos(999_999_999)))
}

/// Returns whether there is new content.
pub fn update(record: &mut SetConfig, set: &SetReading, reading: &ConfigReading, workload: &Workload) -> bool {
    record.missing.clone_from(&set.missing);
    record.unreadable.clone_from(&set.unreadable);
    let Some(resources) = &set.resources else { return false };
    record.held = set.held;
    let has_a_new_key = record.key_id != set.key_id;
    record.key_id.clone_from(&set.key_id);

    let mut earlier = std::mem::take(&mut record.resources);
    let mut has_new_content = false;
    for read in resources {
        let is_it =
            |known: &mut FollowedResource| known.kind == read.kind && known.name == read.name && known.key == read.key;
        let known = earlier.extract_if(.., is_it).next();
        let known = if has_a_new_key { known.and_then(|known| under_the_new_key(known, read)) } else { known };
        let mut resource = FollowedResource {
            kind: read.kind.clone(),
            name: read.name.clone(),
            key: read.key.clone(),
            containers: read.containers.clone(),
            dropped: false,
            ..known.unwrap_or_default()
        };
        let was_followed = !resource.spans.is_empty();
        let before = resource.digest().map(str::to_owned);
        if let Some(version) = &read.version {
            resource.resource_version.clone_from(version);
        }
        if let Some(digest) = &read.digest {
            note_content(&mut resource, digest, reading, workload);
        }
        has_new_content |= was_followed && resource.digest().is_some_and(|digest| before.as_deref() != Some(digest));
        record.resources.push(resource);
    }
    // A deploy tool may put back the template that follows these, and its pods would then pass for current.
    if !has_a_new_key && workload.pods.iter().any(|pod| pod.is_outdated(&workload.set)) {
        record.resources.extend(earlier.into_iter().map(|resource| FollowedResource { dropped: true, ..resource }));
    }
    has_new_content
}

/// No two digests are alike under two keys. But a resource that has not been written has the same content, so its
/// rollout can go on.
fn under_the_new_key(mut known: FollowedResource, read: &ResourceReading) -> Option<FollowedResource> {
    let new = read.digest.as_ref().filter(|_| read.version.as_ref() == Some(&known.resource_version))?;
    let old = known.spans.last()?.digest.clone();
    let digests = known.spans.iter_mut().map(|span| &mut span.digest).chain([&mut known.settled]);
    for digest in digests.filter(|digest| **digest == old) {
        digest.clone_from(new);
    }
    Some(known)
}

fn note_content(resource: &mut FollowedResource, digest: &str, reading: &ConfigReading, workload: &Workload) {
    let still_there_at = Time::rounded(reading.sent_at);
    // Each write has its cost, so a span grows only when that settles the matter for some pod.
    let settles_a_pod = sights_needed(resource, workload).any(|needed_at| needed_at <= still_there_at.0);
    let digest = digest.to_owned();
    match resource.spans.last_mut() {
        None => {
            resource.settled.clone_from(&digest);
            resource.spans.push(ContentSpan { digest, since: None, until: still_there_at });
        }
        Some(last) if last.digest == digest => {
            if settles_a_pod {
                last.until = still_there_at;
            }
        }
        Some(_) => {
            let since = first_seen(reading);
            resource.spans.push(ContentSpan { digest, since: Some(since), until: since });
            while resource.spans.len() > MOST_SPANS {
                drop_the_oldest_span(resource, workload);
            }
        }
    }
}

/// Its pods are in doubt from now on. A return to its content would take them all, so it must not pass checkpoints.
fn drop_the_oldest_span(resource: &mut FollowedResource, workload: &Workload) {
    let oldest = resource.spans.remove(0);
    let had_pods = workload.pods.iter().any(|pod| !began_well_before(&resource.spans[0], pod.created));
    if had_pods && oldest.digest == resource.settled {
        FORGOTTEN.clone_into(&mut resource.settled);
    }
}

/// When today's content must be seen once more, for each pod that has started since it was last seen. Without that
/// sight the pod would be in doubt after a change that is taken back.
pub fn sights_needed(resource: &FollowedResource, workload: &Workload) -> impl Iterator<Item = Timestamp> {
    let is_open = |moment: &Timestamp| {
        resource.spans.last().is_some_and(|last| began_well_before(last, *moment) && !lasted_well_past(last, *moment))
    };
    let staying = workload.pods.iter().filter(|pod| !pod.terminating);
    staying.flat_map(|pod| moments(pod, resource)).filter(is_open).map(|moment| after(moment, MARGIN))
}
