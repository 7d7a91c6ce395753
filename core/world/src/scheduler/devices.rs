//! `DynamicResources`, as a plain search of every combination.
//!
//! It covers classes, selectors, counts, `All`, alternatives, constraints, admin access, shared claims, devices that several
//! nodes reach, the taints in slices, partitions, shares of capacity and extended resources. It knows no DeviceTaintRule, and
//! rounds no request up by a policy. The evaluation of CEL is all that it has in common with the planner.

use std::collections::BTreeMap;

use plimsoll_device_selectors::all_match;
use plimsoll_model::{
    AllocatedDevice, Allocation, ClaimOwner, ClaimSpec, Cluster, DeviceObject, DevicePool, DeviceRequest, Name, Node,
    NodeAffinity, NodeTerm, Object, Operator, Pod, PodClaim, PublishedDevice, Reach, ResourceClaim, Shared, qualified,
};

use super::Filter;

/// A search that has tried this many devices fails, as the real one does after ten seconds.
const PATIENCE: u32 = 100_000;

#[derive(Clone, Default)]
pub struct DeviceNeeds<'a> {
    /// The pod's claims, with those that the controller has yet to make. `None` stands for one that cannot be had.
    claims: Vec<Option<ResourceClaim>>,
    /// The extended resources that devices may stand in for.
    extended: Vec<(Name, Shared<DeviceRequest>)>,
    /// What is allocated, by driver and pool.
    in_use: BTreeMap<(&'a Name, &'a Name), Vec<&'a AllocatedDevice>>,
    /// The pools that no one node has to itself.
    network: Vec<DevicePool<'a>>,
}

/// Returns the claim that the controller makes for an entry of the pod's `resourceClaims`, or the scheduler for its
/// extended resources if `entry` is empty.
fn new_claim(pod: &Pod, entry: &Name, spec: Shared<ClaimSpec>) -> ResourceClaim {
    let key = pod.key.sibling(&format!("{}-{entry}-{}", pod.key.name, pod.uid).into());
    let owner = ClaimOwner { pod: pod.key.name.clone(), uid: pod.uid.clone(), entry: entry.clone() };
    ResourceClaim { key, spec, owner: Some(owner), ..ResourceClaim::default() }
}

impl<'a> DeviceNeeds<'a> {
    pub fn new(cluster: &'a Cluster, pod: &Pod) -> Self {
        let (objects, mut needs) = (&cluster.devices, Self::default());
        if !cluster.wants_devices(&pod.spec) {
            return needs;
        }
        let claim = |entry: &PodClaim| match entry {
            PodClaim::Named(name) => objects.claims.get(&pod.key.sibling(name)).cloned(),
            PodClaim::Templated { entry, template } => {
                let is_it = |owner: &ClaimOwner| owner.pod == pod.key.name && owner.entry == *entry;
                let mut claims = plimsoll_model::in_namespace(&objects.claims, &pod.key.namespace);
                let made = claims.find(|claim| claim.owner.as_ref().is_some_and(is_it)).cloned();
                made.or_else(|| Some(new_claim(pod, entry, objects.templates.get(&pod.key.sibling(template))?.clone())))
            }
        };
        needs.claims = pod.spec.claims.iter().map(claim).collect();
        for (resource, count) in pod.spec.requests.others() {
            let Some(class) = objects.class_serving(resource).map(|class| class.name.clone()) else { continue };
            let request = DeviceRequest { class, count: u32::try_from(*count).ok(), ..DeviceRequest::default() };
            needs.extended.push((resource.clone(), Shared::new(request)));
        }
        for own in objects.claims.values().flat_map(|claim| &claim.allocation).flat_map(|own| &own.devices) {
            needs.in_use.entry((&own.driver, &own.pool)).or_default().push(own);
        }
        if objects.slices().values().any(|slice| slice.node().is_none()) {
            needs.network = objects.pools().into_iter().filter(|pool| pool.node().is_none()).collect();
        }
        needs
    }

    /// Returns whether the node leaves the resource to its devices.
    pub(super) fn serves(&self, resource: &Name, node: &Node) -> bool {
        node.allocatable.get(resource) == 0 && self.extended.iter().any(|(own, _)| own == resource)
    }

    pub(crate) fn claims(&self) -> impl Iterator<Item = &ResourceClaim> {
        self.claims.iter().flatten()
    }

