//! Tells when one object may have changed, so that nobody need read it over and over.

use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent};
use kube::core::PartialObjectMeta;
use serde::de::IgnoredAny;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::debug;

use super::client::{Page, REQUEST_TIMEOUT};
use super::feed::LONGEST_WATCH;
use super::request::Request;
use super::resource::Address;
use super::{ApiError, Cluster};

/// While the watch fails, as for lack of the right, the object is said to have changed this often.
const AFTER_A_FAILURE: Duration = Duration::from_secs(10);
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

impl Cluster {
    /// The receiver is marked whenever the object is worth reading again. It need not exist.
    pub fn changes_of(&self, object: Address) -> watch::Receiver<()> {
        let (sender, receiver) = watch::channel(());
        tokio::spawn(self.clone().tell_of_changes(object, sender));
        receiver
    }

    async fn tell_of_changes(self, object: Address, changes: watch::Sender<()>) {
        let collection = object.into_collection();
        while !changes.is_closed() {
            let Err(error) = self.list_and_watch(&collection, &changes).await;
            debug!("{error}; the object is read again in a while");
            sleep(AFTER_A_FAILURE.max(error.retry_after().unwrap_or_default())).await;
            changes.send_replace(());
        }
    }

    async fn list_and_watch(&self, collection: &Address, changes: &watch::Sender<()>) -> Result<Infallible, ApiError> {
        let list = Request::list_metadata(collection.clone(), &ListParams::default())?;
        let page: Page<IgnoredAny> = self.send(list, REQUEST_TIMEOUT).await?;
        let mut version = page.version().unwrap_or_default();
        changes.send_replace(());
        loop {
            let earliest_next = Instant::now() + SHORTEST_WATCH;
            self.follow_object(collection, &mut version, changes).await?;
            sleep_until(earliest_next).await;
        }
    }

    /// Follows one watch to its end.
    async fn follow_object(
        &self,
        address: &Address,
        version: &mut String,
        changes: &watch::Sender<()>,
    ) -> Result<(), ApiError> {
        let mut events = self.watch::<PartialObjectMeta<()>>(address.clone(), version, true).await?;
        while let Ok(Some(event)) = timeout(LONGEST_WATCH, events.next()).await {
            match event? {
                WatchEvent::Added(seen) | WatchEvent::Modified(seen) | WatchEvent::Deleted(seen) => {
                    *version = seen.metadata.resource_version.unwrap_or_default();
                    changes.send_replace(());
                }
                WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(ApiError::from_status(&status, address.access("watch"))),
            }
        }
        Ok(())
    }
}
