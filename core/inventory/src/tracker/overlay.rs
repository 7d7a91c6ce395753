//! Lays what has lately happened to a group's offerings over their description.

use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{InterruptionRate, Name};

use crate::backoffs::{Backoffs, holds};
use crate::interruptions::Interruptions;
use crate::{Effects, Group, Offerings};

/// What a group's offerings were last made from. There may be thousands, so they are made again only when it changes.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Overlay {
    described: Offerings,
    backoffs: Vec<(Name, Moment)>,
    interruptions: Vec<(Name, InterruptionRate)>,
}

impl Overlay {
    pub fn of(
        described: &Group,
        backoffs: &Backoffs,
        interruptions: &Interruptions,
        now: Moment,
        out: &mut dyn Effects,
    ) -> Self {
        let name = &described.name;
        let in_force = backoffs.in_group(name).filter(|(_, until)| !out.has_come_or_refresh(*until, now));
        Self {
            described: described.offerings.clone(),
            backoffs: in_force.map(|(pattern, until)| (pattern.clone(), until)).collect(),
            interruptions: interruptions.in_group(name).map(|(offering, rate)| (offering.clone(), rate)).collect(),
        }
    }

    pub fn offerings(&self, group: &Name, backoffs: &Backoffs, now: Now) -> Offerings {
        if self.backoffs.is_empty() && self.interruptions.is_empty() {
            return self.described.clone();
        }
        let mut offerings = self.described.to_vec();
        for offering in offerings.iter_mut().filter(|own| own.refusal.is_none()) {
            let holding = self.backoffs.iter().filter(|(pattern, _)| holds(pattern, group, offering));
            let longest = holding.max_by_key(|(_, until)| *until);
            offering.refusal = longest.and_then(|(pattern, _)| backoffs.refusal_of(pattern, now));
        }
        for (name, seen) in &self.interruptions {
            if let Some(offering) = self.described.position(name).map(|at| &mut offerings[at]) {
                offering.interruptions = offering.interruptions + *seen;
            }
        }
        offerings.into()
    }
}
