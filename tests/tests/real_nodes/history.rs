//! Every version of every Node and pod, since polling misses the states that last a moment.

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{Api, ApiResource, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use plimsoll_tests::Admin;
use plimsoll_tests::objects::name;
use serde_json::{Value, json};

pub struct History(Arc<Mutex<Vec<(Timestamp, Value)>>>);

impl History {
    pub fn follow(admin: &Admin) -> Self {
        let versions = Arc::<Mutex<Vec<_>>>::default();
        for kind in [ApiResource::erase::<Node>(&()), ApiResource::erase::<Pod>(&())] {
            let (versions, api) = (versions.clone(), Api::<DynamicObject>::all_with(admin.client(), &kind));
            let changes = watcher(api, watcher::Config::default()).default_backoff().touched_objects();
            tokio::spawn(changes.for_each(move |object| {
                versions.lock().unwrap().extend(object.map(|object| (Timestamp::now(), json!(object))));
                std::future::ready(())
            }));
        }
        Self(versions)
    }

    /// The versions that `wanted` picks, in order, and when each was seen.
    pub fn select(&self, wanted: impl Fn(&Value) -> bool) -> Vec<(Timestamp, Value)> {
        self.0.lock().unwrap().iter().filter(|(_, object)| wanted(object)).cloned().collect()
    }

    /// The first version of this object of which `holds` is true.
    pub fn first(&self, object: &str, holds: impl Fn(&Value) -> bool) -> Option<(Timestamp, Value)> {
        self.select(|version| name(version) == object && holds(version)).into_iter().next()
    }

    /// The objects that have ever had this label.
    pub fn names(&self, label: &str, value: &str) -> std::collections::BTreeSet<String> {
        let versions = self.select(|object| object["metadata"]["labels"][label] == value);
        versions.iter().map(|(_, object)| name(object).into()).collect()
    }
}
