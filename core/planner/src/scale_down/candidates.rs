//! Whether a node may go at all, judged on its own.

use plimsoll_model::{
    Blocker, Condition, KeepReason, Kind, Measured, Node, NodeState, Pod, Price, RemoveReason, Setting, Stage,
};
use plimsoll_simulator::{NodeId, PodId};

use super::eviction::{is_evicted, may_come_back, own_blocker};
use super::ledger::{Account, Charge, Ledger};
use crate::PlanInput;
use crate::cache::Requested;
use crate::ids::{GroupId, OfferingId};
use crate::input::entry_for;
use crate::state::{Origin, PlanState, is_expendable};
use plimsoll_inventory::Group;

pub struct Candidate<'a> {
    pub id: NodeId,
    pub node: &'a Node,
    pub offering: OfferingId,
    pub group: GroupId,
    pub price: Price,
    pub stage: Stage,
    pub cause: Cause,
    /// Why it must go although it works.
    pub renewal: Option<RemoveReason>,
    /// The pods that need room elsewhere, the largest first.
    pub displaced: Vec<PodId>,
    pub evictions: u32,
    /// It has one charge for each account that its evictions draw on, with the first pod that does.
    pub charges: Vec<(PodId, Charge<'a>)>,
    /// Its group's disruption window is open, and its disruption budget is not zero.
    pub can_go_now: bool,
    /// What its evictions weigh: one each, and more for a higher priority.
    pub disruption_cost: f64,
    /// Cheaper nodes may be bought in its place.
    pub is_replaceable: bool,
    /// It is among [`crate::History::due`].
    pub is_due: bool,
}

impl<'a> Candidate<'a> {
    /// Returns whether it would go only because its pods fit elsewhere.
    pub fn is_underused(&self) -> bool {
        self.cause == Cause::Idle && !self.displaced.is_empty()
    }

    /// Returns the hourly saving that would repay its evictions. Without consolidation, the threshold decides instead.
    pub fn least_saving(&self, state: &PlanState) -> f64 {
        let is_optional = self.is_replaceable && self.cause == Cause::Idle;
        let stay = || state.input.history.lifetimes.nodes.get(&self.node.name);
        if is_optional { state.cost.of_evictions(self.offering, self.disruption_cost, stay()) } else { 0.0 }
    }

    /// Returns whether it would rather stay than be replaced by the offering.
    pub fn avoids(&self, state: &PlanState, offering: OfferingId) -> bool {
        matches!(self.cause, Cause::Idle | Cause::AtRisk)
            && state.input.inventory.risky.contains(&state.offerings[offering].offering.name)
    }

    /// Returns why it goes, in a move that `buys` nodes or not.
    pub fn reason(&self, buys: bool) -> RemoveReason {
        match self.renewal {
            _ if self.cause == Cause::Unready || self.node.condition != Condition::Ready => RemoveReason::Unready,
            Some(reason) => reason,
            None if buys || matches!(self.stage, Stage::Replacing(_)) => RemoveReason::Replaced,
            None if self.evictions == 0 => RemoveReason::Empty,
            None => RemoveReason::Underutilized,
        }
    }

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

/// Why a node is tried, in the order in which nodes are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Draining,
    Replacing,
    Unready,
    AtRisk,
    Drifted,
    Expired,
    Idle,
}

impl Cause {
    /// Returns whether new nodes are bought for the node's pods, at whatever price, if they fit nowhere else.
    pub fn forces_replacement(self) -> bool {
        match self {
            Self::Unready | Self::AtRisk | Self::Drifted | Self::Expired => true,
            Self::Draining | Self::Replacing | Self::Idle => false,
        }
    }
}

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