    /// Returns the pod's claims as they are once it is bound to the node.
    pub fn allocate(&self, cluster: &'a Cluster, pod: &Pod, node: &Node) -> Result<Vec<Object>, Filter> {
        if self.claims.is_empty() && self.extended.is_empty() {
            return Ok(Vec::new());
        }
        let mut claims: Vec<_> = self.claims.iter().cloned().collect::<Option<_>>().ok_or(Filter::Devices)?;
        let extended = self.extended.iter().filter(|(resource, _)| self.serves(resource, node));
        let requests: Vec<_> = extended.map(|(_, request)| vec![request.clone()]).collect();
        if !requests.is_empty() {
            claims.push(new_claim(pod, &Name::default(), ClaimSpec { requests, constraints: Vec::new() }.into()));
        }
        let is_usable = |claim: &ResourceClaim| match &claim.allocation {
            Some(own) => own.nodes.as_ref().is_none_or(|nodes| nodes.matches(&node.name, &node.labels)),
            None => claim.spec.requests.iter().flatten().all(|own| cluster.devices.classes.contains_key(&own.class)),
        };
        Filter::Devices.requires(claims.iter().all(|claim| is_usable(claim) && !claim.deleting))?;

        let local = cluster.devices.pools_on(&node.name);
        let open = claims.iter().enumerate().filter(|(_, claim)| claim.allocation.is_none());
        let requests =
            open.flat_map(|(at, claim)| claim.spec.requests.iter().map(move |own| (at, &*claim.spec, &own[..])));
        let (devices, requests) = (reachable(local.iter().chain(&self.network), node), requests.collect());
        let mut search = Search { cluster, needs: self, devices, requests, chosen: Vec::new(), tries: 0 };
        Filter::Devices.requires(search.run()?)?;
        let allocations: Vec<_> = (0..claims.len()).map(|claim| search.allocation(claim, node)).collect();
        let reserve = |(mut claim, allocation): (ResourceClaim, Allocation)| {
            claim.allocation.get_or_insert(allocation);
            if !claim.reserved_for.contains(&pod.key.name) {
                claim.reserved_for.push(pod.key.name.clone());
            }
            DeviceObject::Claim(claim).into()
        };
        Ok(claims.into_iter().zip(allocations).map(reserve).collect())
    }
}

type Reachable<'a> = (&'a DevicePool<'a>, &'a PublishedDevice, &'a Reach);

fn reachable<'a>(pools: impl Iterator<Item = &'a DevicePool<'a>>, node: &Node) -> Vec<Reachable<'a>> {
    let slices = pools.flat_map(|pool| pool.0.iter().map(move |slice| (pool, *slice)));
    let all = slices.flat_map(|(pool, slice)| {
        slice.devices.iter().map(move |own| (pool, own, own.reach.as_ref().unwrap_or(&slice.reach)))
    });
    let reaches = |(.., reach): &Reachable| match reach {
        Reach::Node(name) => *name == node.name,
        Reach::Nodes(nodes) => nodes.matches(&node.name, &node.labels),
        Reach::All => true,
    };
    all.filter(reaches).collect()
}

struct Search<'a> {
    cluster: &'a Cluster,
    needs: &'a DeviceNeeds<'a>,
    devices: Vec<Reachable<'a>>,
    /// Each is its claim's position, that claim's spec, and its alternatives.
    requests: Vec<(usize, &'a ClaimSpec, &'a [Shared<DeviceRequest>])>,
    chosen: Vec<Choice<'a>>,
    tries: u32,
}

struct Choice<'a> {
    claim: usize,
    request: &'a DeviceRequest,
    device: usize,
    result: AllocatedDevice,
}

impl<'a> Search<'a> {
    fn run(&mut self) -> Result<bool, Filter> {
        let wants_all = self.requests.iter().flat_map(|own| own.2).any(|request| request.count.is_none());
        Filter::DeviceError.requires(!wants_all || self.devices.iter().all(|(pool, ..)| pool.is_complete()))?;
        self.serve(0)
    }

