//! Feeds the inventory from one watch on the hub.

use super::state::Hub;
use crate::{
    cluster::{ApiError, Arrival, Index, ObjectName, Retry, Watched},
    inventory::Feed,
};

struct FeedWatch<'a> {
    hub: &'a Hub,
    feed: Feed,
    namespace: &'a str,
}

pub async fn watch(hub: &Hub, feed: Feed, namespace: &str) {
    hub.settings.home.keep_index(feed.kind(), &feed.query(namespace), &mut FeedWatch { hub, feed, namespace }).await;
}

impl FeedWatch<'_> {
    fn update(&self, name: &ObjectName, json: Option<&str>) {
        if self.hub.inventory.borrow_mut().update(self.feed, name.to_string(), json) {
            self.hub.mark_stale();
        }
    }

    fn set_state(&self, state: Result<(), ApiError>) {
        if self.hub.feeds.borrow_mut().insert((self.feed, self.namespace.to_owned()), state.clone()) != Some(state) {
            self.hub.mark_stale();
        }
    }
}

impl Index for FeedWatch<'_> {
    fn names(&self) -> Vec<ObjectName> {
        self.hub.inventory.borrow().paths(self.feed, self.namespace).map(|path| ObjectName::of_path(path)).collect()
    }

    fn put(&mut self, object: &Watched, _: Arrival) {
        self.update(&object.name, Some(object.json));
    }

    fn remove(&mut self, name: &ObjectName, _: Option<&Watched>) {
        self.update(name, None);
    }

    fn listed(&mut self) {
        self.set_state(Ok(()));
    }

    fn failed(&mut self, error: &ApiError) -> Retry {
        match error {
            ApiError::NotServed(_) => {
                self.names().iter().for_each(|name| self.update(name, None));
                // They are a feature that Cluster API may run without.
                if self.feed == Feed::CapiMachinePools {
                    self.set_state(Ok(()));
                    return Retry::After(std::time::Duration::from_secs(60));
                }
            }
            ApiError::Forbidden(_) | ApiError::Unauthenticated(_) | ApiError::Refused(_) => {}
            // At the start, an outage is waited out.
            _ if !self.hub.is_listed() => {
                self.hub.first_error.replace(Some(error.clone()));
                self.hub.wakeups.housekeeping();
                return Retry::Soon;
            }
            _ => {}
        }
        self.set_state(Err(error.clone()));
        Retry::Soon
    }
}