/// Returns the node as a candidate, or why it stays. Returns `None` for a node that is in no group, or is gone.
pub fn screen<'a>(
    state: &PlanState<'a>,
    ledger: &mut Ledger<'a>,
    verdicts: &mut Verdicts<'a>,
    id: NodeId,
) -> Option<Result<Candidate<'a>, KeepReason>> {
    let planned = state.planned(id);
    let Origin::Existing(node, node_state) = planned.origin else { return None };
    let offering = planned.offering.filter(|_| node_state != NodeState::Gone)?;
    let group = state.offerings[offering].group;
    let renewal = renewal(state, group, node, id);
    let candidate = |(cause, renewal)| {
        let (displaced, charges) = Default::default();
        let is_replaceable = group.settings.consolidation;
        Candidate {
            can_go_now: true,
            id,
            node,
            offering,
            group: state.offerings[offering].group_id,
            price: state.cost.of_keeping(&planned),
            stage: planned.stage,
            cause,
            renewal,
            displaced,
            evictions: 0,
            charges,
            disruption_cost: 0.0,
            is_replaceable,
            is_due: false,
        }
    };
    Some(cause(state, group, node, node_state, planned.stage, renewal).map(candidate).and_then(|mut candidate| {
        check_utilization(state, group, &mut candidate)?;
        check_pods(state, ledger, verdicts, &mut candidate)?;
        if candidate.is_underused() && state.cost.is_prepaid(&planned) {
            return Err(KeepReason::Prepaid);
        }
        if candidate.price.amount() < candidate.least_saving(state) {
            return Err(KeepReason::NotRepaid(candidate.evictions));
        }
        let (settings, now) = (&group.settings, state.input.now);
        candidate.can_go_now = candidate.cause <= Cause::Replacing
            || (settings.disruption_window.as_ref().is_none_or(|window| window.is_open(now))
                && settings.allowed_disruptions(group.size, candidate.reason(false), now) > 0);
        Ok(candidate)
    }))
}

/// Returns why the node is not replaced, if it has drifted and its group has halted.
pub fn halt_of(input: &PlanInput, node: &Node) -> Option<KeepReason> {
    let group = (!input.history.halted.is_empty()).then(|| input.inventory.group_of(&node.name)).flatten()?;
    input.inventory.nodes.get(&node.name)?.drift.filter(|_| group.settings.replace_drifted)?;
    input.history.halted.get(&group.name).cloned().map(KeepReason::DriftHalted)
}

/// Returns why the node must go although it works, or why it must not.
fn renewal(state: &PlanState, group: &Group, node: &Node, id: NodeId) -> Result<Option<RemoveReason>, KeepReason> {
    let (input, settings) = (&state.input, &group.settings);
    let status = input.inventory.nodes.get(&node.name);
    let drift = status.and_then(|status| status.drift).filter(|_| settings.replace_drifted);
    let has_workload = state.cache.nodes[id].requested.has_workload;
    // Whatever the reason for moving its pods, they would land on nodes like those that have failed.
    if let Some(halt) = halt_of(input, node) {
        return if has_workload { Err(halt) } else { Ok(None) };
    }
    let reasons = [
        drift.map(RemoveReason::Drifted),
        status.is_some_and(|status| status.is_at_risk).then_some(RemoveReason::AtRisk),
        settings.has_expired(node, input.now).then_some(RemoveReason::Expired),
    ];
    // A budget of zero for one reason does not keep the node from going for another.
    let is_allowed = |reason: &RemoveReason| settings.allowed_disruptions(group.size, *reason, input.now) > 0;
    let as_idle = if has_workload { RemoveReason::Underutilized } else { RemoveReason::Empty };
    let mut reasons = reasons.into_iter().flatten();
    Ok(reasons.clone().find(is_allowed).or_else(|| reasons.find(|_| !is_allowed(&as_idle))))
}

