//! What has gone wrong with a running pod's size.

use serde::{Deserialize, Serialize};

use crate::{Name, PodResources, Time, keys};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incidents {
    pub oom_kills: Vec<OomKill>,
    #[serde(default)]
    pub memory_eviction: Option<MemoryEviction>,
    /// A resize that has not finished, and since when.
    pub resize: Option<(ResizeState, Time)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OomKill {
    pub container: Name,
    pub started: Time,
    pub at: Time,
}

/// The kubelet ended the pod because its node was short of memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryEviction {
    pub at: Time,
    /// The containers that were above their own requests, each with the bytes that it used.
    pub used: Vec<(Name, i64)>,
}

impl MemoryEviction {
    /// Those of the containers that these requests are too small for. With a pod-level request that is all or none.
    pub fn above(&self, resources: &PodResources) -> Vec<(Name, i64)> {
        let memory = Name::from(keys::MEMORY);
        let request = |name: &Name| resources.running().find(|own| own.name == *name)?.requests.get(&memory).copied();
        let used = |name: &Name| self.used.iter().find(|(own, _)| own == name).map(|(_, used)| *used);
        let all = resources.running().filter_map(|own| used(&own.name).or_else(|| request(&own.name)));
        let total = all.fold(0, i64::saturating_add);
        let is_above = |(name, used): &&(Name, i64)| match resources.pod_requests.get(&memory) {
            Some(of_pod) => total > *of_pod,
            None => *used > request(name).unwrap_or(0),
        };
        self.used.iter().filter(is_above).cloned().collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ResizeState {
    /// The node has no room for now.
    Deferred,
    /// The node will never have room.
    Infeasible,
    InProgress,
    Failed,
}
