//! Judges a pod by when it started: `[content-goes-by-time]`.
//!
//! A pod's *moments* are its creation, and the latest start of each container that consumes a resource. It is *stale*
//! unless each of them lies well inside a span of today's content.

use jiff::{SignedDuration, Timestamp};

use crate::api::{ContentSpan, FollowedResource, SetConfig};
use crate::backoff::after;
use crate::model::PodView;

/// A kubelet learns of new content a little late, and clocks differ a little.
pub const MARGIN: SignedDuration = SignedDuration::from_secs(5);

pub fn moments(pod: &PodView, resource: &FollowedResource) -> impl Iterator<Item = Timestamp> {
    let consumes = |name: &str| resource.containers.is_empty() || resource.containers.iter().any(|own| own == name);
    let starts = pod.starts.iter(pod.created).filter(move |(name, _)| consumes(name));
    starts.map(|(_, at)| at).chain([pod.created])
}

pub fn began_well_before(span: &ContentSpan, moment: Timestamp) -> bool {
    span.since.is_none_or(|since| after(since.0, MARGIN) <= moment)
}

pub fn lasted_well_past(span: &ContentSpan, moment: Timestamp) -> bool {
    after(moment, MARGIN) <= span.until.0
}

/// The digest of the content at that moment, if there is no doubt about it.
fn digest_at(spans: &[ContentSpan], moment: Timestamp) -> Option<&str> {
    let index = spans.iter().rposition(|span| began_well_before(span, moment))?;
    let is_todays = index + 1 == spans.len();
    (is_todays || lasted_well_past(&spans[index], moment)).then(|| spans[index].digest.as_str())
}

fn lacks(pod: &PodView, resource: &FollowedResource) -> bool {
    let Some(today) = resource.digest() else { return false };
    moments(pod, resource).any(|moment| digest_at(&resource.spans, moment) != Some(today))
}

/// The resources whose content the pod may lack, as in "Secret login". Each is named once.
pub fn stale_resources(pod: &PodView, config: &SetConfig) -> Vec<String> {
    let mut titles: Vec<String> =
        config.followed().filter(|resource| lacks(pod, resource)).map(FollowedResource::title).collect();
    titles.dedup();
    titles
}

/// Whether the pod may have started with content that came after the settled one, and has been given up since.
pub fn has_abandoned_content(pod: &PodView, config: &SetConfig) -> bool {
    config.followed().filter(|resource| lacks(pod, resource)).any(|resource| {
        let spans = &resource.spans;
        let is_abandoned =
            |span: &ContentSpan| span.digest != resource.settled && Some(&*span.digest) != resource.digest();
        let settled_at = spans.iter().position(|span| span.digest == resource.settled);
        let later = settled_at.map_or(0, |index| index + 1)..spans.len();
        let mut abandoned = later.filter(|index| is_abandoned(&spans[*index]));
        abandoned.any(|index| moments(pod, resource).any(|moment| may_lie_in(spans, index, moment)))
    })
}

/// Whether all that the pod lacks is content that was there before its own first came up.
pub fn lacks_only_earlier_content(pod: &PodView, config: &SetConfig) -> bool {
    let mut lacked = config.followed().filter(|resource| lacks(pod, resource)).peekable();
    let is_back = |resource: &FollowedResource| {
        let spans = &resource.spans;
        let first = |digest: Option<&str>| spans.iter().position(|span| Some(&*span.digest) == digest);
        let mut later = (0..spans.len()).filter(|index| first(Some(&spans[*index].digest)) > first(resource.digest()));
        later.any(|index| moments(pod, resource).any(|moment| may_lie_in(spans, index, moment)))
    };
    lacked.peek().is_some() && lacked.all(is_back)
}

/// Whether the resource has been deleted, and the pod may have started before that.
pub fn keeps_deleted_content(pod: &PodView, resource: &FollowedResource) -> bool {
    let absence = resource.spans.last().filter(|_| resource.digest().is_none());
    absence.is_some_and(|span| !began_well_before(span, pod.created))
}

/// A content may have been there from the last sight of the one before it, until the first of the next.
fn may_lie_in(spans: &[ContentSpan], index: usize, moment: Timestamp) -> bool {
    let is_earlier = match index.checked_sub(1) {
        Some(before) => lasted_well_past(&spans[before], moment),
        None => spans[index].since.is_some_and(|since| after(moment, MARGIN) <= since.0),
    };
    !is_earlier && spans.get(index + 1).is_none_or(|next| !began_well_before(next, moment))
}
