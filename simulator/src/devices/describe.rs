//! Which request a node's devices do not meet, and why.

use plimsoll_device_selectors::{matches, shortened};
use plimsoll_model::{ClaimSpec, DeviceRequest, DeviceShortage, Mismatch, Name, ResourceClaimProblem as Problem};

use super::allocator::{Allocator, Stop};
use super::pools::Fit;
use crate::catalog::Class;
use crate::{NodeId, Snapshot};

impl Snapshot<'_> {
    pub(crate) fn device_obstacle(&self, class: &Class) -> Option<Mismatch> {
        let (claim, problem) = self.needs_of(class)?.obstacle.clone()?;
        Some(Mismatch::ResourceClaim { claim, problem: Box::new(problem) })
    }

    /// Returns the values behind a failure of [`Self::check_devices`].
    pub(crate) fn describe_devices(&self, class: &Class, node: NodeId) -> Option<Mismatch> {
        let needs = self.needs_of(class)?;
        let unusable =
            |claim: &Name, problem| Some(Mismatch::ResourceClaim { claim: claim.clone(), problem: Box::new(problem) });
        if needs.obstacle.is_some() {
            return self.device_obstacle(class);
        }
        if let Some((claim, nodes)) = self.out_of_reach(needs, node) {
            let nodes =
                nodes.map_or_else(|| "the node of its first pod".into(), |nodes| format!("a node with {nodes}"));
            return unusable(claim, Problem::Allocated(nodes.into()));
        }
        let (claims, mut allocator) = (Vec::from_iter(self.unallocated(needs, node)), self.allocator(node));
        let all = allocator.wanted(claims.iter().map(|claim| &*claim.spec));
        match allocator.search(&all) {
            Err(Stop::Selector { wanted, alternative, device, selector }) => {
                let request = all[wanted].alternatives[alternative].0;
                let selector = self.catalog.devices.selectors_of(request).nth(selector)?;
                let error = matches(selector, &allocator.devices[device].slot.device).err()?;
                let problem = Problem::Selector { request: request.name.clone(), selector: shortened(selector), error };
                return unusable(&claims[all[wanted].claim].name, problem);
            }
            Err(Stop::TooComplex) => return unusable(&claims.first()?.name, Problem::TooComplex),
            _ => {}
        }
        let short = |claim: usize, requests| Some(Mismatch::Devices { claim: claims[claim].name.clone(), requests });
        for own in &all {
            let shortage = |(request, fits): &(&DeviceRequest, Vec<Fit>)| {
                Some((request.name.clone(), self.shortage(&allocator, request, fits)?))
            };
            if let Some(requests) = own.alternatives.iter().map(shortage).collect() {
                return short(own.claim, requests);
            }
        }
        for (at, claim) in claims.iter().enumerate() {
            let can_meet = |constraints: usize| {
                let constraints = claim.spec.constraints[..constraints].to_vec();
                let (spec, mut allocator) = (ClaimSpec { constraints, ..(*claim.spec).clone() }, self.allocator(node));
                allocator.search(&allocator.wanted([&spec].into_iter())) == Ok(true)
            };
            // The constraints are added one by one, and the one that leaves no answer is named.
            if let Some(count @ 1..) = (0..=claim.spec.constraints.len()).find(|count| !can_meet(*count)) {
                let constraint = &claim.spec.constraints[count - 1];
                let shortage = DeviceShortage::Constraint(constraint.attribute.clone());
                return short(at, vec![(constraint.requests.last()?.clone(), shortage)]);
            }
        }
        let last = all.last()?;
        short(last.claim, vec![(last.alternatives.first()?.0.name.clone(), DeviceShortage::Together)])
    }

    /// Returns why the request could not be met even if it were the pod's only one.
    fn shortage(&self, allocator: &Allocator, request: &DeviceRequest, fits: &[Fit]) -> Option<DeviceShortage> {
        if request.count.is_none() && allocator.has_pool_in_flux() {
            return Some(DeviceShortage::IncompletePool);
        }
        let offered = || fits.iter().enumerate().filter(|(at, _)| !allocator.devices[*at].slot.is_withheld);
        let matching = || offered().filter(|(_, fit)| **fit == Fit::Yes).map(|(at, _)| at);
        let tainted = offered().find_map(|(at, fit)| match fit {
            Fit::Tainted { taint } => Some(DeviceShortage::Taint(allocator.devices[at].slot.taints[*taint].clone())),
            _ => None,
        });
        let of_class = self.catalog.devices.selectors_of(request).count() - request.selectors.len();
        match offered().map(|(_, fit)| *fit).max() {
            Some(Fit::Yes) if request.count.is_none() && tainted.is_some() => tainted,
            Some(Fit::Yes) => {
                let free = matching().filter(|device| allocator.is_free_for(request, *device)).count() as u32;
                let matching = matching().count() as u32;
                let wanted = request.count.unwrap_or(matching);
                (free < wanted).then_some(DeviceShortage::TooFew { wanted, free, matching })
            }
            Some(Fit::Tainted { .. }) => tainted,
            Some(Fit::NoCapacity) => Some(DeviceShortage::Capacity),
            Some(Fit::Refused { selector } | Fit::Error { selector }) if selector >= of_class => {
                Some(DeviceShortage::Selector(shortened(&request.selectors[selector - of_class])))
            }
            _ => Some(DeviceShortage::NoneOfClass(request.class.clone())),
        }
    }
}
