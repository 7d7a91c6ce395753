//! The engine's view after its last plan, for metrics, the status ConfigMap and NodeGroups' status.

use std::collections::BTreeMap;
use std::iter::Zip;
use std::slice;
use std::time::Duration;

use plimsoll_model::{CloudError, KeepReason, Name, ObjectKey, Pause, Price, Time, WaitReason, Warning};
use plimsoll_planner::CostSplit;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// When the engine last went through its loop with current watches and a listing. It is `None` until it has.
    pub evaluated: Option<Time>,
    /// It rises whenever anything but `evaluated` and `costs` changes.
    pub revision: u64,
    /// Why nothing is being removed, if the state is in doubt.
    pub unsure: Option<String>,
    pub paused: Pause,
    pub in_cooldown: bool,
    pub nodes: NodeCounts,
    pub cores: i64,
    pub memory_bytes: i64,
    pub cost: Price,
    /// Where that money went when the cluster was last appraised, which is once a minute.
    pub costs: Option<(Time, CostSplit)>,
    pub unschedulable_pods: u32,
    pub groups: BTreeMap<Name, GroupStatus>,
    pub waiting: BTreeMap<ObjectKey, WaitReason>,
    /// The reasons take waits, cooldowns, windows and budgets into account.
    pub kept: KeptNodes,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeCounts {
    pub ready: u32,
    pub booting: u32,
    pub unready: u32,
    pub leaving: u32,
    pub unregistered: u32,
    pub long_unregistered: u32,
    /// How many of the registered nodes have an idle timer running.
    pub unneeded: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupStatus {
    /// The cloud's id, or else the name.
    pub id: Name,
    pub min: u32,
    pub max: u32,
    pub target: u32,
    pub nodes: NodeCounts,
    pub price: Price,
    pub price_is_estimate: bool,
    /// Why the group cannot be used or is unhealthy.
    pub problem: Option<String>,
    pub backoff: Option<(Time, CloudError)>,
    /// How long a node was measured to take from the request to being ready.
    pub boot_time: Option<Duration>,
}

/// Why each node that is in a group stays, in the order of the nodes' names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeptNodes {
    nodes: Vec<Name>,
    reasons: Vec<KeepReason>,
}

impl KeptNodes {
    /// `kept` must be in the order of the names.
    pub(crate) fn from_sorted(kept: impl Iterator<Item = (Name, KeepReason)>) -> Self {
        let (nodes, reasons) = kept.unzip();
        Self { nodes, reasons }
    }

    pub(crate) fn set(&mut self, node: &Name, reason: KeepReason) {
        match self.nodes.binary_search(node) {
            Ok(at) => self.reasons[at] = reason,
            Err(at) => {
                self.nodes.insert(at, node.clone());
                self.reasons.insert(at, reason);
            }
        }
    }

    pub fn get(&self, node: &Name) -> Option<&KeepReason> {
        self.reasons.get(self.nodes.binary_search(node).ok()?)
    }

    pub fn iter(&self) -> Zip<slice::Iter<'_, Name>, slice::Iter<'_, KeepReason>> {
        self.nodes.iter().zip(&self.reasons)
    }

    pub fn values(&self) -> slice::Iter<'_, KeepReason> {
        self.reasons.iter()
    }
}

impl<'a> IntoIterator for &'a KeptNodes {
    type Item = (&'a Name, &'a KeepReason);
    type IntoIter = Zip<slice::Iter<'a, Name>, slice::Iter<'a, KeepReason>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
