//! Filling a world: from short descriptions, or from a cluster that was read from files.

mod app;
mod devices;
mod group;
mod scaler;

use std::sync::Arc;
use std::time::Duration;

pub use app::App;
pub use group::Group;
use plimsoll_model::{
    Cluster, DeviceObject, Kind, Name, Node, NodeGroup, NodeTemplate, Object, ObjectKey, OpenListing, Phase, Placement,
    Pod, Price, ResourceClaim, keys, parse_duration,
};
pub use scaler::Scaler;

use crate::api::objects_of;
use crate::cloud::Pool;
use crate::{Machines, World};

const FAKE_BOOT_TIME: &str = "fake.plimsoll.dev/boot-time";

/// The age of the nodes that a world begins with.
const AGE_AT_START: Duration = Duration::from_hours(2);

/// `NAME` in the namespace `default`, or `NAMESPACE/NAME`.
pub(crate) fn key_of(name: &str) -> ObjectKey {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    ObjectKey::new(namespace, name)
}

/// How many pods a controller creates at once: kube-controller-manager's `--kube-api-burst`.
const CONTROLLER_BURST: usize = 30;

impl World {
    /// Adds every object of `cluster`. Each NodeGroup becomes a group in the cloud, whose machines boot in
    /// `boot` unless it has the fake provider's annotation, and a Node joins the group that its label names.
    pub fn load(&mut self, cluster: &Cluster, boot: Duration) {
        for group in cluster.node_groups.values() {
            let own_boot = group.annotations.get(FAKE_BOOT_TIME).and_then(|text| parse_duration(text).ok());
            let is_member = |node: &&Node| node.labels.get(keys::NODE_GROUP) == Some(&group.name);
            let like_a_member = cluster.nodes.values().find(is_member).map(|node| NodeTemplate {
                labels: node.labels.filtered(|key, _| key != keys::HOSTNAME),
                taints: node
                    .taints
                    .iter()
                    .filter(|taint| !taint.key.starts_with("node.kubernetes.io/"))
                    .cloned()
                    .collect(),
                allocatable: (*node.allocatable).clone(),
                ..NodeTemplate::default()
            });
            let real = group.template.clone().or(like_a_member).unwrap_or_default();
            let mut machines = Machines::like(real, own_boot.unwrap_or(boot));
            machines.listed.template = group.template.clone();
            self.add_pool(group.clone(), machines);
        }
        let objects: Vec<_> = objects_of(cluster).collect();
        for alike in objects.chunk_by(|a, b| matches!((a, b), (Object::Pod(_), Object::Pod(_)))) {
            // Timestamps do not order the pods of one second, so they are shuffled, keeping each controller's bursts together.
            let families =
                alike.chunk_by(|a, b| matches!((a, b), (Object::Pod(a), Object::Pod(b)) if are_siblings(a, b)));
            let mut bursts: Vec<_> = families.flat_map(|family| family.chunks(CONTROLLER_BURST)).collect();
            self.random.shuffle(&mut bursts);
            bursts.into_iter().flatten().for_each(|object| self.put(object.clone()));
        }
        for node in cluster.nodes.values().filter(|node| cluster.devices.pools_on(&node.name).is_empty()) {
            let pool = node.labels.get(keys::NODE_GROUP).and_then(|group| self.cloud.pools.get(group));
            let devices = pool.filter(|_| node.allocatable.gpus() == 0).map(|pool| pool.machines.real.devices.clone());
            self.publish_devices(&node.name, &devices.unwrap_or_default());
        }
    }

    /// Creates or replaces any object. A pod that is bound and has not finished is taken to be running.
    pub fn put(&mut self, object: Object) {
        match object {
            Object::Node(mut node) if !self.api.cluster.nodes.contains_key(&node.name) => {
                node.uid = self.api.new_uid();
                node.created = Some(node.created.unwrap_or(self.start - AGE_AT_START).min(self.now()));
                match node.labels.get(keys::NODE_GROUP).filter(|group| self.cloud.pools.contains_key(group)) {
                    Some(group) => self.adopt(&group.clone(), node),
                    None => self.api.put(Object::Node(node)),
                }
            }
            Object::Pod(mut pod) if !self.api.cluster.pods.contains_key(&pod.key) => {
                let (key, is_leaving) = (pod.key.clone(), pod.deleting.take().is_some());
                (pod.uid, pod.created) = (self.api.new_uid(), pod.created.min(self.now()));
                match pod.placement {
                    Placement::Bound(_) if !pod.is_finished() => (pod.phase, pod.ready) = (Phase::Running, true),
                    Placement::Bound(_) | Placement::Gated => {}
                    _ => pod.placement = Placement::Unjudged,
                }
                self.api.put(Object::Pod(pod));
                if is_leaving {
                    self.stop_pod(&key, None);
                }
            }
            Object::NodeGroup(group) => {
                let name = group.name.clone();
                self.api.put(Object::NodeGroup(group));
                self.reprice(&name);
            }
            Object::InstanceType(name, listed) => {
                let types = Arc::make_mut(&mut self.cloud.types);
                types.retain(|own| own.name != listed.name);
                types.push((*listed).clone());
                self.api.put(Object::InstanceType(name, listed));
            }
            Object::Device(mut object) => {
                // Its pod gets a new uid.
                if let DeviceObject::Claim(ResourceClaim { owner: Some(owner), .. }) = &mut *object {
                    owner.uid = Name::default();
                }
                self.api.put(Object::Device(object));
            }
            other => self.api.put(other),
        }
    }

    /// Deletes any object as kubectl would: a pod gracefully, a workload or a Node with its pods.
    pub fn delete(&mut self, kind: Kind, key: &ObjectKey) {
        match kind {
            Kind::Pod if self.api.cluster.pods.contains_key(key) => self.stop_pod(key, None),
            Kind::Node => self.delete_node(&key.name),
            _ => self.delete_workload(&(kind, key.clone())),
        }
    }

    fn add_pool(&mut self, group: NodeGroup, mut machines: Machines) {
        let open = group.open.as_ref().map(|spec| {
            (machines.listed.template, machines.listed.price) = (None, None);
            machines.startup_taints.extend(spec.startup_taints.iter().map(|taint| (taint.clone(), machines.boot)));
            let copied = spec.like.as_ref().and_then(|like| self.api.cluster.node_groups.get(like)?.template.as_ref());
            OpenListing { arch: copied.and_then(|own| own.labels.get(keys::ARCH)).cloned(), ..OpenListing::default() }
        });
        let pool = Pool { machines, target: 0, members: Vec::new(), launched: 0, price: Price(0), open };
        self.cloud.pools.insert(group.name.clone(), pool);
        self.put(Object::NodeGroup(group));
    }
}

fn are_siblings(a: &Pod, b: &Pod) -> bool {
    a.owner.is_some() && a.owner == b.owner
}