fn cause(
    state: &PlanState,
    group: &Group,
    node: &Node,
    node_state: NodeState,
    stage: Stage,
    renewal: Result<Option<RemoveReason>, KeepReason>,
) -> Result<(Cause, Option<RemoveReason>), KeepReason> {
    let (input, settings) = (&state.input, &state.input.settings.scale_down);
    let cause = match node_state {
        NodeState::Leaving => Err(KeepReason::Leaving),
        _ if !settings.enabled => Err(KeepReason::Disabled(Setting::ScaleDownEnabled)),
        _ if let Some(hold) = &group.hold => Err(hold.clone()),
        _ if group.settings.scale_down_disabled => Err(KeepReason::Disabled(Setting::ScaleDownDisabled)),
        _ if let Some(annotation) = &node.protection => Err(KeepReason::Protected(annotation.clone())),
        _ if let Some(reason) = input.inventory.held.get(&node.name) => Err(reason.clone()),
        NodeState::Booting => Err(KeepReason::Booting),
        NodeState::Draining => Ok(Cause::Draining),
        NodeState::Unready if !settings.unready_enabled => Err(KeepReason::Disabled(Setting::ScaleDownUnreadyEnabled)),
        _ if matches!(stage, Stage::Replacing(_)) => Ok(Cause::Replacing),
        NodeState::Unready => Ok(Cause::Unready),
        _ => Ok(match renewal {
            Ok(Some(RemoveReason::AtRisk)) => Cause::AtRisk,
            Ok(Some(RemoveReason::Drifted(_))) => Cause::Drifted,
            Ok(Some(_)) => Cause::Expired,
            _ => Cause::Idle,
        }),
    };
    Ok((cause?, renewal?))
}

fn check_utilization(state: &PlanState, group: &Group, candidate: &mut Candidate) -> Result<(), KeepReason> {
    let (cached, settings, pods) =
        (&state.cache.nodes[candidate.id], state.input.settings, state.snapshot.pods_on(candidate.id));
    let mut requested = cached.requested;
    pods[cached.residents..].iter().for_each(|pod| requested.add(state.pod(*pod), candidate.node, settings));
    let has_unsized_pod = group.settings.consolidation && requested.has_unsized_pod;
    candidate.is_replaceable &= !has_unsized_pod;
    // However much DaemonSets request, they are no reason to keep a node that runs nothing else.
    if candidate.cause != Cause::Idle || candidate.is_replaceable || !requested.has_workload {
        return Ok(());
    }
    let mut allocatable = Requested::measure(&candidate.node.allocatable);
    let published = state.input.cluster.devices.gpus_on(&candidate.node.name) as f64;
    if published > 0.0 {
        // Where no device plug-in serves GPUs, a request for one is among the allocated devices already.
        let requests = requested.by_workloads[2].min(allocatable[2]);
        requested.by_workloads[2] = requests + state.snapshot.allocated_gpus(candidate.id, None);
        allocatable[2] = allocatable[2].max(published);
    }
    let [cpu, memory, gpus] = [0, 1, 2].map(|at| {
        let (mut used, mut room) = (requested.by_workloads[at], allocatable[at]);
        for (amount, is_ignored) in [
            (requested.by_daemons[at], group.settings.ignore_daemonsets_utilization),
            (requested.by_mirrors[at], settings.scale_down.ignore_mirror_pods_utilization),
        ] {
            if is_ignored { room -= amount } else { used += amount }
        }
        if room > 0.0 { used / room } else { 0.0 }
    });
    let (resource, used, threshold) = match allocatable[2] > 0.0 {
        true => (Measured::Gpu, gpus, group.settings.gpu_utilization_threshold),
        false if cpu >= memory => (Measured::Cpu, cpu, group.settings.utilization_threshold),
        false => (Measured::Memory, memory, group.settings.utilization_threshold),
    };
    if used <= threshold {
        return Ok(());
    }
    let unsized_pod =
        has_unsized_pod.then(|| pods.iter().map(|pod| state.pod(*pod)).find(|pod| Requested::is_unsized(pod)));
    Err(unsized_pod
        .flatten()
        .map_or(KeepReason::Utilized { resource, used, threshold }, |pod| KeepReason::UnsizedPod(pod.key.clone())))
}

fn check_pods<'a>(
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
