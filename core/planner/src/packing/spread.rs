//! Turns spread, anti-affinity and host ports into counts: so many in each zone, so many on one node.

use std::collections::BTreeMap;
use std::iter::repeat;

use indexmap::IndexMap;
use itertools::Itertools;
use plimsoll_model::{Pod, keys};
use plimsoll_simulator::{DomainLimit, FilterFailure, NodeId, PodId};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::PackRequest;
use super::problem::{Bin, HostSpread, Item};
use crate::ids::BinId;
use crate::state::PlanState;

pub fn is_spread_over_nodes(pod: &Pod) -> bool {
    pod.spec.spread.iter().any(|constraint| constraint.required && constraint.topology_key == keys::HOSTNAME)
}

/// Splits each item that must spread into one for each domain. Also returns the assignments to existing nodes.
pub fn share_out(
    state: &mut PlanState,
    request: &PackRequest,
    bins: &[Bin],
    items: Vec<Item>,
    host_spread: HostSpread,
) -> (Vec<Item>, Vec<(PodId, NodeId)>) {
    let start = state.checkpoint();
    let (mut shared, mut counters) = (Vec::new(), FxHashMap::default());
    for mut item in items {
        let members = [(item.class, 1)].into_iter().chain(item.followers.iter().copied());
        let limits =
            members.flat_map(|(class, count)| state.snapshot.domain_limits(class).into_iter().zip(repeat(count)));
        let (per_node, wide): (Vec<_>, Vec<_>) = limits.partition(|(limit, _)| limit.per_node);
        let caps =
            per_node.iter().map(|(limit, count)| (limit.counter, (cap(state, limit, host_spread) / count).max(1)));
        item.caps = caps.sorted().dedup_by(|a, b| a.0 == b.0).collect();
        // Further limits are checked when the layout is applied, and met in the next round.
        match wide.first() {
            Some((limit, _)) => {
                let counts = counters.entry(limit.counter);
                let counts = counts.or_insert_with(|| state.snapshot.domain_counts(limit).into_iter().collect());
                shared.extend(by_domain(state, request, bins, &item, limit, counts));
            }
            None => shared.push(item),
        }
    }
    let existing = state.assignments[start.assignments..].to_vec();
    state.roll_back(start);
    (shared, existing)
}

fn cap(state: &PlanState, limit: &DomainLimit, host_spread: HostSpread) -> u32 {
    if host_spread == HostSpread::Strict || limit.min_domains > 1 {
        return limit.max_skew;
    }
    let emptiest = state.snapshot.domain_counts(limit).into_iter().map(|(_, count)| count).min();
    emptiest.unwrap_or(u32::MAX).saturating_add(limit.max_skew)
}

/// Where a domain can put one item's pods.
#[derive(Default)]
struct Domain {
    /// The existing nodes that may still have room.
    hosts: Vec<NodeId>,
    bins: Vec<BinId>,
    bought_for: Vec<PodId>,
}

/// Gives each pod in turn to the emptiest domain that has room or can buy some.
fn by_domain(
    state: &mut PlanState,
    request: &PackRequest,
    bins: &[Bin],
    item: &Item,
    limit: &DomainLimit,
    counts: &mut BTreeMap<u32, u32>,
) -> Vec<Item> {
    // Ties go to the domain that is met first, because the numbers of domains depend on the cache's past.
    let mut domains: IndexMap<u32, Domain, FxBuildHasher> = IndexMap::default();
    for (at, bin) in BinId::enumerate(bins.iter()).filter(|(at, _)| item.allowed[*at]) {
        if let Some(domain) = state.probe(bin.offering, |snapshot, node| snapshot.domain_under(limit, node)).flatten() {
            domains.entry(domain).or_default().bins.push(at);
        }
    }
    let has_room = |state: &PlanState, node| {
        matches!(state.snapshot.check(item.class, node), Ok(()) | Err(FilterFailure::Spread(_)))
    };
    for &host in request.hosts.iter().rev().filter(|host| has_room(state, **host)) {
        if let Some(domain) = state.snapshot.domain_under(limit, host) {
            domains.entry(domain).or_default().hosts.push(host);
        }
    }
    domains.keys().for_each(|domain| _ = counts.entry(*domain).or_default());

    for &pod in &item.pods {
        for domain in domains.values_mut() {
            while domain.hosts.pop_if(|host| !has_room(state, *host)).is_some() {}
        }
        let emptiest = counts.values().min().filter(|_| counts.len() >= limit.min_domains).copied().unwrap_or(0);
        let open = domains.iter_mut().filter(|(_, domain)| !domain.hosts.is_empty() || !domain.bins.is_empty());
        let within_skew = open.filter(|(number, _)| counts[*number] < emptiest.saturating_add(limit.max_skew));
        // Room that is paid for comes first, as far as the skew allows.
        let Some((number, domain)) =
            within_skew.min_by_key(|(number, domain)| (domain.hosts.is_empty(), counts[*number]))
        else {
            break;
        };
        *counts.entry(*number).or_default() += 1;
        match domain.hosts.last() {
            Some(host) => state.assign(pod, *host),
            None => domain.bought_for.push(pod),
        }
    }
    let part = |domain: Domain| {
        let mut allowed = vec![false; bins.len()];
        domain.bins.iter().for_each(|bin| allowed[*bin] = true);
        Item { pods: domain.bought_for, allowed, ..item.clone() }
    };
    domains.into_values().map(part).collect()
}
