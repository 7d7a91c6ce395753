//! What the planner answers.

use std::collections::BTreeMap;

use plimsoll_model::{
    AddReason, BufferSize, GangId, KeepReason, Name, ObjectKey, Price, RemoveReason, WaitReason, Warning,
};
use serde::{Deserialize, Serialize};

use crate::Reservation;

/// The next step, with every node's wait taken as over and pacing aside.
///
/// Room and budgets are promised once, and no removal leans on another, so any subset of the moves may be made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Purchases come first, the most important pods' before the others. Removals follow, the most worthwhile first.
    /// A node that is being drained or replaced has a move for as long as that should go on.
    pub moves: Vec<Move>,
    pub unplaced: Vec<Unplaced>,
    /// Every node of a group that no move removes, unless it was not tried at all. If it is being drained or
    /// replaced, it must be put back.
    pub kept: Vec<Kept>,
    /// A full search might have removed these nodes: see [`crate::Search`].
    pub unsearched: Vec<Name>,
    pub warnings: Vec<Warning>,
    pub cost_before: Price,
    pub cost_after: Price,
    pub reservations: Vec<Reservation>,
    /// The gangs that want room, in the order in which they were given it.
    #[serde(default)]
    pub gangs: Vec<GangPlan>,
    #[serde(default)]
    pub buffers: Vec<BufferPlan>,
    /// Each CapacityBuffer's size, or why it holds nothing.
    #[serde(skip)]
    pub buffer_sizes: BTreeMap<ObjectKey, Result<BufferSize, String>>,
    /// The offering of each node that has been asked for, has no Node yet, and is of no use.
    #[serde(default)]
    pub unwanted: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GangPlan {
    pub id: GangId,
    /// How many of its pods get room or, if that is missing, want it.
    pub pods: u32,
    /// It can start with fewer than that.
    pub is_elastic: bool,
    pub room: Room,
    /// The value of its topology key that its nodes share.
    pub domain: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BufferPlan {
    pub key: ObjectKey,
    pub pods: u32,
    pub room: Room,
}

/// Where the room for a set of pods is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Room {
    /// All of it is on ready nodes.
    Ready,
    /// Some of it is on nodes that are being bought or are starting.
    Coming,
    Missing(WaitReason),
}

/// A change that is made whole or not at all. Its old nodes go only after its new ones are ready.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub launch: Vec<Launch>,
    pub assign: Vec<Assignment>,
    pub remove: Vec<Removal>,
    /// The move counts on nodes that are not ready, or on room that is not yet free, so its drains wait.
    pub awaits_nodes: bool,
    /// The search for replacements found it, so a shorter search may not, even if it turned out to need no new node.
    pub is_repacked: bool,
    /// The gang whose nodes it buys.
    #[serde(default)]
    pub gang: Option<GangId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// The plan calls it `new-1`, `new-2` and so on, skipping the names of existing nodes.
    pub node: Name,
    pub group: Name,
    pub offering: Name,
    pub price: Price,
    pub reason: AddReason,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub pod: ObjectKey,
    pub node: Name,
    pub why: AssignReason,
    /// The node's group, if the node is new, upcoming or booting.
    pub launching: Option<Name>,
    /// The scheduler could place all of the plan's pods in the order of this number.
    pub order: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AssignReason {
    Pending,
    Predicted,
    Moved,
    /// The pod only holds room, for a ProvisioningRequest, a CapacityBuffer or a PodGroup without pods.
    Placeholder,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub node: Name,
    pub group: Name,
    pub price: Price,
    pub reason: RemoveReason,
    /// How many pods must be evicted, node-local ones aside.
    pub evictions: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unplaced {
    pub pod: ObjectKey,
    pub reason: WaitReason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub node: Name,
    pub group: Name,
    pub reason: KeepReason,
}

impl Plan {
    pub fn launches(&self) -> impl Iterator<Item = &Launch> + Clone {
        self.moves.iter().flat_map(|own| &own.launch)
    }

    pub fn removals(&self) -> impl Iterator<Item = &Removal> + Clone {
        self.moves.iter().flat_map(|own| &own.remove)
    }

    /// Returns the assignments move by move.
    pub fn assignments(&self) -> impl Iterator<Item = &Assignment> + Clone {
        self.moves.iter().flat_map(|own| &own.assign)
    }

    /// Returns the assignments in an order in which the scheduler could place the pods.
    pub fn in_scheduling_order(&self) -> Vec<&Assignment> {
        let mut assignments: Vec<_> = self.assignments().collect();
        assignments.sort_by_key(|assignment| assignment.order);
        assignments
    }

    /// Returns the moves that remove no node: they find or buy room for pods, headroom and minimum sizes.
    pub fn scale_up(&self) -> impl Iterator<Item = &Move> + Clone {
        self.moves.iter().filter(|own| own.remove.is_empty())
    }

    pub fn removal_of(&self, node: &Name) -> Option<(&Move, &Removal)> {
        self.moves.iter().find_map(|own| Some((own, own.remove.iter().find(|removal| removal.node == *node)?)))
    }
}

impl Room {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Coming => "coming",
            Self::Missing(_) => "missing",
        }
    }
}

impl Move {
    /// Returns whether nodes have yet to be bought for those that it removes.
    pub fn is_replacement(&self) -> bool {
        !self.launch.is_empty() && !self.remove.is_empty()
    }
}
