//! What each pod's claims and disks ask of a node.

use std::borrow::Cow;

use plimsoll_model::{
    AccessModes, Claim, ClaimProblem, Cluster, Disk, Kind, Mismatch, Name, NodeAffinity, NodeTerm, ObjectKey, Operator,
    Pod, PodVolume, Requirement, Selector, StorageClass, Volume, keys,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Dimension, Table, Tables};
use crate::{DimensionId, Rule};

/// What a pod's volumes ask of a node. It names no claim unless it must, so that replicas share a class.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct VolumeNeeds {
    /// Where the node must be, and the rule that says so.
    pub places: Vec<(Rule, NodeAffinity)>,
    /// Disks that no other pod names, counted by dimension.
    pub own_disks: Vec<(DimensionId, i64)>,
    /// Disks that other pods name too, which a node attaches once: the dimension and the disk's number.
    pub shared_disks: Vec<(DimensionId, usize)>,
    pub contested_claims: Vec<usize>,
    /// Disks that it cannot share with a writer on its node, and whether it only reads them.
    pub exclusive: Vec<(Name, bool)>,
    /// The unbound claims, the smallest first, as the scheduler binds them.
    pub unbound: Vec<UnboundClaim>,
    /// A claim that stops the pod on every node, and why.
    pub unusable: Option<(Name, ClaimProblem)>,
}

/// A claim whose volume depends on what other pods take: an available one could serve it, or they share it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct UnboundClaim {
    bytes: i64,
    class: Name,
    /// The available volumes that could serve it, the smallest first.
    pub candidates: Vec<usize>,
    /// Whether a volume can be made instead, and if so where.
    pub provision: Option<Option<NodeAffinity>>,
    /// Its number, if several pods name it. The first of them to be placed decides its volume.
    pub shared: Option<usize>,
    /// Its access modes let several nodes mount it.
    pub spans_nodes: bool,
}

impl VolumeNeeds {
    pub fn depends_on_other_pods(&self) -> bool {
        let shared = self.shared_disks.len() + self.contested_claims.len() + self.exclusive.len();
        shared > 0 || !self.unbound.is_empty() || self.unusable.is_some()
    }
}

impl UnboundClaim {
    pub fn describe(&self) -> Mismatch {
        let volume = if self.shared.is_some() { "the shared claim's volume" } else { "an available volume" };
        Mismatch::VolumeAffinity(format!("{volume} of the class {}", self.class))
    }
}

/// What the pods' [`VolumeNeeds`] refer to by number.
#[derive(Default)]
pub(crate) struct Storage {
    pub contested_claims: Table<ObjectKey>,
    pub shared_claims: usize,
    /// For each node and driver, how many disks are attached that none of the node's pods uses.
    pub lingering: FxHashMap<(Name, Name), i64>,
    /// Where each available volume can be mounted, the smallest volume first.
    pub available: Vec<Option<NodeAffinity>>,
}

/// Resolves pods' volumes against the cluster's claims, and against each other.
pub(crate) struct VolumeResolver<'a> {
    cluster: &'a Cluster,
    claim_users: FxHashMap<ObjectKey, u32>,
    disk_users: FxHashMap<Disk, u32>,
    shared_disks: Table<Disk>,
    contested_claims: Table<ObjectKey>,
    shared_claims: Table<ObjectKey>,
    /// The disks that are attached to each node and that none of its pods uses.
    lingering: FxHashMap<&'a Name, FxHashSet<&'a Disk>>,
    /// The available volumes, the smallest first.
    available: Vec<&'a Volume>,
}

impl<'a> VolumeResolver<'a> {
    /// `pods` are all that have volumes.
    pub fn new(cluster: &'a Cluster, pods: &[&Pod]) -> Self {
        let mut available: Vec<_> = cluster.volumes.values().filter(|volume| volume.available).collect();
        available.sort_by_key(|volume| volume.bytes);
        let (claim_users, disk_users, shared_disks, contested_claims, shared_claims, lingering) = Default::default();
        let mut resolver = Self {
            cluster,
            claim_users,
            disk_users,
            shared_disks,
            contested_claims,
            shared_claims,
            lingering,
            available,
        };
        for attachment in cluster.attachments.values() {
            let disk = attachment.volume.as_ref().and_then(|name| cluster.volumes.get(name)?.disk.as_ref());
            resolver.lingering.entry(&attachment.node).or_default().extend(disk);
        }
        for pod in pods {
            let claims = resolver.claims(pod);
            for disk in resolver.disks(pod, &claims) {
                *resolver.disk_users.entry(disk).or_default() += 1;
            }
            resolver.account_for_attachments(pod, &claims);
            for claim in claims.iter().flatten().map(|claim| &claim.key).collect::<FxHashSet<_>>() {
                *resolver.claim_users.entry(claim.clone()).or_default() += 1;
            }
        }
        resolver
    }

