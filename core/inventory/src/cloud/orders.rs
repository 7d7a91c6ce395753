//! Keeps a crash from buying an open group's machines twice.
//!
//! An order names no size, so a cloud cannot refuse one that a dead process sent. It can tell a repeat by its token. So
//! an order is stored before it is sent, and the next process sends it again before it buys anything else.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_model::clock::Moment;
use plimsoll_model::{CloudError, CloudErrorKind, CloudWrite, InstanceId, Name, OpenListing, Order};

use super::Cloud;
use super::writer::OpenWrite;
use crate::{Effects, Inventory, MOST_ENTRIES, offering_name};

/// An order is kept for this long after its machines were last awaited, since a cloud's reads trail its writes.
const KEPT_FOR: Duration = Duration::from_mins(1);
/// Pods must not wait long for a record that cannot be written, so after this time an order is sent without one.
const LONGEST_STORING: Duration = Duration::from_secs(5);
/// Nor must they wait long for a group that does not take an earlier process's orders.
const LONGEST_REPEATING: Duration = Duration::from_mins(1);

pub(crate) type SavedOrders = Vec<(Name, Order)>;

#[derive(Default)]
pub(crate) struct Orders {
    /// The oldest comes first.
    recent: Vec<RecentOrder>,
    /// The groups whose launch waits for the record, with whether the write that is under way has it.
    unsent: BTreeMap<Name, bool>,
    /// The groups that have orders of an earlier process, with whether those have been sent again.
    inherited: BTreeMap<Name, bool>,
    repeats_until: Moment,
}

struct RecentOrder {
    group: Name,
    order: Order,
    until: Moment,
}

impl RecentOrder {
    fn is_awaited(&self, listed: &OpenListing) -> bool {
        listed.shortfalls.iter().any(|own| own.offering == self.order.offering && own.failure.is_none())
    }
}

impl Orders {
    pub(super) fn hold(&mut self, group: &Name, orders: &[Order], now: Moment) {
        orders.iter().for_each(|order| self.keep(group, order, now));
        self.unsent.insert(group.clone(), false);
    }

    fn keep(&mut self, group: &Name, order: &Order, now: Moment) {
        self.recent.push(RecentOrder { group: group.clone(), order: order.clone(), until: now + KEPT_FOR });
    }

    pub(super) fn has_inherited(&self) -> bool {
        !self.inherited.is_empty()
    }

    pub(super) fn note_listing(&mut self, group: &Name, listed: &OpenListing, now: Moment) {
        let awaited = self.recent.iter_mut().filter(|own| own.group == *group && own.is_awaited(listed));
        awaited.for_each(|own| own.until = now + KEPT_FOR);
    }

    /// Forgets a filled order whose machines are being given back. Some clouds know a repeat only by its machines.
    pub(super) fn note_deleted(&mut self, group: &Name, instances: &[InstanceId], listed: &OpenListing) {
        let is_given_back =
            |order: &Order| instances.iter().any(|id| listed.offerings.get(id) == Some(&order.offering));
        self.recent.retain(|own| own.group != *group || own.is_awaited(listed) || !is_given_back(&own.order));
    }

    /// Forgets the orders that the write's result has made void, so that no later process brings them back.
    pub(super) fn note_result(&mut self, group: &Name, write: &CloudWrite, is_ok: bool) {
        let is_void = |order: &Order| match (write, is_ok) {
            (CloudWrite::Launch { orders, .. }, false) => orders.contains(order),
            (CloudWrite::Cancel(orders), true) => orders.iter().any(|own| own.offering == order.offering),
            _ => false,
        };
        self.recent.retain(|own| own.group != *group || !is_void(&own.order));
    }

    pub(super) fn note_repeated(&mut self, group: &Name, result: &Result<(), CloudError>) {
        use CloudErrorKind::{Conflict, Throttled, Uncertain};
        if result.as_ref().is_err_and(|error| matches!(error.kind, Conflict | Throttled(_) | Uncertain)) {
            self.inherited.entry(group.clone()).and_modify(|is_sent| *is_sent = false);
        }
    }

    pub fn save(&self) -> SavedOrders {
        let newest = &self.recent[self.recent.len().saturating_sub(MOST_ENTRIES)..];
        newest.iter().map(|own| (own.group.clone(), own.order.clone())).collect()
    }

