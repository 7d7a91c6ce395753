//! Where a group is defined: its NodeGroup, the cloud's listing, or both.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_model::{
    CloudError, CloudGroup, Cluster, InstanceType, Kind, Listing, Name, NodeGroup, NodeTemplate, ObjectKey, OpenSpec,
    keys,
};

pub(super) struct Source<'a> {
    pub name: &'a Name,
    pub object: Option<&'a NodeGroup>,
    pub listed: Option<&'a Result<CloudGroup, CloudError>>,
    /// There is a cloud. With files there is none.
    pub has_listing: bool,
    /// Its NodeGroup exists and could not be read.
    pub is_malformed: bool,
}

/// Returns the name of every group, in order.
pub(super) fn names<'a>(cluster: &'a Cluster, listing: Option<&'a Listing>) -> impl Iterator<Item = &'a Name> {
    listing.into_iter().flat_map(Listing::keys).merge(cluster.node_groups.keys()).dedup()
}

impl<'a> Source<'a> {
    pub fn of(name: &'a Name, cluster: &'a Cluster, listing: Option<&'a Listing>) -> Self {
        Self {
            name,
            object: cluster.node_groups.get(name),
            listed: listing.and_then(|listing| listing.get(name)),
            has_listing: listing.is_some(),
            is_malformed: cluster.malformed.contains_key(&(Kind::NodeGroup, ObjectKey::cluster_scoped(name.clone()))),
        }
    }

    pub fn cloud(&self) -> Option<&'a CloudGroup> {
        self.listed?.as_ref().ok()
    }

    /// Returns the template that a user wrote.
    pub fn written(&self) -> Option<&'a NodeTemplate> {
        self.object?.template.as_ref()
    }

    /// A group that the cloud keeps stays as it is, whatever its NodeGroup says.
    pub fn open(&self) -> Option<&'a OpenSpec> {
        self.object?.open.as_deref().filter(|_| self.cloud().is_none_or(|cloud| cloud.open.is_some()))
    }

    pub fn definition(&self) -> Option<&'a NodeTemplate> {
        self.written().or_else(|| self.cloud()?.template.as_ref())
    }

    /// Returns what an open group chooses from: the cloud's catalogue, or else the InstanceType objects.
    pub fn instance_types(&self, cluster: &Cluster) -> Arc<Vec<InstanceType>> {
        match self.cloud().and_then(|cloud| cloud.open.as_ref()) {
            Some(open) => open.types.clone(),
            None => Arc::new(cluster.instance_types.values().unique_by(|own| &own.name).cloned().collect()),
        }
    }

    /// Returns the architecture of the group that an open group copies.
    pub fn copied_arch(&self, cluster: &Cluster) -> Option<Name> {
        let written = || cluster.node_groups.get(self.open()?.like.as_ref()?)?.template.as_ref();
        let of_written = || Some(written()?.labels.get(keys::ARCH).cloned().unwrap_or_else(|| "amd64".into()));
        self.cloud().and_then(|cloud| cloud.open.as_ref()?.arch.clone()).or_else(of_written)
    }

    /// Returns whether the group's nodes carry its name in a label. They do in files, and a group that a user wrote
    /// is taken as in files until the cloud says otherwise.
    pub fn labels_its_nodes(&self) -> bool {
        let is_written = self.written().is_some() || self.open().is_some();
        !self.has_listing || (is_written && self.cloud().is_none_or(|cloud| cloud.labels_nodes))
    }

    /// Returns why the group must be left alone.
    pub fn obstacle(&self) -> Option<String> {
        match self.listed {
            Some(Ok(cloud)) if cloud.open.is_some() && self.open().is_none() && cloud.refusal.is_none() => {
                Some("its NodeGroup has no requirements that can be read".into())
            }
            Some(Ok(cloud)) => cloud.refusal.clone(),
            Some(Err(error)) => Some(error.message.clone()),
            None => self.has_listing.then(|| "the cloud provider does not list it".into()),
        }
    }
}
