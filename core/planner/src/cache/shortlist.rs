//! The few of an open group's thousands of offerings that a plan could want.
//!
//! An offering is left out if another is no dearer and no smaller, and no pod in the cluster could tell them apart.

use itertools::Itertools;
use plimsoll_inventory::{Group, Offerings, topology_keys};
use plimsoll_model::{
    CapacityType, ClusterLimits, Commitment, Headroom, Name, NodeTemplate, Offering, Pod, PodSpec, Reach, Requirement,
    Resources, Version, keys,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::PlanInput;
use crate::cost::price_in_search;

/// Spot offerings are dealt into this many sets, between which a workload is shared.
pub const SPOT_SETS: usize = 3;
/// A group with no more offerings than this keeps them all.
const FEW_OFFERINGS: usize = 48;
/// The largest types take about so many addresses.
const FEW_ADDRESSES: u32 = 800;

/// An offering that a plan may buy, or has a node of.
#[derive(Clone, Copy)]
pub struct Listed {
    /// Its position among its group's offerings.
    pub position: usize,
    pub spot_set: Option<u8>,
}

#[derive(Default)]
pub struct Shortlists {
    distinctions: Distinctions,
    volumes: (Version, Version),
    volume_keys: FxHashSet<Name>,
    by_group: FxHashMap<Name, Shortlist>,
}

struct Shortlist {
    offerings: Offerings,
    settings: plimsoll_model::GroupSettings,
    /// This has an entry for each of the offerings.
    spot_sets: Vec<Option<u8>>,
    worth_buying: Vec<usize>,
}

/// All that the cluster asks of a node.
#[derive(Default, PartialEq)]
struct Distinctions {
    requirements: FxHashSet<Requirement>,
    /// Labels whose every value is a domain of its own.
    keys: FxHashSet<Name>,
    resources: FxHashSet<Name>,
    commitments: Vec<Commitment>,
    eviction_cost: std::time::Duration,
    /// The cluster has a limit on cores, memory or GPUs, or a subnet is nearly full.
    has_limits: bool,
    /// Some pod has claims, or some class lets devices stand in for a resource.
    has_claims: bool,
}

impl Shortlists {
    pub fn update(&mut self, input: &PlanInput, daemons: &[Pod]) {
        let (cluster, groups) = (input.cluster, &input.inventory.groups);
        if !groups.values().any(Group::is_open) {
            return self.by_group.clear();
        }
        let volumes = (cluster.volumes.version().clone(), cluster.storage_classes.version().clone());
        if std::mem::replace(&mut self.volumes, volumes.clone()) != volumes {
            self.volume_keys = topology_keys(cluster);
        }
        let mut distinctions = Distinctions {
            keys: self.volume_keys.clone(),
            commitments: cluster.commitments.values().cloned().collect(),
            eviction_cost: input.settings.scale_down.eviction_cost,
            has_limits: input.settings.limits != ClusterLimits::default()
                || groups.values().flat_map(|group| group.free_addresses.values()).any(|free| *free < FEW_ADDRESSES),
            ..Distinctions::default()
        };
        let of_requests = cluster.provisioning_requests.values().map(|request| &request.topology_key);
        let of_gangs = cluster.pod_groups.values().map(|group| &group.topology_key).chain(of_requests);
        distinctions.keys.extend(of_gangs.flatten().cloned());
        distinctions.requirements.extend(cluster.capacity_quotas.values().flat_map(|quota| &quota.selector.0).cloned());
        distinctions.has_limits |= !cluster.capacity_quotas.is_empty();
        distinctions.has_claims = cluster.devices.classes.values().any(|class| class.extended_resource.is_some());
        for slice in cluster.devices.slices().values().filter(|slice| slice.node().is_none()) {
            for reach in slice.devices.iter().filter_map(|own| own.reach.as_ref()).chain([&slice.reach]) {
                let Reach::Nodes(affinity) = reach else { continue };
                distinctions.requirements.extend(affinity.0.iter().flat_map(|term| &term.labels.0).cloned());
            }
        }
        let spare = input.history.outlook.spare_pods.iter().map(|(pod, _)| pod);
        let others = daemons.iter().chain(input.predicted).chain(spare);
        cluster.pods.specs().chain(others.map(|pod| &pod.spec)).for_each(|spec| distinctions.add(spec));
        let is_same = distinctions == self.distinctions;
        self.distinctions = distinctions;
        self.by_group.retain(|name, own| {
            let is_of = |group: &Group| group.offerings == own.offerings && group.settings == own.settings;
            is_same && groups.get(name).is_some_and(is_of)
        });
        for group in groups.values().filter(|group| group.is_open()) {
            let shortlist = || Shortlist::new(group, &self.distinctions, input);
            self.by_group.entry(group.name.clone()).or_insert_with(shortlist).offerings = group.offerings.clone();
        }
    }

    /// Returns the offerings that are worth buying, and those that the group's claims name.
    pub fn of(&self, group: &Group) -> Vec<Listed> {
        let Some(own) = self.by_group.get(&group.name) else {
            return (0..group.offerings.len()).map(|position| Listed { position, spot_set: None }).collect();
        };
        let names = group.claims.iter().map(|claim| &claim.offering).chain([&group.name]);
        let positions = names.filter_map(|name| group.offerings.position(name)).chain(own.worth_buying.iter().copied());
        positions.sorted_unstable().dedup().map(|at| Listed { position: at, spot_set: own.spot_sets[at] }).collect()
    }
}

impl Distinctions {
    fn add(&mut self, spec: &PodSpec) {
        let required = spec.node_affinity.iter().flat_map(|affinity| &affinity.0);
        let terms = required.chain(spec.preferred_nodes.iter().map(|(_, term)| term));
        self.requirements.extend(terms.flat_map(|term| &term.labels.0).chain(&spec.node_selector.0).cloned());
        let preferred = spec.preferred_pods.iter().map(|(_, term)| term);
        let of_terms = spec.affinity.iter().chain(&spec.anti_affinity).chain(preferred).map(|own| &own.topology_key);
        self.keys.extend(of_terms.chain(spec.spread.iter().map(|own| &own.topology_key)).cloned());
        self.has_claims |= !spec.claims.is_empty();
        self.resources.extend(spec.requests.others().iter().map(|(resource, _)| resource.clone()));
    }

    /// Returns a value that two offerings share if nothing but their sizes and prices tells them apart.
    fn kind_of<'a>(&self, offering: &'a Offering, node: &'a NodeTemplate) -> impl Eq + std::hash::Hash + use<'a> {
        let covers = self.commitments.iter().map(|own| own.covers(&node.labels, offering.capacity_type));
        let verdicts: Vec<_> = self.requirements.iter().map(|own| own.matches(&node.labels)).chain(covers).collect();
        let domains: Vec<_> = self.keys.iter().map(|key| node.labels.lookup(key)).collect();
        let drivers: Vec<_> = node.attach_limits.iter().map(|(driver, _)| driver).collect();
        (
            &offering.zone,
            offering.capacity_type,
            &node.taints,
            verdicts,
            domains,
            drivers,
            self.has_claims.then_some(&node.devices),
        )
    }
}

impl Shortlist {
    fn new(group: &Group, distinctions: &Distinctions, input: &PlanInput) -> Self {
        let (offerings, spot_sets) = (&group.offerings, spot_sets(&group.offerings));
        let headroom = match &group.settings.headroom {
            Some(Headroom::Amount(amounts)) => amounts.others(),
            _ => &[],
        };
        let others = distinctions.resources.iter().chain(headroom.iter().map(|(resource, _)| resource));
        let wanted: Vec<_> =
            [keys::CPU, keys::MEMORY, keys::PODS].into_iter().chain(others.map(Name::as_str)).collect();
        let limited = || group.settings.max_resources.iter().flat_map(Resources::iter).map(|(resource, _)| resource);
        let minds_size = distinctions.has_limits || !distinctions.commitments.is_empty();
        let has_volumes = !input.cluster.claims.is_empty();
        // More of each is better, so what counts against a limit is negative.
        let merits = |node: &NodeTemplate| -> Vec<i64> {
            let slots = node.attach_limits.iter().map(|(_, limit)| i64::from(*limit)).filter(|_| has_volumes);
            let against_limits = limited().map(|resource| -node.machine().get(resource));
            let whole = [node.machine().cpu, node.machine().memory, node.machine().gpus()];
            let against_limits = against_limits.chain(whole.into_iter().filter(|_| minds_size).map(|amount| -amount));
            wanted.iter().map(|resource| node.allocatable.get(resource)).chain(slots).chain(against_limits).collect()
        };
        let mut by_price: Vec<_> = (offerings.iter().enumerate())
            .filter_map(|(at, own)| Some((at, own, own.template.as_ref()?)))
            .map(|(at, own, node)| (price_in_search(own, input.settings), merits(node), at, own, node))
            .collect();
        by_price.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| b.1.cmp(&a.1)));

        let (mut rivals, mut worth_buying) = (FxHashMap::<_, Vec<(Vec<i64>, bool)>>::default(), Vec::new());
        for (_, merits, at, offering, node) in by_price {
            let (rivals, is_refused) = (
                rivals.entry((distinctions.kind_of(offering, node), spot_sets[at])).or_default(),
                offering.refusal.is_some(),
            );
            // One that is backed off stays if nothing stands in for it, to say why its pods wait.
            let beats = |(theirs, refused): &(Vec<i64>, bool)| {
                (is_refused || !refused) && theirs.iter().zip(&merits).all(|(theirs, own)| theirs >= own)
            };
            if offerings.len() <= FEW_OFFERINGS || !rivals.iter().any(beats) {
                worth_buying.push(at);
                rivals.extend(offering.available.is_none().then_some((merits, is_refused)));
            }
        }
        Self { offerings: offerings.clone(), settings: group.settings.clone(), spot_sets, worth_buying }
    }
}

/// Neighbours by type, and neighbours by zone, get different sets.
fn spot_sets(offerings: &[Offering]) -> Vec<Option<u8>> {
    let is_spot = |own: &&Offering| own.capacity_type == CapacityType::Spot;
    let numbered = |name: fn(&Offering) -> &Option<Name>| -> FxHashMap<_, usize> {
        offerings.iter().filter(is_spot).map(name).sorted().dedup().zip(0..).collect()
    };
    let (types, zones) = (numbered(|own| &own.instance_type), numbered(|own| &own.zone));
    let set = |own: &Offering| Some(((types.get(&own.instance_type)? + zones.get(&own.zone)?) % SPOT_SETS) as u8);
    offerings.iter().map(|own| Some(own).filter(is_spot).and_then(set)).collect()
}
