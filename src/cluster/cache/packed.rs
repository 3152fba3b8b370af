//! Holds pods in little memory, since there are far more of them than of anything else.
//!
//! [`Pods`] are those of one namespace. Each is [`Packed`] into a single allocation, with a second one for the [`Rare`]
//! fields if it has any. A pod is unpacked into a `PodView` only when its set is looked at.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use jiff::Timestamp;

use crate::api::SetKind;
use crate::model::{Containers, Hold, Images, PodView, Restart, Runs, SetView, Starts};

/// Parts the strings of a pod. No name, UID or label value can hold it.
const SEPARATOR: &str = "\n";

/// The pods of one namespace, ordered by name.
#[derive(Default)]
pub struct Pods(BTreeSet<Packed>);

struct Packed {
    /// Name, owner, UID, resource version, revision, node, runs and starts.
    text: Box<str>,
    name_length: u16,
    /// Seconds, which is all that the API server stores.
    created: i64,
    ready_changed: i64,
    started: i64,
    has_started: bool,
    ready: bool,
    launched: bool,
    terminating: bool,
    /// Shared with its neighbours, since the pods of a set mostly have the same.
    images: Images,
    rare: Option<Box<Rare>>,
}

/// What an ordinary pod does not have, and so does not pay for.
#[derive(Clone, Default, PartialEq)]
struct Rare {
    trouble: Option<Box<str>>,
    restarted_at: Option<Timestamp>,
    finalizers: Box<[String]>,
    containers: Option<Box<Containers>>,
    restart: Option<Restart>,
    hold: Option<Hold>,
}

impl Pods {
    /// Adds, replaces or removes a pod. Returns the UID of the owner that it has, or had.
    pub fn put(&mut self, name: &str, view: Option<PodView>) -> Option<String> {
        let old = self.0.take(name);
        let Some(mut view) = view else { return old.map(|old| old.owner().to_owned()) };
        let before = self.0.range::<str, _>((Bound::Unbounded, Bound::Excluded(name))).next_back();
        let after = self.0.range::<str, _>((Bound::Excluded(name), Bound::Unbounded)).next();
        if let Some(alike) = old.iter().chain(before).chain(after).find(|other| other.images == view.images) {
            view.images = alike.images.clone();
        }
        self.0.insert(Packed::new(&view));
        Some(view.owner)
    }

    /// The UID of a pod's owner.
    pub fn owner_of(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(Packed::owner)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(Packed::name)
    }

    /// A StatefulSet owns only pods that are named after it, so no index by owner is needed. A DaemonSet adopts any.
    pub fn of(&self, set: &SetView) -> Vec<Arc<PodView>> {
        let prefix = if set.kind == SetKind::StatefulSet { set.name.as_str() } else { "" };
        self.starting_with(prefix).filter(|pod| pod.owner() == set.uid).map(|pod| Arc::new(pod.view())).collect()
    }

    /// Whether a pod is staying that this set owns, or seems to have left behind as an orphan.
    pub fn remain_of(&self, set_name: &str, set_uid: &str) -> bool {
        let prefix = format!("{set_name}-");
        let is_its_orphan = |pod: &Packed| pod.owner().is_empty() && !pod.name()[prefix.len()..].contains('-');
        self.starting_with(&prefix).any(|pod| !pod.terminating && (pod.owner() == set_uid || is_its_orphan(pod)))
    }

    fn starting_with(&self, prefix: &str) -> impl Iterator<Item = &Packed> {
        let from_there = self.0.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_there.take_while(move |pod| pod.name().starts_with(prefix))
    }
}

impl Packed {
    fn new(pod: &PodView) -> Self {
        let PodView { name, uid, resource_version, owner, revision, node, .. } = pod;
        let rare = Rare {
            trouble: pod.trouble.clone(),
            restarted_at: pod.restarted_at,
            finalizers: pod.finalizers.clone(),
            containers: pod.containers.clone(),
            restart: pod.restart.clone(),
            hold: pod.hold.clone(),
        };
        let parts: [&str; 8] = [name, owner, uid, resource_version, revision, node, &pod.runs.0, &pod.starts.0];
        Self {
            text: parts.join(SEPARATOR).into(),
            name_length: u16::try_from(name.len()).unwrap_or_default(),
            created: pod.created.as_second(),
            ready_changed: pod.ready_changed.as_second(),
            started: pod.started.unwrap_or_default().as_second(),
            has_started: pod.started.is_some(),
            ready: pod.ready,
            launched: pod.launched,
            terminating: pod.terminating,
            images: pod.images.clone(),
            rare: (rare != Rare::default()).then(|| Box::new(rare)),
        }
    }

