//! How each kind of object enters and leaves the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Cache, Change};
use crate::api::SetKind;
use crate::cluster::slim::{Budget, DaemonSet, Node, Reloadable, Revision, StatefulSet, Touched, View};
use crate::model::{PodView, Policy, SetView};
use crate::reload::source::{SourceId, SourceKind};
use crate::reload::workload::{WorkloadId, WorkloadKind};

pub trait Cached: View {
    /// `None` removes it.
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change>;
    /// The namespace and name of each that is held.
    fn names(cache: &Cache) -> Vec<(&str, &str)>;
}

/// Gives the old and the new.
fn replace<T>(map: &mut BTreeMap<String, Arc<T>>, name: &str, view: Option<T>) -> [Option<Arc<T>>; 2] {
    let new = view.map(Arc::new);
    let old = match &new {
        Some(new) => map.insert(name.to_owned(), new.clone()),
        None => map.remove(name),
    };
    [old, new]
}

fn put_set(map: &mut BTreeMap<String, Arc<SetView>>, name: &str, view: Option<SetView>) -> Vec<Change> {
    replace(map, name, view).into_iter().flatten().map(Change::Set).collect()
}

impl Cached for Policy {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| {
            let [old, new] = replace(&mut held.policies, name, view);
            let same_spec = old.as_ref().map(|old| &old.spec) == new.as_ref().map(|new| &new.spec);
            let sets =
                old.iter().chain(&new).filter(|_| !same_spec).flat_map(|policy| held.targets_of(policy)).collect();
            vec![Change::Policy { namespace: namespace.to_owned(), name: name.to_owned(), sets }]
        })
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| &held.policies)
    }
}

impl Cached for StatefulSet {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| put_set(&mut held.stateful_sets, name, view.map(|set| set.0)))
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| &held.stateful_sets)
    }
}

impl Cached for DaemonSet {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| put_set(&mut held.daemon_sets, name, view.map(|set| set.0)))
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| &held.daemon_sets)
    }
}

impl Cached for Revision {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| {
            let versions = replace(&mut held.revisions, name, view);
            let owns = |set: &&Arc<SetView>| versions.iter().flatten().any(|revision| revision.owner == set.uid);
            held.daemon_sets.values().filter(owns).cloned().map(Change::Set).collect()
        })
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.names_in(|held| &held.revisions)
    }
}

impl Cached for PodView {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        cache.within(namespace, |held| {
            let Some(owner) = held.pods.put(name, view) else { return Vec::new() };
            // A StatefulSet owns only pods that are named after it, which saves a search.
            let owns = |set: &&Arc<SetView>| owner == set.uid;
            let by_name = name.rsplit_once('-').and_then(|(set, _)| held.set(SetKind::StatefulSet, set)).filter(owns);
            by_name.or_else(|| held.daemon_sets.values().find(owns)).cloned().map(Change::Set).into_iter().collect()
        })
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache
            .namespaces
            .iter()
            .flat_map(|(namespace, held)| held.pods.names().map(move |name| (namespace.as_str(), name)))
            .collect()
    }
}

impl Cached for Budget {
    fn put(_: &mut Cache, namespace: &str, _: &str, _: Option<Self>) -> Vec<Change> {
        vec![Change::Budget { namespace: namespace.to_owned() }]
    }

    fn names(_: &Cache) -> Vec<(&str, &str)> {
        Vec::new()
    }
}

impl Cached for Node {
    fn put(cache: &mut Cache, _: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        let labels = view.map(|node| node.0);
        if cache.nodes.get(name).map(Arc::as_ref) == labels.as_ref() {
            return Vec::new();
        }
        replace(Arc::make_mut(&mut cache.nodes), name, labels);
        vec![Change::Zones]
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        cache.nodes.keys().map(|name| ("", name.as_str())).collect()
    }
}

impl<const KIND: usize> Cached for Reloadable<KIND> {
    fn put(cache: &mut Cache, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        let id = WorkloadId { namespace: namespace.to_owned(), kind: WorkloadKind::ALL[KIND], name: name.to_owned() };
        let (old, new) = (cache.reloadable.remove(&id), view.map(|view| view.0));
        let same = old.as_ref().map(|old| old.fingerprint) == new.as_ref().map(|new| new.fingerprint);
        if let Some(mut new) = new {
            // A list shows a later version than that of the change.
            let by_watch = cache.health(Self::RESOURCE, namespace).is_some_and(|health| !health.listing);
            new.template_version = old.as_ref().and_then(|old| match old.template == new.template {
                true => old.template_version,
                false => by_watch.then_some(new.version),
            });
            cache.reloadable.insert(id.clone(), new);
        }
        if same {
            Vec::new()
        } else {
            vec![Change::Reloadable { id, mattered: old.is_some_and(|old| old.matters(false)) }]
        }
    }

    fn names(cache: &Cache) -> Vec<(&str, &str)> {
        let own = cache.reloadable.keys().filter(|id| id.kind == WorkloadKind::ALL[KIND]);
        own.map(|id| (id.namespace.as_str(), id.name.as_str())).collect()
    }
}

impl<const SECRET: bool> Cached for Touched<SECRET> {
    fn put(_: &mut Cache, namespace: &str, name: &str, _: Option<Self>) -> Vec<Change> {
        let source = SourceId { kind: SourceKind::ALL[usize::from(SECRET)], name: name.to_owned() };
        vec![Change::Source { namespace: namespace.to_owned(), source }]
    }

    fn names(_: &Cache) -> Vec<(&str, &str)> {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Containers, Hold, Restart};

    #[test]
    fn a_change_to_one_rare_field_of_a_pod_wakes_its_set() {
        let set = SetView { name: "db".into(), uid: "set".into(), ..SetView::default() };
        let plain = PodView { name: "db-0".into(), owner: "set".into(), ..PodView::default() };
        let containers = Containers { ready: vec!["db".into()], unready: vec!["log".into()], default: None };
        let mut cache = Cache::default();
        StatefulSet::put(&mut cache, "apps", "db", Some(StatefulSet(set)));
        for changed in [
            PodView { restart: Some(Restart::WholeTurn), ..plain.clone() },
            PodView { hold: Some(Hold::Asked), ..plain.clone() },
            PodView { containers: Some(Box::new(containers)), ..plain.clone() },
        ] {
            for pod in [&changed, &plain] {
                let changes = PodView::put(&mut cache, "apps", "db-0", Some(pod.clone()));
                let [Change::Set(woken)] = changes.as_slice() else { panic!("{pod:?} gave {changes:?}") };
                assert_eq!(woken.name, "db");
                assert_eq!(cache.namespace("apps").unwrap().workload(woken).pods, [Arc::new(pod.clone())]);
            }
        }
    }
}