    fn serve(&mut self, at: usize) -> Result<bool, Filter> {
        let Some(&(.., alternatives)) = self.requests.get(at) else { return Ok(true) };
        for request in alternatives {
            let (selectors, mut matching) = (&self.cluster.devices.classes[&request.class].selectors, Vec::new());
            for (device, (_, own, _)) in self.devices.iter().enumerate() {
                match all_match(selectors.iter().chain(&request.selectors), &own.device) {
                    Ok(verdict) => matching.extend(verdict.then_some(device)),
                    Err(_) => Filter::DeviceError.requires(self.held(device).next().is_some())?,
                }
            }
            let count = request.count.map_or(matching.len(), |count| count as usize);
            if count > 0 && self.take(at, request, &matching, count)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn take(&mut self, at: usize, request: &'a DeviceRequest, from: &[usize], count: usize) -> Result<bool, Filter> {
        if count == 0 {
            return self.serve(at + 1);
        }
        for (position, &device) in from.iter().enumerate().take((from.len() + 1).saturating_sub(count)) {
            self.tries += 1;
            Filter::Devices.requires(self.tries < PATIENCE)?;
            let (claim, spec, _) = self.requests[at];
            let Some(result) = self.offer(claim, request, device) else { continue };
            self.chosen.push(Choice { claim, request, device, result });
            let is_sound = self.keeps_constraints(claim, spec);
            Filter::DeviceError.requires(is_sound || request.count.is_some())?;
            if is_sound && self.take(at, request, &from[position + 1..], count - 1)? {
                return Ok(true);
            }
            self.chosen.pop();
        }
        Ok(false)
    }

    /// Returns all that other claims and this search have of the device's pool.
    fn held_in_pool(&self, device: usize) -> impl Iterator<Item = &AllocatedDevice> + Clone {
        let (driver, pool) = (self.devices[device].0.driver(), self.devices[device].0.pool_name());
        let chosen =
            self.chosen.iter().map(|own| &own.result).filter(move |own| own.driver == *driver && own.pool == *pool);
        self.needs.in_use.get(&(driver, pool)).into_iter().flatten().copied().chain(chosen)
    }

    fn held(&self, device: usize) -> impl Iterator<Item = &AllocatedDevice> + Clone {
        self.held_in_pool(device).filter(move |own| own.device == self.devices[device].1.name)
    }

    /// Returns what the request would get of the device, if it can have it.
    fn offer(&self, claim: usize, request: &DeviceRequest, at: usize) -> Option<AllocatedDevice> {
        let (pool, PublishedDevice { name, device, taints, .. }, _) = self.devices[at];
        let asked: BTreeMap<_, _> =
            request.capacity.iter().map(|(name, own)| (qualified(&device.driver, name), *own)).collect();
        let mut share = Vec::new();
        for (name, capacity) in &device.capacity {
            let usual = capacity.policy.as_ref().and_then(|policy| policy.default).unwrap_or(capacity.value);
            let taken = self.held(at).flat_map(|own| own.share.iter().flatten()).filter(|(own, _)| own == name);
            let amount = asked.get(name).copied().unwrap_or(usual);
            (taken.fold(amount, |sum, (_, more)| sum.saturating_add(*more)) <= capacity.value).then_some(())?;
            share.push((name.clone(), amount));
        }
        let is_free = match request.has_admin_access {
            true => self.chosen.iter().all(|own| (own.claim, own.device) != (claim, at)),
            false => self.held(at).all(|own| own.share.is_some()),
        };
        let active =
            pool.devices().filter(|own| own.name == *name || self.held_in_pool(at).any(|held| held.device == own.name));
        let draws: Vec<_> = active.flat_map(|own| &own.device.consumes).collect();
        let has_counters = pool.counters().all(|counter| {
            let own = draws.iter().filter(|own| own.set == counter.set && own.name == counter.name);
            own.fold(0, |sum: i64, own| sum.saturating_add(own.amount)) <= counter.amount
        });
        let is_tolerated = taints.iter().all(|taint| request.tolerations.iter().any(|own| own.tolerates(taint)));
        let (driver, pool, share) =
            (pool.driver().clone(), pool.pool_name().clone(), device.is_shareable.then_some(share));
        (is_free && has_counters && is_tolerated && asked.keys().all(|name| device.capacity.contains_key(name)))
            .then(|| AllocatedDevice { driver, pool, device: name.clone(), share })
    }

    fn keeps_constraints(&self, claim: usize, spec: &ClaimSpec) -> bool {
        spec.constraints.iter().all(|constraint| {
            let covered =
                self.chosen.iter().filter(|own| own.claim == claim && constraint.requests.contains(&own.request.name));
            let values: Vec<_> =
                covered.map(|own| self.devices[own.device].1.device.attributes.get(&constraint.attribute)).collect();
            let agrees = |at: usize| values[..at].iter().all(|other| (*other == values[at]) != constraint.is_distinct);
            !values.contains(&None) && (0..values.len()).all(agrees)
        })
    }

    fn allocation(&self, claim: usize, node: &Node) -> Allocation {
        let chosen = || self.chosen.iter().filter(|own| own.claim == claim);
        let mut term = NodeTerm::default();
        for own in chosen() {
            let (_, device, reach) = self.devices[own.device];
            match (reach, device.binds_to_node) {
                (Reach::Node(_), _) | (_, true) => term.name = vec![Operator::In(vec![node.name.clone()])],
                (Reach::Nodes(nodes), _) => term.labels.0.extend(nodes.0.iter().flat_map(|own| &own.labels.0).cloned()),
                (Reach::All, _) => {}
            }
        }
        Allocation {
            devices: chosen().filter(|own| !own.request.has_admin_access).map(|own| own.result.clone()).collect(),
            nodes: (term != NodeTerm::default()).then(|| NodeAffinity(vec![term])),
        }
    }
}
