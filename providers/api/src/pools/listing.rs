//! An open group, as the sum of its pools and its waiting orders.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_model::{
    CloudError, CloudGroup, InstanceState, InstanceType, Name, OfferingKey, OpenListing, OpenSpec, Shortfall,
};

use super::marks::Revision;
use super::orders::launch_failure;
use super::{Catalogue, MOST_POOLS, NodePool, PoolCloud, PoolState, Pools, State, Survey};
use crate::{staying, unfilled};

/// What a group was last listed with.
#[derive(Clone, Default)]
pub(super) struct Offered {
    pub like: String,
    pub types: Arc<Vec<InstanceType>>,
    arch: Option<Name>,
}

/// The catalogues that one listing has read, by the pool that is copied.
pub(super) type Catalogues = BTreeMap<String, Result<Catalogue, CloudError>>;

impl<C: PoolCloud> Pools<C> {
    pub(super) async fn open_group(
        &self,
        state: &mut State,
        survey: &Survey,
        catalogues: &mut Catalogues,
        (name, spec): (&Name, &OpenSpec),
    ) -> Result<CloudGroup, CloudError> {
        let revision = Revision::of(&self.cloud, survey, name, spec);
        let mut group = Self::machines(state, survey, name, revision.as_ref().ok())?;
        let mut open = group.open.take().unwrap_or_default();
        let catalogue = match &revision {
            Ok(Revision { like, .. }) => {
                if !catalogues.contains_key(&like.name) {
                    catalogues.insert(like.name.clone(), self.cloud.catalogue(survey, like).await);
                }
                catalogues[&like.name].as_ref().map(|catalogue| (like, catalogue))
            }
            Err(error) => Err(error),
        };
        match catalogue {
            Ok((like, catalogue)) => {
                let mut types = catalogue.types.clone();
                if state.is_full(survey) {
                    keep_only(&mut types, &survey.pools_of(name).map(|pool| &pool.offering).collect());
                    let warning = format!("the cluster has {MOST_POOLS} node pools in use, so only its own can grow");
                    group.warnings.push(warning);
                }
                let offered = state.offered.entry(name.clone()).or_default();
                if *offered.types != types {
                    offered.types = Arc::new(types);
                }
                (offered.like, offered.arch) = (like.name.clone(), catalogue.arch.clone());
                open.free_addresses.clone_from(&catalogue.free_addresses);
                if !catalogue.is_priced {
                    group.warnings.push("no prices have been read, so its types are priced by their shape".into());
                }
                group.warnings.extend(catalogue.warnings.iter().cloned());
            }
            Err(error) if error.is_lasting() => {
                group.no_growth = Some(error.message.clone());
            }
            Err(error) => return Err(error.clone()),
        }
        // A group that cannot grow keeps its last types, by which its nodes are known and priced.
        let Offered { types, arch, .. } = state.offered.get(name).cloned().unwrap_or_default();
        Ok(CloudGroup { open: Some(OpenListing { types, arch, ..open }), ..group })
    }

    /// Returns the group without its types. Without a revision, nothing is outdated.
    pub(super) fn machines(
        state: &State,
        survey: &Survey,
        name: &Name,
        revision: Option<&Revision<'_>>,
    ) -> Result<CloudGroup, CloudError> {
        let mut group = CloudGroup { id: name.clone(), labels_nodes: true, ..CloudGroup::default() };
        let mut open = OpenListing::default();
        for pool in survey.pools_of(name) {
            let unread = pool.groups.values().find_map(|part| part.as_ref().err());
            if let Some(error) = unread.filter(|_| pool.state != PoolState::Deleting) {
                return Err(CloudError::new(error.kind, format!("its node pool {}: {error}", pool.name)));
            }
            let is_outdated = revision.is_some_and(|revision| !revision.is_current(pool));
            for (_, part) in pool.readable_groups() {
                Self::add_part(&mut group, &mut open, pool, part, is_outdated);
            }
        }
        for waiting in state.waiting.iter().filter(|waiting| waiting.group == *name) {
            Self::add_shortfall(&mut open, &waiting.order.offering, waiting.order.count, waiting.failure.as_ref());
        }
        group.target = open.shortfalls.iter().map(|it| it.count).fold(staying(&group), u32::saturating_add);
        Ok(CloudGroup { open: Some(open), ..group })
    }

    fn add_part(group: &mut CloudGroup, open: &mut OpenListing, pool: &NodePool, part: &CloudGroup, is_outdated: bool) {
        let is_going = pool.state == PoolState::Deleting;
        for mut instance in part.instances.iter().cloned() {
            match &instance.state {
                _ if is_going => instance.state = InstanceState::Deleting,
                // Only a shortfall can say how far a failure reaches.
                InstanceState::Failed(error) => {
                    Self::add_shortfall(open, &pool.offering, 1, Some(error));
                    continue;
                }
                _ if part.refusal.is_some() => group.protected.push(instance.id.clone()),
                state if is_outdated && state.is_counted() => group.outdated.push(instance.id.clone()),
                _ => {}
            }
            open.offerings.insert(instance.id.clone(), pool.offering.clone());
            group.instances.push(instance);
        }
        if !is_going {
            Self::add_shortfall(open, &pool.offering, unfilled(part), part.launch_failure.as_ref());
        }
        group.protected.extend(part.protected.iter().cloned());
        group.upgrading |= pool.state == PoolState::Upgrading && !part.instances.is_empty();
        group
            .warnings
            .extend(part.refusal.iter().map(|why| format!("its node pool {} is left alone: {why}", pool.name)));
    }

    fn add_shortfall(open: &mut OpenListing, offering: &OfferingKey, count: u32, error: Option<&CloudError>) {
        let is_alike = |it: &&mut Shortfall| {
            it.offering == *offering && it.failure.as_ref().map(|it| it.error.kind) == error.map(|it| it.kind)
        };
        if let Some(earlier) = open.shortfalls.iter_mut().find(is_alike) {
            earlier.count = earlier.count.saturating_add(count);
        } else if count > 0 {
            let failure = error.map(launch_failure::<C>);
            open.shortfalls.push(Shortfall { offering: offering.clone(), count, failure });
        }
    }
}

fn keep_only(types: &mut Vec<InstanceType>, keys: &BTreeSet<&OfferingKey>) {
    for of_type in types.iter_mut() {
        let offerings = std::mem::take(&mut of_type.offerings);
        of_type.offerings = offerings.into_iter().filter(|it| keys.contains(&of_type.key_of(it))).collect();
    }
    types.retain(|of_type| !of_type.offerings.is_empty());
}
