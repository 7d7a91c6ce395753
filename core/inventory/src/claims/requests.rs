//! One offering's claims that have no instance yet.

use std::collections::VecDeque;
use std::time::Duration;

use plimsoll_model::clock::Moment;
use plimsoll_model::{
    CloudError, CloudGroup, CloudWrite, Kind, Name, NodeClaim, NodeState, OpenListing, Order, Warning,
};

use crate::backoffs::{Backoffs, FailedLaunch, LaunchError};
use crate::{Cloud, Effects, Group, offering_name};

/// The time between tries to withdraw a request, which a provider may lack the right to do.
const WITHDRAWAL_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Requests {
    pub group: Name,
    /// The oldest comes first, and gets the next instance that appears.
    pub queue: VecDeque<Request>,
    next_withdrawal: Moment,
    /// Why the last withdrawal failed.
    withdrawal_error: Option<CloudError>,
}

pub(super) struct Request {
    pub claim: NodeClaim,
    pub asked: Moment,
}

/// Returns why the cloud says that it cannot make the offering's machines.
pub(super) fn failure_of(offering: &Name, group: &Group, listed: &CloudGroup) -> Option<LaunchError> {
    let Some(open) = &listed.open else { return listed.launch_failure.as_ref().map(LaunchError::refused) };
    let mut own = open.shortfalls.iter().filter(|own| offering_name(&group.name, &own.offering) == *offering);
    own.find_map(|own| own.failure.clone()).map(LaunchError::Refused)
}

/// Takes back the requests that were given up, so that they are not met long after the need has passed. `all` are the
/// group's requests.
pub(super) fn withdraw(
    mut all: Vec<&mut Requests>,
    group: &Group,
    cloud: &mut Cloud,
    now: Moment,
    out: &mut dyn Effects,
) {
    let Some(listed) = cloud.group(&group.name) else { return };
    let from = listed.target;
    let to = from.saturating_sub(all.iter().map(|own| own.unfilled()).sum());
    let to = if listed.open.is_some() { to } else { to.max(group.min) };
    // An upgrade raises the target itself, and fails if that is taken back.
    if to >= from || listed.upgrading {
        return;
    }
    all.retain(|own| own.unfilled() > 0 && out.has_come_or_refresh(own.next_withdrawal, now));
    if all.is_empty() {
        return;
    }
    let write = match &listed.open {
        Some(open) => CloudWrite::Cancel(all.iter().filter_map(|own| own.cancellation(open)).collect()),
        None => CloudWrite::Withdraw { from, to },
    };
    if cloud.may_shrink(&group.name, now, out) {
        all.into_iter().for_each(|own| own.next_withdrawal = now + WITHDRAWAL_INTERVAL);
        cloud.shrink(&group.name, write, now, out);
    } else {
        cloud.await_answer();
    }
}

impl Requests {
    pub fn in_group(group: &Name) -> Self {
        Self { group: group.clone(), ..Self::default() }
    }

    /// Gives up the requests that the cloud says it cannot fill, or has not filled in time.
    pub fn give_up_late(
        &mut self,
        group: &Group,
        failure: Option<LaunchError>,
        backoffs: &mut Backoffs,
        now: Moment,
        out: &mut dyn Effects,
    ) {
        let mut reported = None;
        for Request { claim, asked } in self.queue.iter_mut().filter(|own| own.claim.state == NodeState::Requested) {
            let error = match &failure {
                Some(error) => error.clone(),
                None if out.has_come_or_refresh(*asked + group.settings.max_provision_time, now) => {
                    LaunchError::NoInstance
                }
                None => break,
            };
            claim.state = NodeState::Unfilled;
            let launch = Some((claim.offering.clone(), *asked));
            if std::mem::replace(&mut reported, launch.clone()) != launch {
                backoffs.report(FailedLaunch {
                    group: claim.group.clone(),
                    offering: claim.offering.clone(),
                    error,
                    asked: *asked,
                });
            }
        }
    }

    /// Shows the requests as the cloud does, and runs no timer, because the group is another autoscaler's.
    pub fn follow_listing(&mut self, has_failed: bool, now: Moment) {
        let state = if has_failed { NodeState::Unfilled } else { NodeState::Requested };
        self.queue.iter_mut().for_each(|request| (request.claim.state, request.asked) = (state, now));
    }

    /// Returns when the oldest request that is still expected was made.
    pub fn waiting_since(&self) -> Option<Moment> {
        self.queue.iter().find(|request| request.claim.state == NodeState::Requested).map(|request| request.asked)
    }

    fn unfilled(&self) -> u32 {
        self.queue.iter().filter(|request| request.claim.state == NodeState::Unfilled).count() as u32
    }

    fn cancellation(&self, open: &OpenListing) -> Option<Order> {
        let claim = &self.queue.front()?.claim;
        let own = open.shortfalls.iter().find(|own| offering_name(&self.group, &own.offering) == claim.offering)?;
        Some(Order { offering: own.offering.clone(), count: self.unfilled(), minimum: 0, token: claim.id })
    }

    pub fn on_withdrawn(&mut self, error: Option<&CloudError>) {
        self.withdrawal_error = error.filter(|error| error.is_lasting()).cloned();
    }

    pub fn warning(&self, group: &Group) -> Option<Warning> {
        let error = self.withdrawal_error.as_ref().filter(|_| self.unfilled() > 0)?;
        let message = format!("a request that the cloud did not meet cannot be withdrawn: {error}");
        Some(Warning::new(Kind::NodeGroup, &group.name, message))
    }
}
