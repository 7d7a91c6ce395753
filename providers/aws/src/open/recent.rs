//! What this process has written and EC2's reads may not show yet, and the orders that were not filled.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use plimsoll_model::{InstanceId, InstanceState, LaunchFailure, Name, OfferingKey, Order, Shortfall};

use super::members::Member;

pub struct RecentChanges {
    lag: Duration,
    /// The key is the client token.
    orders: BTreeMap<String, Placed>,
    added: BTreeMap<InstanceId, Added>,
    terminated: BTreeMap<InstanceId, Instant>,
}

struct Placed {
    group: Name,
    offering: OfferingKey,
    count: u32,
    made: BTreeSet<InstanceId>,
    failure: Option<LaunchFailure>,
    /// EC2's answer was lost, so the instances may yet show.
    is_in_doubt: bool,
    at: Instant,
}

struct Added {
    member: Member,
    at: Instant,
    is_seen: bool,
}

/// What became of one order.
pub struct Outcome {
    pub made: Vec<Member>,
    pub failure: Option<LaunchFailure>,
    pub is_in_doubt: bool,
}

impl Placed {
    fn missing(&self) -> u32 {
        self.count.saturating_sub(self.made.len() as u32)
    }
}

impl RecentChanges {
    pub fn new(lag: Duration) -> Self {
        Self { lag, orders: BTreeMap::new(), added: BTreeMap::new(), terminated: BTreeMap::new() }
    }

    pub fn is_answered(&self, token: &str) -> bool {
        self.orders.get(token).is_some_and(|placed| !placed.is_in_doubt)
    }

    pub fn place(&mut self, token: String, group: &Name, order: &Order, outcome: Outcome) {
        let Outcome { made, failure, is_in_doubt } = outcome;
        let ids = made.iter().map(|member| member.instance.id.clone()).collect();
        let (group, offering, count) = (group.clone(), order.offering.clone(), order.count);
        self.orders
            .insert(token, Placed { group, offering, count, made: ids, failure, is_in_doubt, at: Instant::now() });
        made.into_iter().for_each(|member| self.add(member));
    }

    pub fn add(&mut self, member: Member) {
        self.added.entry(member.instance.id.clone()).or_insert(Added { member, at: Instant::now(), is_seen: false });
    }

    /// Whether EC2 may not know the instance everywhere yet.
    pub fn is_new(&self, id: &InstanceId) -> bool {
        self.added.get(id).is_some_and(|added| added.at.elapsed() < 2 * self.lag)
    }

    pub fn terminate(&mut self, id: &InstanceId) {
        self.terminated.insert(id.clone(), Instant::now());
    }

    /// Gives up what has failed before what may yet come.
    pub fn cancel(&mut self, group: &Name, order: &Order) {
        let is_meant = |placed: &&mut Placed| placed.group == *group && placed.offering == order.offering;
        let mut meant: Vec<_> = self.orders.values_mut().filter(is_meant).collect();
        meant.sort_by_key(|placed| (placed.is_in_doubt, placed.at));
        let mut left = order.count;
        for placed in meant {
            let given_up = placed.missing().min(left);
            placed.count -= given_up;
            left -= given_up;
        }
    }

    /// Returns the instances that exist, from those of a reading that began at `read`.
    pub fn correct(&mut self, found: Vec<Member>, read: Instant) -> Vec<Member> {
        // AWS allows five minutes for a write to show, though seconds are usual.
        let (lag, longest) = (self.lag, 10 * self.lag);
        let mut members: BTreeMap<_, _> = found.into_iter().map(|it| (it.instance.id.clone(), it)).collect();
        for member in members.values() {
            let placed = member.order.as_ref().and_then(|token| self.orders.get_mut(token));
            if placed.is_some_and(|placed| placed.made.insert(member.instance.id.clone())) {
                self.add(member.clone());
            }
        }
        self.added.retain(|id, added| match members.get_mut(id) {
            Some(member) => {
                // EC2 accepts some launches and then ends them, as when a volume's key may not be used.
                if let Some(failure) = member.failure.clone().filter(|_| !self.terminated.contains_key(id)) {
                    (member.instance.state, member.is_terminated) = (InstanceState::Failed(failure.error), false);
                }
                (added.member, added.is_seen) = (member.clone(), true);
                read <= added.at + longest
            }
            None => {
                let is_expected = read <= added.at + if added.is_seen { 2 * lag } else { longest };
                members.extend(is_expected.then(|| (id.clone(), added.member.clone())));
                is_expected
            }
        });
        self.terminated.retain(|id, at| {
            if let Some(member) = members.get_mut(id) {
                member.instance.state = InstanceState::Deleting;
            }
            read <= *at + longest
        });
        self.orders.retain(|_, placed| placed.missing() > 0 || read <= placed.at + longest);
        members.into_values().filter(|member| !member.is_terminated).collect()
    }

    /// An order in doubt counts as failed once a reading that began at `read` should have shown it.
    pub fn shortfalls(&self, group: &Name, read: Instant) -> Vec<Shortfall> {
        let mut shortfalls = Vec::<Shortfall>::new();
        for placed in self.orders.values().filter(|placed| placed.group == *group && placed.missing() > 0) {
            let failure = placed.failure.clone().filter(|_| !placed.is_in_doubt || read > placed.at + 2 * self.lag);
            match shortfalls.iter_mut().find(|own| own.offering == placed.offering && own.failure == failure) {
                Some(alike) => alike.count = alike.count.saturating_add(placed.missing()),
                None => {
                    shortfalls.push(Shortfall { offering: placed.offering.clone(), count: placed.missing(), failure })
                }
            }
        }
        shortfalls
    }
}
