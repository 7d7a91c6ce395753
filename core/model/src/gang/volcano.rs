//! Volcano's PodGroups before they have pods. Those are made only once the group is enqueued, which takes a cluster with
//! room for its `minResources` and a queue that allows them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Cluster, Container, Effect, GangId, Kind, MOST_REQUESTED_PODS, Name, ObjectKey, Pod, PodGroup, PodGroupRef,
    PodPolicy, PodResources, PodSpec, PodTemplate, QuotaRoom, Resources, Shared, Stated, Toleration, is_extended, keys,
};

/// Volcano sets this queue's capability to what the cluster has now.
const ROOT_QUEUE: &str = "root";

/// What a PodGroup asks of its queue, until it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueEntry {
    pub queue: Name,
    /// Its phase is `Inqueue`, and not `Pending`.
    pub is_enqueued: bool,
    pub min_resources: Resources,
    /// The Volcano Job that owns it.
    pub job: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolcanoQueue {
    pub name: Name,
    pub parent: Option<Name>,
    pub is_closed: bool,
    pub capability: Stated,
    pub allocated: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolcanoJob {
    pub key: ObjectKey,
    pub tasks: Vec<VolcanoTask>,
    /// For a manifest, the PodGroup that Volcano would make.
    pub group: Option<PodGroup>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolcanoTask {
    pub replicas: u32,
    pub minimum: u32,
    pub template: PodTemplate,
}

/// Some pods, each with how many there are of it.
type PodSets = Vec<(Pod, u32)>;

impl VolcanoJob {
    /// Returns the pods that make up the gang's minimum: each task's own minimum, and then the rest, by priority.
    fn first_pods(&self, mut left: u32, cluster: &Cluster) -> PodSets {
        let mut tasks =
            Vec::from_iter(self.tasks.iter().map(|own| (own, cluster.admit(self.key.clone(), &own.template))));
        tasks.sort_by_key(|(_, pod)| Reverse(pod.spec.priority));
        let required = tasks.iter().map(|(task, pod)| (pod, task.minimum.min(task.replicas)));
        let optional = tasks.iter().map(|(task, pod)| (pod, task.replicas.saturating_sub(task.minimum)));
        let take = |(pod, count): (&Pod, u32)| {
            let taken = count.min(left);
            left -= taken;
            (taken > 0).then(|| (pod.clone(), taken))
        };
        required.chain(optional).filter_map(take).collect()
    }
}

impl QueueEntry {
    /// Returns pods that share `minResources` evenly, for a group whose templates are not known.
    fn even_pods(&self, key: &ObjectKey, count: u32, cluster: &Cluster) -> PodSets {
        let (mut sets, mut left) = (PodSets::new(), count);
        // Whole devices cannot be shared, so the first pods take what does not divide.
        let extended = || self.min_resources.iter().filter(|(resource, _)| is_extended(resource));
        let mut ends: Vec<_> = extended().map(|(_, all)| (all % i64::from(count)) as u32).chain([count]).collect();
        ends.sort_unstable();
        for end in ends {
            let (size, mut requests) = (end - (count - left), Stated::new());
            for (resource, all) in self.min_resources.iter() {
                let has_more = is_extended(resource) && i64::from(end) <= all % i64::from(count);
                requests.insert(resource.into(), all / i64::from(count) + i64::from(has_more));
            }
            // Groups with GPUs are often tainted by the resource's name.
            let tolerations = extended().map(|(resource, _)| Toleration {
                key: Some(resource.into()),
                value: None,
                effect: Some(Effect::NoSchedule),
            });
            let containers = vec![Container { limits: requests.clone(), requests, ..Container::default() }];
            let template = PodTemplate {
                spec: Shared::new(PodSpec { tolerations: tolerations.collect(), ..PodSpec::default() }),
                resources: Shared::new(PodResources { containers, ..PodResources::default() }),
                ..PodTemplate::default()
            };
            sets.extend((size > 0).then(|| (cluster.admit(key.clone(), &template), size)));
            left -= size;
        }
        sets
    }
}

/// A PodGroup that is `Pending` and has no pods.
pub struct UnqueuedGroup {
    pub id: GangId,
    pub minimum: u32,
    /// The placeholders of its pods, or why more nodes would not get it enqueued.
    pub pods: Result<Vec<Pod>, String>,
}

impl Cluster {
    pub fn awaits_enqueuing(&self, id: &GangId) -> bool {
        let entry = || self.pod_groups.get(&(id.kind, id.key.clone()))?.entry.as_ref();
        id.kind == Kind::VolcanoPodGroup
            && entry().is_some_and(|entry| !entry.is_enqueued)
            && self.pods.naming_gang(id).next().is_none()
    }

    /// Returns those groups, the oldest first. Each takes from what its queue and its namespace's quotas have left.
    pub fn unqueued_groups(&self) -> Vec<UnqueuedGroup> {
        let entries = || self.pod_groups.values().filter_map(|group| Some((group, group.entry.as_deref()?)));
        let id_of = |group: &PodGroup| GangId::new(group.kind, group.key.clone());
        let mut waiting: Vec<_> = entries().filter(|(group, _)| self.awaits_enqueuing(&id_of(group))).collect();
        waiting.sort_by_key(|(group, _)| group.created);
        let (mut queues, mut quotas) = (QueueRoom { cluster: self, promised: BTreeMap::new() }, BTreeMap::new());
        let enqueued = entries().take_while(|_| !waiting.is_empty()).filter(|(_, entry)| entry.is_enqueued);
        enqueued.for_each(|(_, entry)| queues.promise(&entry.queue, &entry.min_resources));

        let mut groups = Vec::new();
        for (group, entry) in waiting {
            let (key, minimum) = (&group.key, group.minimums.first().map_or(0, |(_, count)| *count));
            let sets = match entry.job.as_ref().and_then(|name| self.volcano_jobs.get(&key.sibling(name))) {
                Some(job) => job.first_pods(minimum, self),
                None if minimum == 0 || entry.min_resources.is_empty() => continue,
                None => entry.even_pods(key, minimum, self),
            };
            let quota = quotas.entry(&key.namespace).or_insert_with(|| QuotaRoom::of(self, &key.namespace));
            let (mut quota_after, mut wanted) = (quota.clone(), Resources::default());
            for (pod, count) in &sets {
                let all = pod.spec.requests.iter().map(|(name, own)| (name, own.saturating_mul((*count).into())));
                wanted.add(&all.collect());
            }
            let refusal = if u64::from(minimum) > MOST_REQUESTED_PODS {
                Some(format!("it asks for {minimum} pods, and the limit is {MOST_REQUESTED_PODS}"))
            } else if sets.iter().any(|(pod, count)| quota_after.take(pod, *count, self) < *count) {
                Some("its namespace's ResourceQuotas or LimitRanges would refuse its pods".into())
            } else {
                queues.refusal(&entry.queue, &wanted)
            };
            if refusal.is_none() {
                *quota = quota_after;
                queues.promise(&entry.queue, &wanted);
            }
            let pods = refusal.map_or_else(|| Ok(placeholders(key, sets)), Err);
            groups.push(UnqueuedGroup { id: id_of(group), minimum, pods });
        }
        groups
    }
}

fn placeholders(group: &ObjectKey, sets: PodSets) -> Vec<Pod> {
    let (kind, mut pods) = (Kind::VolcanoPodGroup, Vec::new());
    for (pod, count) in sets {
        let pod_group = Some(PodGroupRef { kind, name: group.name.clone(), part: Default::default() });
        let policy = PodPolicy { pod_group, buys_nodes: pod.policy.buys_nodes, ..PodPolicy::default() };
        let scheduler = pod.spec.scheduler.clone().or_else(|| Some("volcano".into()));
        let spec = Shared::new(PodSpec { scheduler, ..(*pod.spec).clone() });
        let (pod, first) = (Pod { policy: Shared::new(policy), spec, ..pod }, pods.len());
        pods.extend((first..first + count as usize).map(|index| pod.as_placeholder(kind, group, index)));
    }
    pods
}

struct QueueRoom<'a> {
    cluster: &'a Cluster,
    /// What each queue owes to groups that do not run yet.
    promised: BTreeMap<&'a Name, Resources>,
}

impl<'a> QueueRoom<'a> {
    fn with_ancestors(&self, name: &Name) -> impl Iterator<Item = &'a VolcanoQueue> + use<'a> {
        let queues = &self.cluster.volcano_queues;
        // Parents may name each other.
        std::iter::successors(queues.get(name), |own| queues.get(own.parent.as_ref()?)).take(queues.len())
    }

    fn promise(&mut self, name: &Name, amounts: &Resources) {
        self.with_ancestors(name).for_each(|queue| self.promised.entry(&queue.name).or_default().add(amounts));
    }

    fn refusal(&self, name: &Name, wanted: &Resources) -> Option<String> {
        // Files seldom hold every object.
        if !self.cluster.volcano_queues.contains_key(name) && self.cluster.listed.contains(&Kind::Pod) {
            return Some(format!("its Queue {name} is missing or cannot be read"));
        }
        self.with_ancestors(name).filter(|queue| queue.name != ROOT_QUEUE).find_map(|queue| {
            let is_exceeded = |(resource, most): &(&Name, &i64)| {
                let promised = self.promised.get(&queue.name).map_or(0, |own| own.get(resource));
                let is_unlimited = **most == 0 && [keys::CPU, keys::MEMORY].contains(&resource.as_str());
                let left = most.saturating_sub(queue.allocated.get(resource)).saturating_sub(promised);
                !is_unlimited && wanted.get(resource) > left.max(0)
            };
            if queue.is_closed {
                return Some(format!("the Queue {} is not open", queue.name));
            }
            let (resource, _) = queue.capability.iter().find(is_exceeded)?;
            Some(format!("it would pass the capability of the Queue {} in {resource}", queue.name))
        })
    }
}
