//! The words and the removal rules of docs/safety.md and docs/fleet.md, for one set. Nothing here calls the planner.

use jiff::SignedDuration;

use super::{Ledger, Truth, is_valid};
use crate::api::{AmountText, DurationText, Mode, Removal};
use crate::model::Policy;
use crate::simulation::history::Health;
use crate::simulation::world::pod::Pod;
use crate::simulation::world::set::Set;
use crate::simulation::{require, seconds};

pub fn duration(text: &DurationText) -> SignedDuration {
    seconds(text.0.trim_end_matches('s').parse().expect("whole seconds"))
}

/// One set under one policy.
pub struct TargetSet<'a> {
    pub truth: &'a Truth,
    pub policy: &'a Policy,
    pub set: &'a Set,
}

impl TargetSet<'_> {
    pub fn budget(&self) -> usize {
        match &self.policy.spec.max_unavailable {
            AmountText::Number(count) => *count as usize,
            AmountText::Text(text) => {
                (self.set.view.replicas * text.trim_end_matches('%').parse::<usize>().expect("a percentage") / 100)
                    .max(1)
            }
        }
    }

    fn min_ready(&self) -> SignedDuration {
        seconds(self.set.view.min_ready_seconds.max(self.policy.spec.min_ready_seconds.into()))
    }

    pub fn age(&self, pod: &Pod) -> SignedDuration {
        self.truth.now.duration_since(pod.since)
    }

    pub fn outdated(&self, pod: &Pod) -> bool {
        pod.view.revision != self.set.view.update_revision
    }

    pub fn held(&self, pod: &Pod) -> bool {
        pod.ordinal < self.set.view.first_ordinal + self.policy.spec.partition as usize
    }

    pub fn staying(&self, ordinal: usize) -> Option<&Pod> {
        self.set.pod(ordinal).filter(|pod| !pod.view.terminating && !self.truth.removed.contains(&pod.view.uid))
    }

    pub fn available(&self, ordinal: usize) -> bool {
        self.staying(ordinal).is_some_and(|pod| pod.health == Health::Ready && self.age(pod) >= self.min_ready())
    }

    fn observed(&self) -> bool {
        self.set.view.observed_generation == self.set.view.generation
    }

    fn departing(&self) -> bool {
        self.set.pods.iter().any(|pod| !self.set.has_slot(pod.ordinal))
    }

    pub fn verified(&self) -> bool {
        self.observed()
            && !self.departing()
            && self.set.slots().all(|ordinal| self.available(ordinal))
            && !self.set.pods.iter().any(|pod| self.outdated(pod))
    }

    /// A pod's times tell only of its last spell of readiness, and only to the second.
    fn failed_replacement(&self, ledger: &Ledger, pod: &Pod) -> bool {
        let own = self.set.slot_name(pod.ordinal);
        ledger.claimed.iter().any(|(slot, serial)| *slot == own && *serial < pod.serial)
            && pod.last_ready_for < self.min_ready().max(seconds(2)) + seconds(1)
    }

    fn broken(&self, ledger: &Ledger, pod: &Pod) -> bool {
        let spec = &self.policy.spec;
        let beyond_help = match pod.health {
            Health::Ready => false,
            Health::Unready => spec.replace_unready || self.failed_replacement(ledger, pod),
            _ => true,
        };
        beyond_help && self.outdated(pod) && self.age(pod) >= duration(&spec.broken_after)
    }

    /// Broken beyond doubt, and free to go.
    fn overdue(&self, pod: &Pod) -> bool {
        let patience = duration(&self.policy.spec.broken_after) + seconds(1);
        !pod.view.running && self.outdated(pod) && !self.held(pod) && self.age(pod) >= patience
    }

    /// An unscheduled pod or an empty slot has a zone only by the policy's own record of the pod before.
    fn known_zone(&self, ledger: &Ledger, ordinal: usize) -> Result<char, usize> {
        let scheduled = self.set.pod(ordinal).is_some_and(|pod| !pod.view.node.is_empty());
        let on_record = || ledger.claimed.iter().any(|(slot, _)| *slot == self.set.slot_name(ordinal));
        if scheduled || on_record() { self.set.zone(ordinal) } else { Err(ordinal) }
    }

    /// For the removal of a Ready pod.
    fn one_place_at_a_time(&self, ledger: &Ledger, pod: &Pod) -> Result<Vec<&'static str>, String> {
        let mut milestones = Vec::new();
        for other in self.truth.target_sets(self.policy).filter(|other| other.set.view.uid != self.set.view.uid) {
            let whole = !other.departing() && other.set.slots().all(|ordinal| other.available(ordinal));
            require(whole, "[one-set-at-a-time] removed a Ready pod while another set is not whole")?;
            require(other.observed(), "[one-set-at-a-time] removed a Ready pod while another set is not observed")?;
            milestones.push("removed a Ready pod of one of several sets");
        }
        let zone = self.set.zone(pod.ordinal);
        let zoned = self.policy.spec.topology_key.is_some();
        for down in self.set.slots().filter(|ordinal| *ordinal != pod.ordinal && !self.available(*ordinal)) {
            let same_zone = self.known_zone(ledger, down) == zone;
            require(
                !zoned || same_zone,
                "[one-zone-at-a-time] removed a Ready pod while another zone has an unavailable slot",
            )?;
            milestones.extend(zoned.then_some("two slots of one zone were down together"));
        }
        milestones.extend((zoned && zone.is_err()).then_some("removed a pod of unknown zone"));
        milestones.extend(self.set.dead.contains(&true).then_some("removed a Ready pod while a node was dead"));
        Ok(milestones)
    }

    pub fn removal(
        &self,
        ledger: &Ledger,
        pod: &Pod,
        by: Removal,
        as_ready: bool,
    ) -> Result<Vec<&'static str>, String> {
        let (spec, view) = (&self.policy.spec, &self.set.view);
        require(spec.mode == Mode::Manage && !spec.paused, "removed a pod while paused or not managing")?;
        require(is_valid(self.policy) && !self.policy.deleting, "removed a pod for an invalid or deleted policy")?;
        require(self.set.has_slot(pod.ordinal) && !self.held(pod), "removed a held or departing pod")?;
        require(
            self.observed() && self.outdated(pod),
            "[removal-needs-a-cause] not an outdated pod of an observed set",
        )?;
        require(!pod.view.terminating, "removed a pod twice")?;
        let own = self.set.slot_name(pod.ordinal);
        let comebacks = ledger.replaced.iter().filter(|(slot, at)| *slot == own && *at == view.generation);
        require(comebacks.count() < 3, "[no-replacement-loop] removed a pod that came back outdated three times")?;

        let down = || self.set.slots().filter(|ordinal| *ordinal != pod.ordinal && !self.available(*ordinal));
        let mut milestones = Vec::new();
        if as_ready {
            // A DaemonSet has no scale-down: its nodes come and go at any time.
            require(
                self.set.is_daemon_set() || !self.departing(),
                "[removal-needs-a-cause] removed a Ready pod during a scale-down",
            )?;
            require(down().count() < self.budget(), "[within-budget] more than maxUnavailable slots are unavailable")?;
            let mut others = self.set.slots().filter_map(|ordinal| self.staying(ordinal));
            let overdue = |other: &Pod| self.overdue(other) && !ledger.prepared.contains(&other.view.uid);
            require(!others.any(overdue), "[fix-reaches-broken-pods] a Ready pod went before a broken one")?;
            milestones.push("removed a Ready pod");
            milestones.extend(self.one_place_at_a_time(ledger, pod)?);
        } else if !self.broken(ledger, pod) {
            return Err("[fix-reaches-broken-pods] removed an unready pod that is not broken".into());
        } else if pod.view.running {
            // OrderedReady fills no slot above a broken pod, so counting those would keep the fix out for good.
            let excused = |ordinal: usize| {
                self.staying(ordinal).is_some_and(|other| self.broken(ledger, other))
                    || (view.ordered_ready && ordinal > pod.ordinal && self.set.pod(ordinal).is_none())
            };
            let counted = down().filter(|ordinal| !excused(*ordinal)).count();
            require(counted < self.budget(), "[fix-reaches-broken-pods] a broken pod that runs went past the budget")?;
            milestones.push("removed a broken pod that runs");
        } else {
            milestones.push("removed a pod with nothing to lose");
        }
        let stranded = view.ordered_ready && pod.view.running && down().any(|ordinal| ordinal < pod.ordinal);
        require(!stranded, "[lower-slots-first] removed a running pod above an unavailable slot")?;
        let method = if pod.view.running || as_ready { spec.removal } else { Removal::Delete };
        require(by == method, "[fix-reaches-broken-pods] the wrong kind of removal")?;

        let further = [
            (pod.health == Health::Unready && !spec.replace_unready, "removed a replacement that was never available"),
            (self.truth.removed.iter().any(|uid| *uid != pod.view.uid), "removed a pod while another removal was open"),
            (view.current_revision == view.update_revision, "removed a pod while the revisions were equal"),
        ];
        milestones.extend(further.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)));
        Ok(milestones)
    }
}
