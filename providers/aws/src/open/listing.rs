//! Open groups as the engine sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_model::{CloudError, CloudGroup, Listing, Name, OpenGroups, OpenListing, OpenSpec, Shortfall, keys};
use plimsoll_provider::staying;

use super::catalogue::Catalogue;
use super::members::Member;
use super::no_like;
use crate::user_data::Registration;

pub fn assemble(
    groups: &OpenGroups,
    members: &[Member],
    catalogues: &BTreeMap<Name, Result<Arc<Catalogue>, CloudError>>,
    shortfalls: impl Fn(&Name) -> Vec<Shortfall>,
) -> Listing {
    let list = |name: &Name| {
        let members: Vec<_> = members.iter().filter(|member| member.group == *name).collect();
        let mut open = OpenListing {
            offerings: members.iter().map(|member| (member.instance.id.clone(), member.offering.clone())).collect(),
            shortfalls: shortfalls(name),
            ..Default::default()
        };
        let mut group = CloudGroup {
            id: name.clone(),
            instances: members.iter().map(|member| member.instance.clone()).collect(),
            labels_nodes: true,
            ..Default::default()
        };
        group.target = open.shortfalls.iter().fold(staying(&group), |sum, short| sum.saturating_add(short.count));
        let catalogue = |spec: &OpenSpec| spec.like.as_ref().and_then(|like| catalogues.get(like)).cloned();
        match groups.get(name).map(|spec| (spec, catalogue(spec).unwrap_or_else(|| Err(no_like())))) {
            Some((spec, Ok(catalogue))) => {
                let current = catalogue.source.digest();
                let older = members.iter().filter(|member| member.source.as_ref().is_some_and(|own| *own != current));
                group.outdated = older.map(|member| member.instance.id.clone()).collect();
                group.no_growth = registers(name, spec).err().map(|error| error.message);
                group.warnings = catalogue.warnings();
                (open.types, open.arch) = (catalogue.types.clone(), Some(catalogue.arch.into()));
                open.free_addresses = catalogue.free_addresses();
            }
            // Its nodes can still be removed.
            Some((_, Err(error))) if error.is_lasting() => group.no_growth = Some(error.message),
            Some((_, Err(error))) => return Err(error),
            None => {
                let why = "its NodeGroup is gone; create it again, or drain its nodes and terminate their instances";
                group.refusal = Some(why.into());
            }
        }
        Ok(CloudGroup { open: Some(open), ..group })
    };
    let names: BTreeSet<_> = groups.keys().chain(members.iter().map(|member| &member.group)).collect();
    names.into_iter().map(|name| (name.clone(), list(name))).collect()
}

fn registers(name: &Name, spec: &OpenSpec) -> Result<Registration, CloudError> {
    Registration::new(
        spec.labels.with(keys::NODE_GROUP, name.clone()),
        spec.taints.iter().chain(&spec.startup_taints),
        None,
    )
}
