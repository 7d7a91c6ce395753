//! What the API server adds to a pod made from a template.

use serde::{Deserialize, Serialize};

use crate::pod::fill_missing;
use crate::{
    Cluster, Effect, Kind, Name, ObjectKey, Owner, Pod, PodPolicy, PodSpec, PodTemplate, Resources, Role, Selector,
    Shared, Toleration, Workload, in_namespace, keys,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PriorityClass {
    pub name: Name,
    pub value: i32,
    pub is_default: bool,
    pub never_preempts: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuntimeClass {
    pub name: Name,
    pub overhead: Resources,
    pub node_selector: Selector,
    pub tolerations: Vec<Toleration>,
}

const BUILT_IN_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

impl Cluster {
    /// The unbound pod that creating `template` under `key` would give.
    pub fn admit(&self, key: ObjectKey, template: &PodTemplate) -> Pod {
        let (mut spec, mut resources) = ((*template.spec).clone(), (*template.resources).clone());
        resources.default_requests_to_limits();
        for range in in_namespace(&self.limit_ranges, &key.namespace) {
            for container in &mut resources.containers {
                fill_missing(&mut container.requests, &range.default_requests);
                fill_missing(&mut container.limits, &range.default_limits);
            }
        }
        if let Some(class) = template.runtime_class.as_ref().and_then(|name| self.runtime_classes.get(name)) {
            resources.overhead = class.overhead.clone();
            spec.node_selector.0.extend(class.node_selector.0.iter().cloned());
            spec.tolerations.extend(class.tolerations.iter().cloned());
        }
        self.resolve_priority(template.priority_class.as_ref(), &mut spec);
        spec.requests = resources.requests();
        Pod {
            key,
            labels: template.labels.clone(),
            spec: Shared::new(spec),
            resources: Shared::new(resources),
            volumes: template.volumes.clone(),
            policy: template.policy.clone(),
            ..Pod::default()
        }
    }

    /// The pod that `workload` would make under this name.
    pub fn replica_of(&self, workload: &Workload, name: impl Into<Name>) -> Pod {
        let mut pod = self.admit(workload.key.sibling(&name.into()), &workload.template);
        // A Deployment's pods belong to a ReplicaSet, which does not exist yet.
        let kind = if workload.kind == Kind::Deployment { Kind::ReplicaSet } else { workload.kind };
        pod.owner = Some(Shared::new(Owner { kind: kind.as_str().into(), name: workload.key.name.clone() }));
        if workload.kind == Kind::DaemonSet {
            let mut spec = (*pod.spec).clone();
            spec.tolerations.extend(daemon_tolerations(workload.template.host_network));
            pod.spec = Shared::new(spec);
            pod.policy = Shared::new(PodPolicy { role: Role::Daemon, ..(*pod.policy).clone() });
        }
        pod
    }

    fn resolve_priority(&self, name: Option<&Name>, spec: &mut PodSpec) {
        let class = match name {
            Some(name) => self.priority_classes.get(name),
            None if spec.priority != 0 => None,
            None => self.priority_classes.values().filter(|class| class.is_default).min_by_key(|class| class.value),
        };
        if let Some(class) = class {
            spec.priority = class.value;
            spec.never_preempts |= class.never_preempts;
        } else if let Some((_, value)) = BUILT_IN_PRIORITIES.iter().find(|(known, _)| name.is_some_and(|n| n == known))
        {
            spec.priority = *value;
        }
    }
}

/// What the DaemonSet controller adds to each of its pods.
fn daemon_tolerations(host_network: bool) -> impl Iterator<Item = Toleration> {
    let always = [
        (keys::NOT_READY_TAINT, Effect::NoExecute),
        (keys::UNREACHABLE_TAINT, Effect::NoExecute),
        (keys::DISK_PRESSURE_TAINT, Effect::NoSchedule),
        (keys::MEMORY_PRESSURE_TAINT, Effect::NoSchedule),
        (keys::PID_PRESSURE_TAINT, Effect::NoSchedule),
        (keys::UNSCHEDULABLE_TAINT, Effect::NoSchedule),
    ];
    let network = host_network.then_some((keys::NETWORK_UNAVAILABLE_TAINT, Effect::NoSchedule));
    always.into_iter().chain(network).map(|(key, effect)| Toleration {
        key: Some(key.into()),
        value: None,
        effect: Some(effect),
    })
}
