//! A look at the cluster as it is: where its money goes, which nodes are worth keeping, and what the next hours bring.

use plimsoll_model::{KeepReason, Name, Pod};

use crate::cost::{CostSplit, Floor, Outlook};
use crate::scale_down::{Ranks, rank};
use crate::state::PlanState;
use crate::{PlanInput, Planner};

#[derive(Default)]
pub struct Appraisal {
    pub costs: CostSplit,
    pub ranks: Ranks,
    pub outlook: Outlook,
}

impl Planner {
    /// `growth` has a pod of each kind that keeps arriving, with how many do in an hour. `reason_of` says why a node
    /// stays. It reads every pod, so a running engine asks for it only now and then.
    pub fn appraise<'r>(
        &mut self,
        input: &PlanInput,
        growth: &[(Pod, f64)],
        earlier: &Ranks,
        reason_of: impl Fn(&Name) -> Option<&'r KeepReason>,
    ) -> Appraisal {
        let (pods, rates): (Vec<_>, Vec<_>) = growth.iter().cloned().unzip();
        let mut state = PlanState::new(PlanInput { predicted: &pods, ..*input }, &mut self.cache);
        let floor = Floor::of(&mut state);
        Appraisal {
            costs: CostSplit::of(&mut state, &floor, &reason_of),
            ranks: rank(&state, &floor, earlier, &reason_of),
            outlook: Outlook::of(&mut state, &floor, &rates),
        }
    }
}
