//! Buys new nodes for the pods of nodes that are dead, old or too dear.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_inventory::Group;
use plimsoll_model::{AddReason, KeepReason, Name, Price, Stage, keys};
use plimsoll_simulator::PodId;
use rustc_hash::FxHashMap;

use super::candidates::{Candidate, Cause};
use super::order::waste;
use super::search::ScaleDownSearch;
use crate::cost;
use crate::ids::OfferingId;
use crate::packing::{self, PackRequest};
use crate::scale_up::by_tier;
use crate::state::{Checkpoint, FirstFit, PlanState};

/// How many neighbours in the order are tried together.
const SET_SIZES: [usize; 8] = [1, 2, 3, 4, 6, 8, 16, 32];

/// Every pair of this many of the most wasteful nodes is tried too, whatever their zones.
const PAIRED: usize = 8;

/// The pods that one search may try to pack, all told. The most wasteful nodes get them first.
const WORK: usize = 16_000;

/// A set twice as large must save this much more of its cost to be preferred.
const SIZE_PENALTY: f64 = 0.01;

/// A set whose timers run is preferred by this much, or two that save about as much could break each other's for ever.
const WAITING_LEAD: f64 = 0.002;

/// These shares of each new node are left free in turn, until the scheduler would find every pod a place.
const SLACKS: [f64; 3] = [0.0, 0.06, 0.15];

/// Whether a replacement's pods may also take the free room of nodes that stay.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gaps {
    Unused,
    Used,
}

pub struct Replacer<'r, 't, 'a> {
    search: &'r mut ScaleDownSearch<'t, 'a>,
    ranks: Vec<Option<u32>>,
}

impl<'r, 't, 'a> Replacer<'r, 't, 'a> {
    /// Returns `None` while nothing may be bought.
    pub fn new(search: &'r mut ScaleDownSearch<'t, 'a>) -> Option<Self> {
        let may_buy = search.state.input.buying_stopped().is_none();
        may_buy.then(|| Self { ranks: by_tier(search.state), search })
    }

    /// Replaces a node that must go, at whatever price. Returns whether it could.
    pub fn renew(&mut self, candidate: &Candidate<'a>) -> bool {
        let outcome = self.replace(&[candidate], Gaps::Unused);
        if let Err(reason @ KeepReason::Pod { .. }) = &outcome {
            self.search.kept.insert(candidate.id, reason.clone());
        }
        outcome.is_ok()
    }

