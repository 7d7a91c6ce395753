//! Whether a node's pods may leave it, and what their evictions draw on.

use plimsoll_model::{Blocker, Condition, KeepReason, Kind, Node, Pod};
use plimsoll_simulator::{NodeId, PodId};

use super::Candidate;
use crate::PlanInput;
use crate::input::entry_for;
use crate::scale_down::eviction::{is_evicted, may_come_back, own_blocker};
use crate::scale_down::ledger::{Account, Charge, Ledger};
use crate::state::{PlanState, is_expendable};

/// What a pod that does not block its node's removal means for it.
#[derive(Clone, Copy)]
pub struct PodVerdict<'a> {
    is_evicted: bool,
    needs_room: bool,
    has_successor: bool,
    accounts: [Option<Account<'a>>; 2],
    disruption_cost: f64,
}

/// The verdict that holds for every pod of a variant, once one of them has been judged.
pub type Verdicts<'a> = [Option<PodVerdict<'a>>];

/// Fills in what the candidate's removal would evict, and which pods would need room.
pub fn check<'a>(
    state: &PlanState<'a>,
    ledger: &mut Ledger<'a>,
    verdicts: &mut Verdicts<'a>,
    candidate: &mut Candidate<'a>,
) -> Result<(), KeepReason> {
    let (snapshot, node) = (&state.snapshot, candidate.node);
    if let Some(pod) = state.pod_sets.unreadable.get(&candidate.id) {
        return Err(KeepReason::Pod { pod: pod.clone(), blocker: Blocker::Unreadable(format!("Pod/{pod}")) });
    }
    let (pods, residents) = (snapshot.pods_on(candidate.id), state.cache.nodes[candidate.id].residents);
    candidate.displaced.reserve(pods.len());
    for (at, &id) in pods.iter().chain(state.pod_sets.preemptible.get(&candidate.id).into_iter().flatten()).enumerate()
    {
        let pod = state.pod(id);
        let blocked = |blocker| KeepReason::Pod { pod: pod.key.clone(), blocker };
        if at >= residents && pod.node() != Some(&node.name) && !pod.is_node_local() {
            match pod.placeholder_of() {
                // A buffer needs its room, and does not mind where.
                Some((Kind::CapacityBuffer, _)) => candidate.displaced.push(id),
                Some((_, request)) => return Err(KeepReason::Booked(request)),
                None if state.pod_sets.spare.contains(&id) => return Err(KeepReason::Growth),
                None => return Err(KeepReason::Needed(pod.key.clone())),
            }
            continue;
        }
        let known = &mut verdicts[snapshot.variant_of(id)];
        let verdict = match known {
            Some(verdict) => *verdict,
            None => {
                let verdict = judge(&state.input, ledger, pod, node).map_err(blocked)?;
                *known = (!verdict.is_evicted || is_judged_like_its_replicas(&state.input, pod)).then_some(verdict);
                verdict
            }
        };
        verdict.accounts.into_iter().flatten().for_each(|account| candidate.charge(id, account, verdict.has_successor));
        candidate.evictions += u32::from(verdict.is_evicted);
        candidate.disruption_cost += verdict.disruption_cost;
        if verdict.needs_room {
            let class = snapshot.class_of(id);
            snapshot.obstacle(class).map_or(Ok(()), |mismatch| Err(blocked(Blocker::Unplaceable(mismatch))))?;
            // A deleted pod on a dead node never ends, and has no successor until the node goes. So it waits for
            // no room, unless its data may be on that node.
            let is_stuck = !verdict.is_evicted && node.condition != Condition::Ready;
            let suits = |other: NodeId| other != candidate.id && snapshot.check_labels(class, other).is_ok();
            if !(is_stuck && (pod.volumes.is_empty() || state.nodes().any(suits))) {
                candidate.displaced.push(id);
            }
        }
    }
    state.sort_largest_first(&mut candidate.displaced);
    Ok(())
}

fn judge<'a>(
    input: &PlanInput<'a>,
    ledger: &mut Ledger<'a>,
    pod: &Pod,
    node: &Node,
) -> Result<PodVerdict<'a>, Blocker> {
    let (is_evicted, matters) = (is_evicted(pod), !is_expendable(input.settings, pod));
    let mut verdict = PodVerdict {
        is_evicted,
        needs_room: (is_evicted || pod.is_owned_by("StatefulSet")) && matters,
        has_successor: pod.owner.is_some() && matters,
        accounts: [None; 2],
        disruption_cost: 0.0,
    };
    if is_evicted {
        let is_refused = node.condition == Condition::Ready && entry_for(&input.inventory.refused, pod).is_some();
        let blocker = own_blocker(input.cluster, input.settings, ledger, pod, input.now);
        blocker.or(is_refused.then_some(Blocker::Refused)).map_or(Ok(()), Err)?;
        verdict.accounts.iter_mut().zip(ledger.accounts_of(pod)?).for_each(|(slot, account)| *slot = Some(account));
        verdict.disruption_cost = crate::cost::of_eviction(pod);
    }
    Ok(verdict)
}

/// Returns whether the verdict on evicting the pod owes nothing to its name, its age or its node.
fn is_judged_like_its_replicas(input: &PlanInput, pod: &Pod) -> bool {
    pod.owner.is_some()
        && pod.key.namespace != "kube-system"
        && pod.policy.min_on_demand.is_none()
        && pod.named_gangs().next().is_none()
        && entry_for(&input.inventory.refused, pod).is_none()
        && !may_come_back(input.cluster, input.settings, pod)
}

impl<'a> Candidate<'a> {
    fn charge(&mut self, pod: PodId, account: Account<'a>, has_successor: bool) {
        let refills = has_successor && matches!(account, Account::Budget(_));
        match self.charges.iter_mut().find(|(_, charge)| charge.account.id() == account.id()) {
            Some((_, charge)) => {
                *charge = Charge { account, count: charge.count + 1, refills: charge.refills && refills }
            }
            None => self.charges.push((pod, Charge { account, count: 1, refills })),
        }
    }
}
