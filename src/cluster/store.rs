//! What an informer needs of the memory that it fills.
//!
//! A [`Store`] holds views of objects, and each type of view says in [`Stored`] how it enters and leaves. Beside the
//! views a store keeps [`Watches`]: the [`Health`] of each watch, which tells how far the views can be trusted.

use std::collections::BTreeMap;

use super::ApiError;
use super::resource::Resource;
use super::slim::View;
use crate::reconcile::LASTING_REFUSAL;

/// Memory that watches keep up to date.
pub trait Store: Default + Send + 'static {
    /// What a watch event has touched.
    type Change: Send + 'static;
    /// Stands for any change at all. It follows the end of a list, and a watch that has failed or recovered.
    const EVERYTHING: Self::Change;

    fn watches_mut(&mut self) -> &mut Watches;
}

/// A view that has a place in a store.
pub trait Stored: View {
    type Store: Store;

    /// Adds or replaces an object, or removes it if `view` is `None`.
    fn put(store: &mut Self::Store, namespace: &str, name: &str, view: Option<Self>) -> Changes<Self::Store>;

    /// The namespace and name of each object that is held.
    fn names(store: &Self::Store) -> Vec<(&str, &str)>;
}

pub type Changes<S> = Vec<<S as Store>::Change>;

/// The state of one watch.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// It has been listed in full at least once.
    pub filled: bool,
    /// A list is under way.
    pub listing: bool,
    pub error: Option<ApiError>,
    /// How many further tries in a row have ended in that error.
    pub repeats: u32,
}

impl Health {
    /// The right that RBAC keeps refusing, if there is one.
    pub fn denied(&self) -> Option<&str> {
        match &self.error {
            Some(ApiError::Forbidden(access)) if self.repeats >= LASTING_REFUSAL => Some(access),
            _ => None,
        }
    }

    /// Notes a failure. Returns how often it has been repeated, which is 0 for a new one.
    pub(super) fn fail(&mut self, error: ApiError) -> u32 {
        let same = self.error.as_ref().is_some_and(|earlier| earlier.to_string() == error.to_string());
        self.repeats = if same { self.repeats.saturating_add(1) } else { 0 };
        self.error = Some(error);
        self.repeats
    }
}

/// The health of each watch, by resource, and by namespace unless the watch covers all.
#[derive(Default)]
pub struct Watches(BTreeMap<(&'static Resource, Option<String>), Health>);

impl Watches {
    /// The watch that covers a resource in this namespace.
    pub fn covering(&self, resource: &'static Resource, namespace: &str) -> Option<&Health> {
        let of_all = self.0.get(&(resource, None));
        of_all.or_else(|| self.0.get(&(resource, Some(namespace.to_owned()))))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static Resource, &Health)> {
        self.0.iter().map(|((resource, _), health)| (*resource, health))
    }

    /// Whether every watch has been listed in full.
    pub fn all_filled(&self) -> bool {
        self.0.values().all(|health| health.filled)
    }

    /// Whether every watch has been listed in full, or has failed.
    pub fn all_tried(&self) -> bool {
        self.0.values().all(|health| health.filled || health.error.is_some())
    }

    pub(super) fn entry(&mut self, resource: &'static Resource, scope: Option<&str>) -> &mut Health {
        self.0.entry((resource, scope.map(str::to_owned))).or_default()
    }

    pub(super) fn remove(&mut self, resource: &'static Resource, scope: Option<&str>) {
        self.0.remove(&(resource, scope.map(str::to_owned)));
    }
}
