//! The last live read of one policy's pods, for the steps that begin right after it.
//!
//! A reconcile reads the pods before it starts a hook, and a turn's steps often follow each other within milliseconds.
//! Another list for each step would say the same.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::cluster::slim::PodDetails;

/// Counted from the request. It is far less than it takes for a pod to go and for another to get its address.
const GOOD_FOR: Duration = Duration::from_millis(500);

pub(super) type PodsByUid = HashMap<String, Arc<PodDetails>>;

/// Clones share one read.
#[derive(Clone, Default)]
pub struct RecentPods(Arc<Mutex<Option<Read>>>);

struct Read {
    pods: Arc<PodsByUid>,
    asked_at: Instant,
}

impl RecentPods {
    /// Gives the pods back. They are kept unless a later read has come first.
    pub fn keep(&self, pods: Vec<PodDetails>, asked_at: Instant) -> Arc<PodsByUid> {
        let pods: Arc<PodsByUid> = Arc::new(pods.into_iter().map(|pod| (pod.uid.clone(), Arc::new(pod))).collect());
        let mut last = self.last();
        if last.as_ref().is_none_or(|last| last.asked_at <= asked_at) {
            *last = Some(Read { pods: pods.clone(), asked_at });
        }
        pods
    }

    pub(super) fn get(&self) -> Option<Arc<PodsByUid>> {
        self.last().as_ref().filter(|last| last.asked_at.elapsed() <= GOOD_FOR).map(|last| last.pods.clone())
    }

    /// Frees the memory.
    pub fn forget(&self) {
        self.last().take();
    }

    fn last(&self) -> MutexGuard<'_, Option<Read>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reply_is_too_old_when_it_comes_and_displaces_no_later_one() {
        let pod = |uid: &str| vec![PodDetails { uid: uid.into(), ..PodDetails::default() }];
        let long_ago = Instant::now() - GOOD_FOR * 2;
        let recent = RecentPods::default();
        recent.keep(pod("old"), long_ago);
        assert!(recent.get().is_none());
        recent.keep(pod("new"), Instant::now() + Duration::from_secs(3600));
        assert!(recent.keep(pod("old"), long_ago).contains_key("old"));
        assert!(recent.get().unwrap().contains_key("new"));
    }
}
