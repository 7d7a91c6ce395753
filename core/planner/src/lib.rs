//! From a [`PlanInput`] to a [`Plan`]: what to buy, what to remove, and why.
//!
//! `scale_up` and `scale_down` try their moves on one `state`, both ask `packing` which nodes to buy, and `cost`
//! prices everything. The planner does no I/O and reads no clock, and searches are bounded in work, so the same
//! input gives the same plan.

mod appraisal;
mod cache;
mod cost;
mod ids;
mod input;
mod packing;
mod placeholders;
mod plan;
mod questions;
mod scale_down;
mod scale_up;
mod settle;
mod state;
mod step;

pub use appraisal::Appraisal;
pub use cost::{CostSplit, LONGEST_SAVING, Lifetimes, Outlook, Share, Stay, TopOwner, top_owner};
pub use input::*;
pub use plan::*;
pub use questions::{could_hold, explain_pod, nodes_for_one_more, room_on_new_node};
pub use scale_down::{HIGHEST_RANK, Ranks, Turn, comes_back, eviction_blocker, eviction_turns};
pub use settle::settle;
pub use state::{NewNode, daemon_pods, is_expendable};
pub use step::{Planner, plan};
