//! Nodes whose group has been deleted, or is no longer discovered. They run on and cost money.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_model::{Kind, Listing, Name, NodeState, Price, Warning};
use rustc_hash::FxHashMap;

use crate::groups::Catalog;
use crate::nodes::SeenNode;
use crate::{Inventory, SavedInventory, bounded};

#[derive(Default)]
pub(crate) struct Orphans {
    /// For each node, the group that it was in and its last price.
    nodes: BTreeMap<Name, (Name, Price)>,
    /// The key is the name of a group that is not open.
    last_prices: FxHashMap<Name, LastPrice>,
}

#[derive(Clone, Copy)]
struct LastPrice {
    price: Price,
    had_node_group: bool,
}

impl Orphans {
    pub fn get(&self, node: &Name) -> Option<&(Name, Price)> {
        self.nodes.get(node)
    }

    /// Finds them among the nodes that are in no group now, by the groups that `last` has them in.
    pub fn find(&mut self, nodes: &[SeenNode], listing: Option<&Listing>, last: &Inventory) {
        let is_listed = |group: &Name| listing.is_some_and(|listing| listing.contains_key(group));
        let mut earlier = std::mem::take(&mut self.nodes);
        for seen in nodes.iter().filter(|seen| seen.group.is_none() && seen.state != NodeState::Gone) {
            let name = &seen.node.name;
            let of_last_refresh = || {
                let status = last.nodes.get(name)?;
                let group = status.group.clone()?;
                let price = self.last_prices.get(&group).map_or(status.price, |last| last.price);
                Some((group, price))
            };
            if let Some(origin) = earlier.remove(name).or_else(of_last_refresh).filter(|(group, _)| !is_listed(group)) {
                self.nodes.insert(name.clone(), origin);
            }
        }
    }

    /// A NodeGroup may state the price, and is deleted before its group goes, so the price from its time is kept.
    pub fn note_prices(&mut self, catalog: &Catalog) {
        let earlier = std::mem::take(&mut self.last_prices);
        let closed = catalog.iter().filter(|own| !own.group.is_open());
        for (description, offering) in closed.flat_map(|own| own.group.offerings.iter().map(move |it| (own, it))) {
            let stated = earlier.get(&offering.name).filter(|last| last.had_node_group && !description.has_node_group);
            let present = LastPrice { price: offering.price, had_node_group: description.has_node_group };
            self.last_prices.insert(offering.name.clone(), stated.copied().unwrap_or(present));
        }
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let by_group: Vec<_> = self.nodes.iter().map(|(node, (group, _))| (group, node)).sorted().collect();
        let warning = |nodes: &[(&Name, &Name)]| {
            let (count, (group, first)) = (nodes.len(), nodes.first()?);
            let left = match count {
                1 => format!("its node {first} still runs and costs money; nothing removes it"),
                _ => format!("{count} of its nodes, such as {first}, still run and cost money; nothing removes them"),
            };
            let message = format!("the group is gone, but {left} until the group is back");
            Some(Warning::new(Kind::NodeGroup, group, message))
        };
        by_group.chunk_by(|a, b| a.0 == b.0).filter_map(warning).collect()
    }

    pub fn save(&self, saved: &mut SavedInventory) {
        saved.orphans = bounded(self.nodes.iter().map(|(node, origin)| (node.clone(), origin.clone())));
    }

    pub fn restore(&mut self, saved: &SavedInventory) {
        self.nodes = saved.orphans.clone();
    }
}