    fn name(&self) -> &str {
        &self.text[..self.name_length.into()]
    }

    fn owner(&self) -> &str {
        self.text.split(SEPARATOR).nth(1).unwrap_or_default()
    }

    fn view(&self) -> PodView {
        let mut parts = self.text.split(SEPARATOR);
        let [name, owner, uid, resource_version, revision, node, runs, starts] =
            std::array::from_fn(|_| parts.next().unwrap_or_default().to_owned());
        let time = |seconds: i64| Timestamp::from_second(seconds).unwrap_or_default();
        let Rare { trouble, restarted_at, finalizers, containers, restart, hold } =
            self.rare.as_deref().cloned().unwrap_or_default();
        PodView {
            name,
            uid,
            resource_version,
            owner,
            revision,
            node,
            created: time(self.created),
            started: self.has_started.then(|| time(self.started)),
            ready: self.ready,
            ready_changed: time(self.ready_changed),
            launched: self.launched,
            trouble,
            restarted_at,
            terminating: self.terminating,
            finalizers,
            containers,
            runs: Runs(runs.into()),
            starts: Starts(starts.into()),
            images: self.images.clone(),
            restart,
            hold,
        }
    }
}

impl Borrow<str> for Packed {
    fn borrow(&self) -> &str {
        self.name()
    }
}

impl Ord for Packed {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl PartialOrd for Packed {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Packed {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rare_field_survives_alone_and_an_ordinary_pod_has_none() {
        let ordinary = PodView { name: "db-0".into(), ready: true, ..PodView::default() };
        assert!(Packed::new(&ordinary).rare.is_none());
        let containers = Containers { all: vec![crate::model::Container::regular("db", None)], default: None };
        for pod in [
            PodView { containers: Some(Box::new(containers)), ..ordinary.clone() },
            PodView { restarted_at: Some(Timestamp::UNIX_EPOCH), ..ordinary.clone() },
            PodView { restart: Some(Restart::SkipGates), ..ordinary.clone() },
            PodView { hold: Some(Hold::Unknown("yes".into())), ..ordinary.clone() },
        ] {
            assert_eq!(Packed::new(&pod).view(), pod);
        }
    }

    #[test]
    fn a_set_gets_its_own_pods_back_whole() {
        let time = |seconds| Timestamp::from_second(seconds).unwrap();
        let pod = |name: &str, owner: &str| PodView {
            name: name.into(),
            uid: "uid".into(),
            resource_version: "7".into(),
            owner: owner.into(),
            revision: "b".into(),
            node: "node".into(),
            created: time(1),
            started: Some(time(2)),
            ready_changed: time(3),
            terminating: true,
            images: Images::of([("db", owner)].into_iter()),
            trouble: Some("crashes".into()),
            finalizers: ["hold".into()].into(),
            ..PodView::default()
        };
        let mut pods = Pods::default();
        for (name, owner) in [("db-0", "db"), ("db-1", "db"), ("db-1-0", "db-1"), ("db2-0", "db2"), ("db-2", "db")] {
            pods.put(name, Some(pod(name, owner)));
        }
        assert_eq!(pods.put("db-2", None).as_deref(), Some("db"));
        let set = SetView { name: "db".into(), uid: "db".into(), ..SetView::default() };
        assert_eq!(pods.of(&set), [pod("db-0", "db"), pod("db-1", "db")].map(Arc::new));
        let adopter = SetView { kind: SetKind::DaemonSet, name: "agent".into(), uid: "db2".into(), ..set };
        assert_eq!(pods.of(&adopter), [Arc::new(pod("db2-0", "db2"))]);
    }
}