    /// Replaces sets of nodes by cheaper ones. Using the gaps on other nodes pins those, so it comes second.
    pub fn consolidate(&mut self, candidates: &[&Candidate<'a>]) {
        for gaps in [Gaps::Unused, Gaps::Used] {
            let open = self.shortlist(candidates);
            let sets = SET_SIZES.iter().flat_map(|size| open.chunks(*size).filter(move |set| 2 * set.len() > *size));
            let worst = open.iter().copied().k_largest_by_key(PAIRED, |own| waste(self.search.state, own).to_bits());
            let pairs: Vec<_> = worst.combinations(2).collect();
            let mut proposals = Vec::new();
            for set in sets.chain(pairs.iter().map(Vec::as_slice)) {
                let start = self.search.state.checkpoint();
                if let Ok(share) = self.try_out(set, gaps, 0.0, start) {
                    let lead = if set.iter().all(|own| own.stage != Stage::InUse) { WAITING_LEAD } else { 0.0 };
                    proposals.push((share + lead - SIZE_PENALTY * (set.len() as f64).log2(), set));
                }
                self.search.state.roll_back(start);
            }
            proposals.sort_by(|a, b| b.0.total_cmp(&a.0));
            for (_, set) in proposals {
                if set.iter().all(|candidate| self.search.is_still_kept(candidate)) {
                    _ = self.replace(set, gaps);
                }
            }
        }
    }

    /// Replaces the sets that an earlier search found and that could begin now, if that is still worth it.
    pub fn replace_due(&mut self, candidates: &[&Candidate<'a>]) {
        let due: FxHashMap<_, _> =
            candidates.iter().filter(|own| own.is_due).map(|own| (&own.node.name, *own)).collect();
        for names in &self.search.state.input.history.due {
            let set: Vec<_> = names
                .iter()
                .filter_map(|name| due.get(name).copied())
                .filter(|own| self.search.may_consolidate(own))
                .collect();
            if !set.is_empty() {
                _ = self.replace(&set, Gaps::Unused).or_else(|_| self.replace(&set, Gaps::Used));
            }
        }
    }

    /// Returns the most wasteful nodes, with those of one zone together. The order owes nothing to the nodes' marks, so
    /// that the same sets come up in every plan while their timers run.
    fn shortlist<'c>(&self, candidates: &[&'c Candidate<'a>]) -> Vec<&'c Candidate<'a>> {
        let mut open: Vec<_> = candidates.iter().copied().filter(|own| self.search.may_consolidate(own)).collect();

        open.sort_by_cached_key(|candidate| (Reverse(waste(self.search.state, candidate).to_bits()), candidate.id));
        let mut pods = 0;
        open.retain(|candidate| {
            let is_within_work = pods * SET_SIZES.len() < WORK;
            pods += candidate.displaced.len() + self.ranks.len() / 8;
            is_within_work
        });
        let zone = Name::from(keys::ZONE);
        open.sort_by_key(|candidate| candidate.node.labels.lookup(&zone));
        open
    }

    fn replace(&mut self, set: &[&Candidate<'a>], gaps: Gaps) -> Result<(), KeepReason> {
        let start = self.search.state.checkpoint();
        for slack in SLACKS {
            let outcome = self.try_out(set, gaps, slack, start).and_then(|_| self.search.commit(set, start));
            match (&outcome, self.search.moves.last_mut()) {
                (Ok(()), Some(made)) => made.is_repacked = true,
                _ => self.search.state.roll_back(start),
            }
            if outcome != Err(KeepReason::TightFit) {
                return outcome;
            }
        }
        Err(KeepReason::TightFit)
    }

    /// Gives each such group that is at its minimum a new node for every one that it loses.
    fn keep_minimums(&mut self, set: &[&Candidate<'a>], start: Checkpoint, is_such: fn(&Group) -> bool) {
        for (at, candidate) in set.iter().enumerate() {
            let (state, group) = (&*self.search.state, candidate.group);
            let lost = || set[..=at].iter().filter(|other| other.group == group).count();
            let gained = || state.nodes_from(start.nodes).filter(|node| state.group_of(*node) == Some(group)).count();
            if self.search.is_at_minimum(group)
                && is_such(state.offerings[candidate.offering].group)
                && gained() < lost()
            {
                self.search.launch_like(candidate);
            }
        }
    }

    /// Applies the replacement to the state. Returns the share of the old nodes' cost that it saves.
    fn try_out(
        &mut self,
        set: &[&Candidate<'a>],
        gaps: Gaps,
        slack: f64,
        start: Checkpoint,
    ) -> Result<f64, KeepReason> {
        let must_go = set.iter().all(|candidate| candidate.cause != Cause::Idle);
        let pods = self.search.vacate(set)?;
        // An open group's pods choose their new nodes first.
        self.keep_minimums(set, start, |group| !group.is_open());
        let state = &mut *self.search.state;
        let existing = if gaps == Gaps::Used { self.search.hosts.nodes() } else { &[] };
        let hosts: Vec<_> = state.nodes_from(start.nodes).chain(existing.iter().copied()).collect();
        // Pods never move down a tier to save money.
        let lowest = set.iter().filter_map(|candidate| self.ranks[candidate.offering]).min();
        let mut ranks: Vec<_> =
            self.ranks.iter().map(|rank| rank.filter(|rank| must_go || Some(*rank) <= lowest)).collect();
        let is_avoided = |offering: &OfferingId| set.iter().all(|candidate| candidate.avoids(state, *offering));
        state.offering_ids().filter(is_avoided).for_each(|offering| ranks[offering] = None);
        let before = set.iter().map(|candidate| candidate.price).sum::<Price>();
        let repaid = set.iter().map(|candidate| candidate.least_saving(state)).sum::<f64>() / before.amount().max(1e-6);
        let least_share = least_saving(state, &pods).max(repaid);
        let share_saved = |after: Price| (before - after).amount() / before.amount().max(1e-6);
        let is_worth_it = |after| must_go || (after < before && share_saved(after) + 1e-9 >= least_share);
        let vacated = state.checkpoint();
        let left = FirstFit::new(hosts.clone()).assign(state, pods.clone());
        let wanted = cost::cpu_and_memory(left.iter().map(|pod| state.snapshot.spec_of(state.snapshot.class_of(*pod))));
        if !is_worth_it(state.cost.lower_bound(wanted)) {
            return Err(KeepReason::TightFit);
        }
        // An offering is left out if no purchase with it could save enough. Among several tiers, that would let pods skip one.
        if ranks.iter().flatten().all_equal() {
            let is_hopeless = |offering: &OfferingId| !is_worth_it(state.cost.lower_bound_with(*offering, wanted));
            state.offering_ids().filter(is_hopeless).for_each(|offering| ranks[offering] = None);
        }
        let request = PackRequest {
            start: vacated,
            pods: &pods,
            hosts: &hosts,
            ranks: &ranks,
            reason: AddReason::Replacement,
            slack,
        };

        if let Some(pod) = packing::pack(state, &request).first() {
            return Err(KeepReason::NoRoom { pod: state.pod(*pod).key.clone(), nearest: None });
        }
        self.keep_minimums(set, start, Group::is_open);
        for candidate in set.iter().filter(|_| must_go) {
            if self.search.has_lost_headroom() {
                self.search.launch_like(candidate);
            }
        }
        let state = &*self.search.state;
        let after =
            state.cost.of_launches(state.nodes_from(start.nodes).filter_map(|node| state.planned(node).offering));
        self.search.check_minimums(set, start)?;
        if is_worth_it(after) { Ok(share_saved(after)) } else { Err(KeepReason::TightFit) }
    }
}

/// Returns the share of the old nodes' cost that moving these pods must save.
fn least_saving(state: &PlanState, pods: &[PodId]) -> f64 {
    let since = state.input.history.moved_since;
    let moved = pods.iter().filter(|pod| since.is_some_and(|since| state.pod(**pod).created >= since)).count();
    state.cost.least_saving(moved as f64 / pods.len().max(1) as f64)
}