    pub fn restore(&mut self, saved: &SavedOrders, now: Moment) {
        saved.iter().for_each(|(group, order)| self.keep(group, order, now));
        self.inherited = saved.iter().map(|(group, _)| (group.clone(), false)).collect();
        self.repeats_until = now + LONGEST_REPEATING;
    }
}

impl Cloud {
    /// Returns whether a launch waits for the record to be written.
    pub fn awaits_record(&self) -> bool {
        self.orders.unsent.values().any(|is_being_stored| !is_being_stored)
    }

    /// Takes note that a record with all orders so far is being written.
    pub fn on_storing(&mut self) {
        self.orders.unsent.values_mut().for_each(|is_being_stored| *is_being_stored = true);
    }

    /// Sends the launches that waited for that write, whether or not it has worked.
    pub fn on_stored(&mut self, out: &mut dyn Effects) {
        for (group, _) in self.orders.unsent.extract_if(.., |_, is_being_stored| *is_being_stored) {
            self.writers.get(&group).into_iter().for_each(|writer| writer.send(&group, out));
        }
    }

    /// Sends the launches that have waited too long, and forgets old orders.
    pub(super) fn age_orders(&mut self, now: Moment, out: &mut dyn Effects) {
        let Self { orders: Orders { recent, unsent, .. }, writers, .. } = self;
        recent.retain(|own| now < own.until || writers.get(&own.group).is_some_and(|writer| writer.open.is_some()));
        unsent.retain(|group, _| {
            let overdue = writers.get(group).filter(|writer| out.has_come(writer.busy_since + LONGEST_STORING, now));
            overdue.inspect(|writer| writer.send(group, out)).is_none()
        });
    }

    /// Sends an earlier process's orders again. No group grows until a listing has shown what came of them.
    pub fn repeat_orders(&mut self, inventory: &Inventory, now: Moment, out: &mut dyn Effects) {
        if !self.orders.has_inherited() || out.has_come_or_refresh(self.orders.repeats_until, now) {
            return self.orders.inherited.clear();
        }
        let mut inherited = std::mem::take(&mut self.orders.inherited);
        inherited.retain(|name, is_sent| {
            let Some(writer) = self.writers.get(name) else { return false };
            if !writer.is_up_to_date() || !out.has_come_or_refresh(writer.next_write, now) {
                return true;
            }
            let Some(write) = self.repeat_for(name, inventory).filter(|_| !*is_sent) else { return false };
            self.send(name, OpenWrite::without_claims(write, 0), now, out);
            *is_sent = true;
            true
        });
        self.orders.inherited = inherited;
        self.is_awaited |= self.orders.has_inherited();
    }

    /// An order that would pass the group's maximum has been filled, or may no longer be.
    fn repeat_for(&self, name: &Name, inventory: &Inventory) -> Option<CloudWrite> {
        let (group, listed) = inventory.groups.get(name).zip(self.group(name)).filter(|_| self.is_ours(name))?;
        let is_allowed = |order: &&Order| {
            group.offering(&offering_name(name, &order.offering)).is_some()
                && listed.target.saturating_add(order.count) <= group.max
        };
        let own = self.orders.recent.iter().filter(|own| own.group == *name).map(|own| &own.order);
        let orders: Vec<_> = own.filter(is_allowed).cloned().collect();
        let spec = group.open.as_deref().filter(|_| !orders.is_empty())?.clone();
        Some(CloudWrite::Launch { spec, orders })
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::{CapacityType, NodeClaimId, OfferingKey, Shortfall};

    use super::*;

    #[test]
    fn an_order_is_not_repeated_once_its_machines_have_been_given_back() {
        let key = |name: &str| OfferingKey {
            instance_type: name.into(),
            zone: "a".into(),
            capacity_type: CapacityType::OnDemand,
        };
        let order = |name| Order { offering: key(name), count: 2, minimum: 2, token: NodeClaimId(1) };
        let (group, mut orders) = (Name::from("any"), Orders::default());
        orders.hold(&group, &["given-back", "awaited", "kept"].map(order), Moment::default());
        let listed = OpenListing {
            offerings: ["given-back", "awaited", "kept"].map(|name| (InstanceId::new(name), key(name))).into(),
            shortfalls: vec![Shortfall { offering: key("awaited"), count: 1, failure: None }],
            ..OpenListing::default()
        };
        orders.note_deleted(&group, &["given-back", "awaited"].map(InstanceId::new), &listed);
        assert_eq!(orders.save(), ["awaited", "kept"].map(|name| (group.clone(), order(name))));
    }
}
