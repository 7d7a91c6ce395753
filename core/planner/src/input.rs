//! What the planner is given. It reads nothing else.

use std::collections::BTreeMap;

use plimsoll_inventory::Inventory;
use plimsoll_model::{
    Cluster, GangId, Halt, Name, NodeState, ObjectKey, Pause, Pod, ProvisioningRequest, RequestStage, Settings, Time,
    WaitReason, demand_key,
};
use serde::{Deserialize, Serialize};

use crate::{Lifetimes, Outlook};

#[derive(Clone, Copy, Serialize)]
pub struct PlanInput<'a> {
    pub cluster: &'a Cluster,
    pub inventory: &'a Inventory,
    pub settings: &'a Settings,
    pub now: Time,
    /// These pods are expected and do not exist yet. They are planned for after the real ones.
    pub predicted: &'a [Pod],
    pub pod_waits: PodWaits,
    pub history: &'a History,
}

/// Whether a pod may buy a node before the scheduler has refused it and its scale-up delay has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PodWaits {
    Observed,
    TakenAsOver,
}

/// What earlier plans have set in motion.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The last plan's [`crate::Plan::reservations`].
    pub reservations: Vec<Reservation>,
    /// Launches from before a restart are under way, and their reservations are lost. Pods created before
    /// this time buy nothing until those nodes are up.
    pub awaiting_before: Option<Time>,
    /// Pods created since this time are taken to have just been moved.
    pub moved_since: Option<Time>,
    /// These pods have a surge replica, so they are taken as terminating and no room is found for them twice.
    pub surged: Vec<ObjectKey>,
    /// These groups replace no more drifted nodes.
    #[serde(default)]
    pub halted: BTreeMap<Name, Halt>,
    /// New nodes are planned for at most this many of a group's drifted ones, since no more can begin to go.
    pub most_drifted: Option<usize>,
    pub search: Search,
    /// An earlier search removed each of these sets of nodes, and they could begin to go now. They are always tried.
    pub due: Vec<Vec<Name>>,
    /// Volcano has left these PodGroups `Pending` though they had room, so they get none before these times.
    #[serde(default)]
    pub passed_over: Vec<(GangId, Time)>,
    /// The last [`crate::Appraisal::outlook`].
    pub outlook: Outlook,
    #[serde(skip)]
    pub lifetimes: Lifetimes,
}

/// How far a plan searches for removals. What a wide search finds must wait for minutes, so it need not be repeated in
/// every plan. Empty nodes, and those that must go, are always tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Search {
    #[default]
    Full,
    /// Cheaper replacements are not looked for.
    WithoutReplacements,
    /// Nor are underused nodes tried, if they hold many pods.
    Short,
}

/// The pods planned onto one new node. The next plan assigns them together again, so that it
/// need not rediscover the packing, and buys nothing twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub offering: Name,
    /// Until the node has a name, any of the offering's new nodes will do.
    pub node: Option<Name>,
    pub pods: Vec<ObjectKey>,
}

/// A serialised [`PlanInput`], read back.
#[derive(Clone, Debug, Deserialize)]
pub struct OwnedPlanInput {
    cluster: Cluster,
    inventory: Inventory,
    settings: Settings,
    now: Time,
    predicted: Vec<Pod>,
    pod_waits: PodWaits,
    history: History,
}

impl OwnedPlanInput {
    pub fn as_input(&self) -> PlanInput<'_> {
        let Self { cluster, inventory, settings, now, predicted, pod_waits, history } = self;
        PlanInput { cluster, inventory, settings, now: *now, predicted, pod_waits: *pod_waits, history }
    }
}

impl<'a> PlanInput<'a> {
    /// Returns the input for a plan that follows no other, and takes every wait as over.
    pub fn one_off(cluster: &'a Cluster, inventory: &'a Inventory, settings: &'a Settings, now: Time) -> Self {
        static NO_HISTORY: std::sync::LazyLock<History> = std::sync::LazyLock::new(History::default);
        let (pod_waits, history) = (PodWaits::TakenAsOver, &*NO_HISTORY);
        Self { cluster, inventory, settings, now, predicted: &[], pod_waits, history }
    }

    pub fn stage_of(&self, request: &ProvisioningRequest) -> RequestStage {
        request.stage(&self.settings.general.processor_instance, self.now)
    }

    /// Returns why nothing at all may be bought.
    pub fn buying_stopped(&self) -> Option<WaitReason> {
        let has_ready_node = || self.inventory.nodes.values().any(|status| status.state == NodeState::Ready);
        match self.inventory.pause {
            Pause::All => Some(WaitReason::Paused),
            _ => (!self.settings.scale_up.from_zero && !has_ready_node()).then_some(WaitReason::NoReadyNode),
        }
    }
}

/// Looks the pod up in a map by [`demand_key`]. Such maps are usually empty, which spares making the key.
pub(crate) fn entry_for(by_demand: &BTreeMap<String, Time>, pod: &Pod) -> Option<Time> {
    if by_demand.is_empty() { None } else { by_demand.get(&demand_key(pod)).copied() }
}