    pub fn finish(self) -> Storage {
        let mut lingering = FxHashMap::default();
        for (node, disks) in self.lingering {
            disks.into_iter().for_each(|disk| *lingering.entry((node.clone(), disk.driver.clone())).or_default() += 1);
        }
        let available = self.available.into_iter().map(|volume| volume.node_affinity.clone()).collect();
        Storage {
            contested_claims: self.contested_claims,
            shared_claims: self.shared_claims.len(),
            lingering,
            available,
        }
    }

    /// A volume that a pod uses is charged through the pod, so its attachment must not count as well.
    fn account_for_attachments(&mut self, pod: &Pod, claims: &[Result<Cow<'a, Claim>, Name>]) {
        let cluster = self.cluster;
        let Some(attached) = pod.node().and_then(|node| self.lingering.get_mut(node)) else { return };
        for claim in claims.iter().flatten().filter_map(|claim| cluster.claims.get(&claim.key)) {
            if let Some(disk) = claim.volume.as_ref().and_then(|name| cluster.volumes.get(name)?.disk.as_ref()) {
                attached.remove(disk);
            }
        }
    }

    /// Returns the pod's claims, with those that are yet to be made for it. A missing claim is given as its name. One
    /// that is mounted twice is listed twice, since the scheduler then looks for two volumes.
    fn claims(&self, pod: &Pod) -> Vec<Result<Cow<'a, Claim>, Name>> {
        let stored = |name: &Name| self.cluster.claims.get(&pod.key.sibling(name));
        let fresh = |name: &Name, class: &Option<Name>| {
            Cow::Owned(Claim { key: pod.key.sibling(name), storage_class: class.clone(), ..Claim::default() })
        };
        let resolve = |volume: &PodVolume| match volume {
            PodVolume::Inline(_) | PodVolume::Exclusive { .. } => None,
            PodVolume::Claim(name) => Some(stored(name).map(Cow::Borrowed).ok_or_else(|| name.clone())),
            PodVolume::Templated { template, storage_class } => {
                let name = format!("{template}-{}", pod.key.name).into();
                Some(Ok(stored(&name).map_or_else(|| fresh(&name, storage_class), Cow::Borrowed)))
            }
            PodVolume::Ephemeral { volume, storage_class } => {
                let name = format!("{}-{volume}", pod.key.name).into();
                Some(Ok(match stored(&name) {
                    // A running pod is only ever checked as its replacement, which gets a new volume.
                    Some(claim) if pod.node().is_some() => {
                        Cow::Owned(Claim { volume: None, selected_node: None, ..claim.clone() })
                    }
                    Some(claim) => Cow::Borrowed(claim),
                    None => fresh(&name, storage_class),
                }))
            }
        };
        pod.volumes.iter().filter_map(resolve).collect()
    }

