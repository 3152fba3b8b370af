//! The pods that have yet to go, in the order that the planner will take, for `ondelete plan`.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{Timestamp, ZonedDateTime};

use super::rollout::{self, checkpoints};
use super::slots::{Place, Route, all_slots};
use super::steps::roles;
use super::{HeldBy, Observations, Roles, Slot, Target, order, removals};
use crate::api::{self, Cause, Removal, SetKind};
use crate::model::{InvalidSpec, Snapshot};
use crate::policy::{After, CompiledPolicy, WindowState};

/// What a policy has left to do.
#[derive(Debug, PartialEq)]
pub struct Preview {
    /// The budget of each set.
    pub budgets: Vec<usize>,
    pub stops: Vec<Stop>,
    /// There is a rollout, and not just pods that go for other causes.
    pub any_outdated: bool,
    /// They must go, but are within the partition.
    pub held: Vec<String>,
    /// They must go, but have the annotation `ondelete.dev/hold`.
    pub held_by_annotation: Vec<String>,
    /// They are stale, but their set has the annotation `ondelete.dev/hold-reload`.
    pub held_by_their_set: Vec<String>,
    /// That of the rollout.
    pub cause: Cause,
    /// They must go, but are unready and may be recovering.
    pub left_alone: Vec<String>,
    /// The next opening, while all windows are closed.
    pub next_window: Option<ZonedDateTime>,
}

/// One pod's turn.
#[derive(Debug, PartialEq)]
pub struct Stop {
    pub pod: String,
    /// For a DaemonSet, whose pods' names say nothing.
    pub node: Option<String>,
    pub set: String,
    pub zone: Option<String>,
    pub by: Removal,
    pub cause: Cause,
    pub outdated: bool,
    /// The ConfigMaps and Secrets whose present content it may lack.
    pub stale: Vec<String>,
    /// It goes without gates and before-hooks.
    pub broken: bool,
    pub skips_gates: bool,
    pub role: Option<String>,
    /// The gates with `each: Set` are asked for it.
    pub first_of_set: bool,
    /// The gates with `each: Zone` are asked for it.
    pub first_of_zone: bool,
    /// Those that come just before it.
    pub checkpoints: Vec<api::Checkpoint>,
}

/// `roles` may be incomplete: a pod that is not in it is taken to have none.
pub fn preview(snapshot: &Snapshot, roles: &Roles, now: Timestamp) -> Result<Preview, Arc<InvalidSpec>> {
    let spec = snapshot.compiled.clone()?;
    let status = &snapshot.policy.status;
    let mut targets = Target::survey_all(snapshot, &Observations::default(), now);
    roles::assign(&spec, &mut targets, roles);
    let due_where = |test: fn(&Slot) -> bool| {
        all_slots(&targets).filter(|slot| slot.needs_removal() && test(slot)).map(|slot| slot.name.clone()).collect()
    };
    let mut walk = Walk::new(&spec, snapshot, &targets);
    let queue = order::queue(&spec, &targets, status.open_rollout());
    Ok(Preview {
        budgets: targets.iter().map(|target| target.budget).collect(),
        stops: queue.into_iter().map(|place| walk.stop_at(place)).collect(),
        any_outdated: all_slots(&targets).any(|slot| slot.outdated),
        held: due_where(|slot| slot.held_by == Some(HeldBy::Partition)),
        held_by_annotation: due_where(|slot| slot.held_by == Some(HeldBy::Annotation)),
        held_by_their_set: due_where(|slot| slot.held_by == Some(HeldBy::Reload)),
        cause: rollout::cause(&targets),
        left_alone: due_where(|slot| !slot.held() && slot.route() == Route::Wait),
        next_window: match spec.windows.state(now) {
            WindowState::Open => None,
            WindowState::Closed { opens } => opens,
        },
    })
}

/// A set, or one zone of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Group<'t> {
    set: &'t str,
    zone: Option<&'t str>,
}

/// The rollout's record, as it would change from one stop to the next.
struct Walk<'t> {
    spec: &'t CompiledPolicy,
    targets: &'t [Target<'t>],
    going_back: bool,
    passed: Vec<String>,
    group: Option<Group<'t>>,
    /// The slots that checkpoints count.
    total: usize,
    replaced: usize,
    /// Those among `replaced` that are stuck behind a broken pod.
    stuck: usize,
    /// How many pods each set, and each of its zones, has left to replace.
    left: BTreeMap<Group<'t>, usize>,
}

