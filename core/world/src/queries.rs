//! Questions about a world. Each answer is its true state, which the engine may not know yet.

use std::time::Duration;

use plimsoll_engine::{Engine, Notice};
use plimsoll_model::{Cluster, Kind, Listing, Name, Node, Pod, Price, Time, Workload};

use crate::build::key_of;
use crate::cloud::Pool;
use crate::{Entry, Fact, Totals, World};

const APP_KINDS: [Kind; 6] =
    [Kind::Deployment, Kind::StatefulSet, Kind::ReplicaSet, Kind::Job, Kind::ReplicationController, Kind::DaemonSet];

impl World {
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    pub fn now(&self) -> Time {
        self.start + self.elapsed
    }

    /// `None` before time first passes, and while the process is down.
    pub fn engine(&self) -> Option<&Engine> {
        self.shell.process.as_ref().map(|process| &process.engine)
    }

    pub fn cluster(&self) -> &Cluster {
        &self.api.cluster
    }

    pub fn listing(&self) -> Listing {
        self.cloud.list()
    }

    /// The `plimsoll-memory` record as last stored.
    pub fn memory(&self) -> Option<&str> {
        self.api.memory.as_deref()
    }

    pub fn journal(&self) -> &[Entry] {
        &self.journal
    }

    pub fn notices(&self) -> impl Iterator<Item = (Duration, &Notice)> {
        self.journal.iter().filter_map(|entry| match &entry.fact {
            Fact::Noticed(notice) => Some((entry.at, notice)),
            _ => None,
        })
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Returns the GPUs that claims hold, beside those that pods request.
    pub fn claimed_gpus(&self) -> f64 {
        self.api.used_gpus.claimed()
    }

    pub fn cost_per_hour(&self) -> Price {
        self.billed().price
    }

    /// How many pods wait for the scheduler. Gated ones do not.
    pub fn pending(&self) -> usize {
        self.api.queue.len()
    }

    /// The pods that [`Self::pending`] counts.
    pub fn waiting(&self) -> impl Iterator<Item = &Pod> {
        self.api.queue.keys().filter_map(|key| self.api.cluster.pods.get(key))
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.api.cluster.nodes.get(&name.into())
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        self.api.pods_on(&node.into())
    }

    pub fn app(&self, app: &str) -> Option<&Workload> {
        let key = key_of(app);
        APP_KINDS.iter().find_map(|kind| self.api.cluster.workloads.get(&(*kind, key.clone())))
    }

    /// The app's pods that are not being deleted.
    pub fn pods_of(&self, app: &str) -> Vec<&Pod> {
        self.app(app).map(|app| self.pods_under(app)).unwrap_or_default()
    }

    pub(crate) fn pods_under<'a>(&'a self, app: &'a Workload) -> Vec<&'a Pod> {
        let owners =
            if app.kind == Kind::Deployment { self.api.replica_sets_of(&app.key).collect() } else { vec![app] };

        let pods = owners.into_iter().flat_map(|owner| self.api.pods_of(&(owner.kind, owner.key.clone())));
        pods.filter(|pod| pod.deleting.is_none()).collect()
    }

    /// How many of the app's pods are serving.
    pub fn ready(&self, app: &str) -> usize {
        self.pods_of(app).into_iter().filter(|pod| pod.ready).count()
    }

    /// The group's target size in the cloud.
    pub fn target(&self, group: &str) -> u32 {
        self.pool(group).map_or(0, |pool| pool.target)
    }

    /// How many of the group's machines are being paid for.
    pub fn running(&self, group: &str) -> u32 {
        self.pool(group).map_or(0, |pool| pool.billed().count() as u32)
    }

    /// How many instances the cloud has made for the group, those that it began with aside.
    pub fn launched(&self, group: &str) -> u32 {
        self.pool(group).map_or(0, |pool| pool.launched)
    }

    /// The group's Nodes whose machines have not been terminated, the oldest first.
    pub fn nodes_of(&self, group: &str) -> Vec<&Node> {
        let members = self.pool(group).into_iter().flat_map(Pool::alive);
        members.filter_map(|member| self.api.cluster.nodes.get(&member.node)).collect()
    }

    fn pool(&self, group: &str) -> Option<&Pool> {
        self.cloud.pools.get(&Name::from(group))
    }
}
