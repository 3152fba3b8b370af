//! Judges a policy that covers `Config`, by what each pod has really read: `[content-goes-by-time]`.
//!
//! The operator can't know of content that came and went while it did not look. So this keeps its *sights*: what each
//! live read found on which a stored status rests.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Truth;
use super::truth::TargetSet;
use crate::model::Policy;
use crate::simulation::history::Health;
use crate::simulation::milestones::Milestones;
use crate::simulation::world::pod::Pod;
use crate::simulation::world::secret::Content;
use crate::simulation::world::set::Set;
use crate::simulation::{Verdict, require, seconds};

const MARGIN_SECONDS: i64 = 5;
/// The margin, and a second at each end for times that are cut to seconds.
const BEYOND_DOUBT_SECONDS: i64 = 7;
const CONTENTS_KEPT: usize = 8;

/// Sights of one content, with no sight of another between them.
struct Spell {
    content: Content,
    versions: Vec<usize>,
    first: Timestamp,
    last: Timestamp,
}

/// The spells of each set, by its name.
#[derive(Default)]
pub struct Contents(BTreeMap<String, Vec<Spell>>);

fn moments(pod: &Pod) -> impl Iterator<Item = Timestamp> {
    pod.last_started.into_iter().chain([pod.created])
}

impl Contents {
    fn spells(&self, set: &Set) -> &[Spell] {
        self.0.get(&set.view.name).map_or(&[], Vec::as_slice)
    }

    pub fn note_reading(&mut self, policy: &Policy, truth: &Truth) {
        let sets = truth.target_sets(policy).filter(|_| policy.follows_config());
        for target in sets.filter(|target| !target.set.orphaned && !target.set.secret.is_missing) {
            let secret = &target.set.secret;
            let spells = self.0.entry(target.name().to_owned()).or_default();
            match spells.last_mut().filter(|spell| spell.content == secret.content()) {
                // A set that has yet to adopt its pods shows none.
                Some(spell) if !target.is_observed() => spell.versions.push(secret.version()),
                Some(spell) => {
                    spell.versions.push(secret.version());
                    spell.last = truth.now;
                }
                None => {
                    let versions = vec![secret.version()];
                    spells.push(Spell { content: secret.content(), versions, first: truth.now, last: truth.now });
                }
            }
        }
    }

    /// Checks a policy that says Ready.
    pub fn check_delivered(&self, policy: &Policy, truth: &Truth) -> Verdict {
        for target in truth.target_sets(policy).filter(|target| policy.follows_config() && !target.set.orphaned) {
            let secret = &target.set.secret;
            require(!secret.is_missing, "[content-goes-by-time] Ready, and the Secret is missing")?;
            let was_seen =
                |version: &usize| self.spells(target.set).iter().any(|spell| spell.versions.contains(version));
            let read = target.pods_in_slots().filter_map(|pod| pod.last_started).map(|at| secret.version_at(at));
            let all_have_it = read.filter(was_seen).all(|version| secret.content_of(version) == secret.content());
            require(all_have_it, "[content-goes-by-time] Ready, and a pod has other content")?;
        }
        Ok(())
    }

    /// Whether the sights leave no doubt that the pod has today's content.
    fn is_surely_current(&self, set: &Set, pod: &Pod) -> bool {
        let spells = self.spells(set);
        let doubt = seconds(BEYOND_DOUBT_SECONDS);
        moments(pod).all(|moment| {
            spells.iter().enumerate().rev().take(CONTENTS_KEPT).any(|(index, spell)| {
                let had_begun = index == 0 || spell.first + doubt <= moment;
                let went_on = index + 1 == spells.len() || moment + doubt <= spell.last;
                spell.content == set.secret.content() && had_begun && went_on
            })
        })
    }

    /// Judges a removal of the operator's own.
    pub fn check_removal(&self, policy: &Policy, pod_uid: &str, truth: &Truth, reached: &mut Milestones) -> Verdict {
        let Some((set, pod)) = truth.find_pod(pod_uid).filter(|_| policy.follows_config()) else { return Ok(()) };
        let target = TargetSet { truth, policy, set };
        if !set.has_slot(pod.ordinal) {
            return Ok(());
        }
        require(!set.secret.is_missing, "[content-goes-by-time] removed a pod while its Secret was missing")?;
        let spells = self.spells(set);
        let has_settled = spells.iter().skip(1).all(|spell| spell.first + seconds(MARGIN_SECONDS) <= truth.now);
        require(has_settled, "[content-goes-by-time] removed a pod just after a change")?;
        if target.is_outdated(pod) || target.is_requested(pod) || pod.was_prepared && pod.health != Health::Ready {
            return Ok(());
        }
        require(!self.is_surely_current(set, pod), "[removal-needs-a-cause] removed a pod that had the content")?;
        reached.insert("removed a stale pod");
        let is_current = |other: &&Pod| !target.is_outdated(other) && self.is_surely_current(set, other);
        if target.pods_in_slots().filter(is_current).any(|other| other.created < spells[spells.len() - 1].first) {
            reached.insert("spared a pod whose content had come back");
        }

        let one_fails = target.pods_in_slots().filter(is_current).any(|other| other.health == Health::Crashing);
        let may_have_it = |other: &Pod| {
            other
                .last_started
                .is_some_and(|at| set.secret.content_of(set.secret.version_at(at)) == set.secret.content())
        };
        let one_works = target.pods_in_slots().any(|other| other.health == Health::Ready && may_have_it(other));
        let is_fed = pod.serves() && one_fails && !one_works && set.secret.content().health == Health::Crashing;
        require(!is_fed, "[no-failing-revision] fed a pod to content that fails")
    }
}