    fn class_of(&self, claim: &Claim) -> Option<&'a StorageClass> {
        match &claim.storage_class {
            Some(name) => self.cluster.storage_classes.get(name),
            None => self.cluster.storage_classes.values().find(|class| class.is_default),
        }
    }

    /// Returns each of the pod's disks once. A claim with no volume yet stands for a disk of its class's driver.
    fn disks(&self, pod: &Pod, claims: &[Result<Cow<'a, Claim>, Name>]) -> Vec<Disk> {
        let claimed = claims.iter().flatten().filter_map(|claim| {
            match claim.volume.as_ref().and_then(|name| self.cluster.volumes.get(name)) {
                Some(volume) => volume.disk.clone(),
                None => {
                    Some(Disk { driver: self.class_of(claim)?.driver.clone()?, handle: claim.key.to_string().into() })
                }
            }
        });
        let inline = pod.volumes.iter().filter_map(|volume| match volume {
            PodVolume::Inline(disk) => Some(disk.clone()),
            _ => None,
        });
        let mut disks: Vec<Disk> = claimed.chain(inline).collect();
        disks.sort_by(|a, b| (&a.driver, &a.handle).cmp(&(&b.driver, &b.handle)));
        disks.dedup();
        disks
    }

    pub fn needs(&mut self, pod: &Pod, tables: &mut Tables) -> VolumeNeeds {
        let (mut needs, claims) = (VolumeNeeds::default(), self.claims(pod));
        for disk in self.disks(pod, &claims) {
            let dimension = tables.dimension(Dimension::Attachments(disk.driver.clone()));
            if self.disk_users.get(&disk).is_some_and(|users| *users > 1) {
                needs.shared_disks.push((dimension, self.shared_disks.number(disk)));
            } else if let Some((_, count)) = needs.own_disks.last_mut().filter(|(last, _)| *last == dimension) {
                *count += 1;
            } else {
                needs.own_disks.push((dimension, 1));
            }
        }
        for claim in claims {
            let unusable = match claim {
                Err(name) => Some((name, ClaimProblem::NotFound)),
                Ok(claim) => {
                    let added = self.add_claim(&claim, matches!(claim, Cow::Borrowed(_)), &mut needs);
                    added.err().map(|problem| (claim.key.name.clone(), problem))
                }
            };
            needs.unusable = needs.unusable.or(unusable);
        }
        needs.exclusive.extend(pod.volumes.iter().filter_map(|volume| match volume {
            PodVolume::Exclusive { disk, read_only } => Some((disk.clone(), *read_only)),
            _ => None,
        }));
        needs.unbound.sort_by_key(|claim| claim.bytes);
        needs
    }

    fn add_claim(&mut self, claim: &Claim, exists: bool, needs: &mut VolumeNeeds) -> Result<(), ClaimProblem> {
        let is_contested = self.claim_users.get(&claim.key).is_some_and(|users| *users > 1);
        if is_contested && claim.access.includes(AccessModes::READ_WRITE_ONCE_POD) {
            needs.contested_claims.push(self.contested_claims.number(claim.key.clone()));
        }
        if claim.deleting {
            return Err(ClaimProblem::Deleting);
        }
        if let Some(name) = &claim.volume {
            let volume = self.cluster.volumes.get(name).ok_or(ClaimProblem::VolumeNotFound)?;
            needs.places.extend(volume.node_affinity.clone().map(|place| (Rule::VolumeAffinity, place)));
            needs.places.extend(zone_places(volume).map(|place| (Rule::VolumeZone, place)));
            return Ok(());
        }
        let Some(class) = self.class_of(claim) else {
            // Manifests come without the cluster's storage classes.
            let is_manifest =
                self.cluster.storage_classes.is_empty() && !self.cluster.listed.contains(&Kind::StorageClass);
            return if is_manifest { Ok(()) } else { Err(ClaimProblem::NoClass) };
        };
        if !class.waits_for_consumer {
            if exists {
                return Err(ClaimProblem::Unbound);
            }
            // The new volume may be made where there is no room, and the pod would have to follow it.
            let replaced =
                self.cluster.claims.get(&claim.key).and_then(|old| self.cluster.volumes.get(old.volume.as_ref()?));
            if replaced.is_some_and(|volume| volume.node_affinity.is_some() || zone_places(volume).next().is_some()) {
                return Err(ClaimProblem::PlacedBeforePod);
            }
        }
        let mut candidates = Vec::new();
        match &claim.selected_node {
            Some(node) => {
                let term = NodeTerm { name: vec![Operator::In(vec![node.clone()])], ..NodeTerm::default() };
                needs.places.push((Rule::VolumeBinding, NodeAffinity(vec![term])));
            }
            None => candidates.extend((0..self.available.len()).filter(|at| serves(self.available[*at], claim, class))),
        }
        let provision = class.driver.is_some().then(|| class.allowed_topologies.clone());
        match provision {
            Some(place) if candidates.is_empty() && !is_contested => {
                needs.places.extend(place.map(|place| (Rule::VolumeBinding, place)))
            }
            None if candidates.is_empty() => return Err(ClaimProblem::NoVolume),
            _ => needs.unbound.push(UnboundClaim {
                bytes: claim.bytes,
                class: class.name.clone(),
                candidates,
                provision,
                shared: is_contested.then(|| self.shared_claims.number(claim.key.clone())),
                spans_nodes: claim.access.0 & (AccessModes::READ_ONLY_MANY | AccessModes::READ_WRITE_MANY) != 0,
            }),
        }
        Ok(())
    }
}

fn serves(volume: &Volume, claim: &Claim, class: &StorageClass) -> bool {
    volume.storage_class == class.name
        && volume.bytes >= claim.bytes
        && volume.is_block == claim.is_block
        && volume.access.includes(claim.access.0)
        && claim.selector.as_ref().is_none_or(|selector| selector.matches(&volume.labels))
}

/// Returns a volume's zone and region labels, as node affinities. A node with no such label at all passes, and the
/// current label stands in for a legacy one that the node lacks.
fn zone_places(volume: &Volume) -> impl Iterator<Item = NodeAffinity> {
    const LABELS: [(&str, Option<&str>); 4] = [
        (keys::ZONE, None),
        (keys::REGION, None),
        (keys::LEGACY_ZONE, Some(keys::ZONE)),
        (keys::LEGACY_REGION, Some(keys::REGION)),
    ];
    LABELS.into_iter().filter_map(|(key, successor)| {
        let values: Vec<Name> = volume.labels.get(key)?.split("__").map(|value| value.trim().into()).collect();
        if values.iter().any(|value| value.is_empty()) {
            return None;
        }
        let among = |key: &str| Requirement { key: key.into(), operator: Operator::In(values.clone()) };
        let lacks = |key: &str| Requirement { key: key.into(), operator: Operator::DoesNotExist };
        let terms = [
            Some(vec![among(key)]),
            successor.map(|successor| vec![lacks(key), among(successor)]),
            Some(LABELS.iter().map(|(key, _)| lacks(key)).collect()),
        ];
        let term = |requirements| NodeTerm { labels: Selector(requirements), name: Vec::new() };
        Some(NodeAffinity(terms.into_iter().flatten().map(term).collect()))
    })
}
