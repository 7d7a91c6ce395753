//! Grows and shrinks groups, and applies each write to the listing.

use indexmap::IndexMap;
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{
    CloudError, CloudErrorKind, CloudWrite, InstanceState, Name, NodeClaim, NodeClaimId, Offering, Order, Shortfall,
};

use super::writer::{OpenWrite, TargetSource};
use super::{Cloud, LaunchCause, PATIENCE, WriteResult};
use crate::{Effects, Group};

impl Cloud {
    /// Growth is compare-and-set, so a target that follows from our own write will do.
    pub fn may_grow(&mut self, group: &Name, now: Moment, out: &mut dyn Effects) -> bool {
        let Some(writer) = self.writers.get(group) else { return false };
        let is_free = writer.open.is_none() && writer.target_source != TargetSource::Unknown;
        if !is_free && now < writer.busy_since + PATIENCE {
            out.refresh_by(writer.busy_since + PATIENCE);
        }
        self.is_awaited |= !is_free;
        is_free && !self.orders.has_inherited() && out.has_come_or_refresh(writer.next_write, now)
    }

    /// Shrinking needs a listing that shows every earlier write.
    pub fn may_shrink(&self, group: &Name, now: Moment, out: &mut dyn Effects) -> bool {
        self.writers.get(group).is_some_and(|writer| writer.is_up_to_date() && out.has_come(writer.next_write, now))
    }

    /// Has the next answer from the cloud ask for a refresh.
    pub fn await_answer(&mut self) {
        self.is_awaited = true;
    }

    /// Asks for one node of each of the group's `offerings`, and returns their claims' ids in the same order.
    pub fn launch(
        &mut self,
        group: &Group,
        offerings: &[&Offering],
        cause: LaunchCause,
        now: Now,
        out: &mut dyn Effects,
    ) -> Vec<NodeClaimId> {
        let name = &group.name;
        let listed = self.listing.as_mut().and_then(|listing| listing.get_mut(name)?.as_mut().ok());
        let Some(listed) = listed else { return Vec::new() };
        let (from, to) = (listed.target, listed.target.saturating_add(offerings.len() as u32));
        (listed.target, listed.launch_failure) = (to, None);
        if from <= self.own_targets.get(name).copied().unwrap_or(0) {
            self.own_targets.insert(name.clone(), to);
        }
        let claim = |offering: &&Offering| NodeClaim::requested(self.ids.next(now.wall), name, offering);
        let claims: Vec<_> = offerings.iter().map(claim).collect();
        let write = match group.open.as_deref().zip(listed.open.as_mut()) {
            Some((spec, open)) => {
                let orders = orders_for(offerings, &claims, &cause);
                let awaited =
                    |own: &Order| Shortfall { offering: own.offering.clone(), count: own.count, failure: None };
                open.shortfalls.extend(orders.iter().map(awaited));
                CloudWrite::Launch { spec: spec.clone(), orders }
            }
            None => CloudWrite::Grow { from, to },
        };
        let ids = claims.iter().map(|claim| claim.id).collect();
        self.news.requested.extend(claims.iter().cloned());
        self.send(name, OpenWrite { write, from, cause: Some(cause), claims, doubt: None }, now.at, out);
        ids
    }

    pub fn shrink(&mut self, group: &Name, write: CloudWrite, now: Moment, out: &mut dyn Effects) {
        let from = self.group(group).map_or(0, |listed| listed.target);
        let open = self.listing.as_ref().and_then(|all| all.get(group)?.as_ref().ok()?.open.as_ref());
        if let (CloudWrite::Delete(ids), Some(open)) = (&write, open) {
            self.orders.note_deleted(group, ids, open);
        }
        self.send(group, OpenWrite::without_claims(write, from), now, out);
    }

    /// New orders are held until they have been stored.
    pub(super) fn send(&mut self, group: &Name, open: OpenWrite, now: Moment, out: &mut dyn Effects) {
        match &open.write {
            CloudWrite::Launch { orders, .. } if !open.is_repeat() => self.orders.hold(group, orders, now),
            write => out.write_cloud(group, write),
        }
        let writer = self.writers.entry(group.clone()).or_default();
        (writer.open, writer.busy_since) = (Some(open), now);
    }

    /// Returns no result yet for growth that may have taken effect: the next listing settles that.
    pub fn on_written(
        &mut self,
        group: &Name,
        result: Result<(), CloudError>,
        now: Moment,
        out: &mut dyn Effects,
    ) -> Option<WriteResult> {
        self.polling.want_now(now);
        if std::mem::take(&mut self.is_awaited) {
            out.refresh_by(now);
        }
        let writer = self.writers.get_mut(group)?;
        let open = writer.open.as_mut()?;
        writer.shown_after = Some(self.polling.latest);
        writer.target_source = if result.is_ok() { TargetSource::OwnWrite } else { TargetSource::Unknown };
        if open.is_repeat() {
            self.orders.note_repeated(group, &result);
            writer.close(group, result, now);
            return None;
        }
        if let (CloudWrite::Grow { .. } | CloudWrite::Launch { .. }, Err(error)) = (&open.write, &result)
            && error.kind == CloudErrorKind::Uncertain
        {
            open.doubt = Some(error.clone());
            return None;
        }
        let result = writer.close(group, result, now)?;
        self.note_result(&result);
        let listed = self.listing.as_mut()?.get_mut(group)?.as_mut().ok()?;
        match (&result.write, result.result.is_ok()) {
            (CloudWrite::Grow { from: target, .. }, false) | (CloudWrite::Withdraw { to: target, .. }, true) => {
                listed.target = *target;
            }
            (CloudWrite::Launch { orders, .. }, false) | (CloudWrite::Cancel(orders), true) => {
                listed.target =
                    listed.target.saturating_sub(listed.open.as_mut().map_or(0, |open| open.cancel(orders)));
            }
            (CloudWrite::Delete(ids), true) => {
                let running = &mut self.indexes.entry(group.clone()).or_default().running;
                for instance in listed.instances.iter_mut().filter(|instance| ids.contains(&instance.id)) {
                    listed.target = listed.target.saturating_sub(running.remove(&instance.id).into());
                    instance.state = InstanceState::Deleting;
                }
            }
            _ => {}
        }
        Some(result)
    }

    pub(super) fn note_result(&mut self, result: &WriteResult) {
        self.orders.note_result(&result.group, &result.write, result.result.is_ok());
        if result.result.is_err() {
            self.news.refused.extend(result.claims.iter().map(|claim| claim.id));
        }
    }
}

/// Makes one order for each offering, in the order in which they first come.
fn orders_for(offerings: &[&Offering], claims: &[NodeClaim], cause: &LaunchCause) -> Vec<Order> {
    let mut orders = IndexMap::new();
    for (offering, claim) in offerings.iter().zip(claims) {
        let minimum = cause.minimums.get(&offering.name).copied().unwrap_or(0);
        let order = || Order { offering: offering.key(), count: 0, minimum, token: claim.id };
        orders.entry(&offering.name).or_insert_with(order).count += 1;
    }
    orders.into_values().collect()
}
