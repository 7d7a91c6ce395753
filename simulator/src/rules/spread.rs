//! `PodTopologySpread`.

use plimsoll_model::{Labels, Name, PodSpec, SpreadConstraint};

use crate::catalog::{Class, CountKind, DomainNodes, DomainPods, HOST, NodeFilter, PodSet, Tables};
use crate::{ClassId, FilterFailure, NodeId, Rule, Snapshot};

#[derive(Clone, Copy)]
pub(crate) struct Constraint {
    /// Its place in the pod's spec.
    at: usize,
    pub counter: usize,
    pub domain_set: usize,
    pub max_skew: u32,
    min_domains: u32,
    selects_itself: bool,
}

impl Constraint {
    /// Numbers the pod's `DoNotSchedule` constraints, or its `ScheduleAnyway` ones.
    pub fn compile(namespace: &Name, spec: &PodSpec, required: bool, tables: &mut Tables) -> Vec<Self> {
        let chosen = || spec.spread.iter().enumerate().filter(move |(_, constraint)| constraint.required == required);
        let compile = |(at, constraint): (usize, &SpreadConstraint)| {
            // A node counts only if it has the keys of all the constraints.
            let required_keys = chosen().map(|(_, other)| other.topology_key.clone()).collect();
            let mut filter = NodeFilter { required_keys, ..NodeFilter::default() };
            if constraint.honours_affinity {
                (filter.selector, filter.affinity) = (spec.node_selector.clone(), spec.node_affinity.clone());
            }
            filter.tolerations = constraint.honours_taints.then(|| spec.tolerations.clone());
            let key = tables.topology_keys.number(constraint.topology_key.clone());
            let domain_set = tables.domain_sets.number(DomainNodes { filter: tables.filters.number(filter), key });
            let selector = constraint.selector.clone();
            let sets = vec![PodSet {
                namespaces: vec![namespace.clone()],
                namespace_selector: None,
                selector,
                may_be_widened: false,
            }];
            let counter = tables.counters.number(DomainPods { sets, key, kind: CountKind::Spread { domain_set } });
            let (max_skew, min_domains) = (constraint.max_skew, constraint.min_domains);
            Self { at, counter, domain_set, max_skew, min_domains, selects_itself: false }
        };
        chosen().map(compile).collect()
    }

    pub fn selects(&self, spec: &PodSpec, labels: &Labels) -> bool {
        spec.spread[self.at].selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    pub fn for_pod(self, selects_itself: bool) -> Self {
        Self { selects_itself, ..self }
    }
}

/// A cap that a class puts on its own kind within each domain of one key, for planning in bulk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DomainLimit {
    /// Classes whose limits have the same number are counted together.
    pub counter: usize,
    /// Each node is a domain.
    pub per_node: bool,
    /// A domain may hold this many more than the emptiest one.
    pub max_skew: u32,
    /// With fewer domains than this, the emptiest counts as holding none. That is always so for an anti-affinity.
    pub min_domains: usize,
}

impl Snapshot<'_> {
    /// Checks the constraints whose counters `considers` picks.
    pub(super) fn check_spread(
        &self,
        class: &Class,
        node: NodeId,
        considers: impl Fn(usize) -> bool,
    ) -> Result<(), FilterFailure> {
        let is_broken = |constraint: &Constraint| {
            considers(constraint.counter)
                && self.count_at(constraint.counter, node).unwrap_or(0) + u32::from(constraint.selects_itself)
                    > self.emptiest(constraint).saturating_add(constraint.max_skew)
        };
        match class.spread.iter().position(is_broken) {
            Some(at) if self.catalog.rules.has(Rule::Spread) => Err(FilterFailure::Spread(at as u32)),
            _ => Ok(()),
        }
    }

    fn emptiest(&self, constraint: &Constraint) -> u32 {
        let (counter, domains) =
            (&self.state.counters[constraint.counter], self.state.domain_sets[constraint.domain_set].domains());
        if domains < constraint.min_domains as usize || counter.domains() < domains { 0 } else { counter.least() }
    }

    /// Returns the spread constraints, anti-affinities and host ports by which pods of the class crowd each other out.
    pub fn domain_limits(&self, id: ClassId) -> Vec<DomainLimit> {
        let (class, counters) = (self.catalog.class(id), &self.catalog.tables.counters);
        let limit = |counter: usize, max_skew, min_domains| {
            let per_node = counters.get_index(counter).is_none_or(|spec| spec.key == HOST);
            DomainLimit { counter, per_node, max_skew, min_domains }
        };
        let spread = class.spread.iter().map(|own| limit(own.counter, own.max_skew, own.min_domains as usize));
        let apart = class.terms.anti_affinity.iter().map(|counter| limit(*counter, 1, usize::MAX));
        let sockets = class.spec.host_ports.iter().flat_map(|port| self.sockets(port));
        let ports = sockets.map(|socket| limit(counters.len() + socket, 1, usize::MAX));
        spread.chain(apart).filter(|limit| class.counted_in.contains(&limit.counter)).chain(ports).collect()
    }

    /// Returns the node's domain under a limit that is not per node, or `None` if it lacks the label.
    pub fn domain_under(&self, limit: &DomainLimit, node: NodeId) -> Option<u32> {
        self.node(node).domain(self.catalog, self.catalog.tables.counters.get_index(limit.counter)?.key)
    }

    /// Returns the domains that count under a limit today, each with its pods, in no fixed order.
    pub fn domain_counts(&self, limit: &DomainLimit) -> Vec<(u32, u32)> {
        let Some(counter) = self.state.counters.get(limit.counter) else { return Vec::new() };
        let domains = match self.catalog.tables.counters[limit.counter].kind {
            CountKind::Spread { domain_set } => &self.state.domain_sets[domain_set],
            _ => counter,
        };
        domains.occupied().map(|domain| (domain, counter.count(domain))).collect()
    }
}