impl<'t> Walk<'t> {
    fn new(spec: &'t CompiledPolicy, snapshot: &'t Snapshot, targets: &'t [Target]) -> Self {
        let status = &snapshot.policy.status;
        let revision = rollout::revision(targets);
        let open = status.open_rollout();
        let untouched = match open {
            Some(rollout) if rollout.revision == revision => rollout.untouched.clone(),
            _ => rollout::untouched(targets),
        };
        let group = open.and_then(|rollout| {
            let set = rollout.last_set.as_deref()?;
            Some(Group { set, zone: rollout.last_zone.as_deref() })
        });
        let mut walk = Self {
            spec,
            targets,
            going_back: rollout::goes_back(status, snapshot, Some(&revision)),
            passed: open.map(|rollout| rollout.passed.clone()).unwrap_or_default(),
            group,
            total: 0,
            replaced: 0,
            stuck: 0,
            left: BTreeMap::new(),
        };
        // A set with nothing to replace counts only if the rollout before was cut short in it.
        let counts = |set: &String| !untouched.contains(set) || group.is_some_and(|last| last.set == set);
        for target in targets.iter().filter(|target| counts(&target.set.name)) {
            for slot in target.slots.iter().filter(|slot| slot.stays() && !slot.held()) {
                for group in groups_of(target, slot) {
                    *walk.left.entry(group).or_default() += usize::from(slot.needs_update());
                }
            }
        }
        for target in targets.iter().filter(|target| !untouched.contains(&target.set.name)) {
            let slots = target.stuck_behind(target.first_in_the_way());
            walk.total += target.count(Slot::stays);
            walk.replaced += target.count(|slot| slot.stays() && !slot.needs_update());
            walk.stuck += slots.filter(|(slot, stuck)| *stuck && !slot.needs_update()).count();
        }
        walk
    }

    fn stop_at(&mut self, place: Place) -> Stop {
        let target = &self.targets[place.set];
        let slot = &self.targets[place];
        let broken = slot.route() == Route::WithoutSteps;
        let here = Group { set: &target.set.name, zone: target.zoned.then(|| slot.zone_name()) };
        // Neither a broken pod nor an unscheduled one takes the rollout to another group.
        let comes_from = match slot {
            _ if broken => Some(here),
            _ if slot.unscheduled() => None,
            _ if slot.impaired() => self.group,
            _ => self.group.replace(here),
        };
        let checkpoints =
            if slot.unscheduled() || (broken && slot.abandoned) { Vec::new() } else { self.checkpoints(broken) };
        for group in groups_of(target, slot).filter(|_| slot.outdated) {
            self.left.entry(group).and_modify(|left| *left -= 1);
        }
        self.replaced += usize::from(slot.outdated);
        Stop {
            pod: slot.pod.map_or(&slot.name, |pod| &pod.name).clone(),
            node: (target.set.kind == SetKind::DaemonSet).then(|| slot.name.clone()),
            set: target.set.name.clone(),
            zone: slot.zone.clone(),
            by: removals::method(self.spec, slot),
            cause: slot.cause().unwrap_or_default(),
            outdated: slot.outdated,
            stale: slot.stale.clone(),
            broken,
            skips_gates: slot.skips_gates(),
            role: self.spec.role_name(slot.rank).map(str::to_owned),
            first_of_set: comes_from.is_none_or(|left| left.set != here.set),
            first_of_zone: comes_from != Some(here),
            checkpoints,
        }
    }

    /// The checkpoints that come up before the next pod.
    fn checkpoints(&mut self, broken: bool) -> Vec<api::Checkpoint> {
        if self.going_back {
            return Vec::new();
        }
        let replaced = if broken { self.replaced - self.stuck } else { self.replaced };
        let mut coming_up: Vec<api::Checkpoint> = Vec::new();
        for checkpoint in &self.spec.checkpoints {
            let groups: Vec<String> = match checkpoint.after {
                After::Pods(amount) if replaced < amount.rounded_up(self.total) => Vec::new(),
                After::Pods(_) => vec![String::new()],
                After::EachSet | After::EachZone => self.finished(checkpoint.after == After::EachZone),
            };
            let mut entries: Vec<String> = groups.iter().map(|group| checkpoints::entry(checkpoint, group)).collect();
            entries.retain(|entry| !self.passed.contains(entry));
            if !entries.is_empty() {
                self.passed.extend(entries);
                coming_up.push(checkpoint.source.clone());
            }
        }
        coming_up
    }

    fn finished(&self, zones: bool) -> Vec<String> {
        let finished = self.left.iter().filter(|(group, left)| **left == 0 && group.zone.is_some() == zones);
        finished.map(|(group, _)| checkpoints::group(group.set, group.zone)).collect()
    }
}

/// Its set, and its zone unless that is unknown only while its pod is away.
fn groups_of<'t>(target: &'t Target, slot: &'t Slot) -> impl Iterator<Item = Group<'t>> {
    let set = target.set.name.as_str();
    let has_a_zone = target.zoned && (slot.zone.is_some() || slot.needs_update());
    let zone = has_a_zone.then(|| Group { set, zone: Some(slot.zone_name()) });
    std::iter::once(Group { set, zone: None }).chain(zone)
}
