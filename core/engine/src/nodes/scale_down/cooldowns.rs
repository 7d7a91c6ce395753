//! The pauses in scale-down that follow an addition, a deletion or a failure.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_inventory::bounded;
use plimsoll_model::clock::{Moment, Now};
use plimsoll_model::{Name, ScaleDownSettings, Setting};

use crate::memory::{Record, SavedCooldowns};

/// How long a group waits after it has grown, unless the flag is set.
const DELAY_AFTER_ADD: Duration = Duration::from_mins(10);

/// When a cooldown ends, and the flag that sets its length.
pub type CooldownEnd = (Moment, Setting);

#[derive(Default)]
pub struct Cooldowns {
    groups: BTreeMap<Name, Latest>,
    /// Nodes whose removal was given up, and when.
    spared: BTreeMap<Name, Moment>,
}

#[derive(Default)]
struct Latest {
    add: Option<Moment>,
    /// An addition that the cloud has yet to accept.
    request: Option<Moment>,
    delete: Option<Moment>,
    failure: Option<Moment>,
}

impl Cooldowns {
    fn of(&mut self, group: &Name) -> &mut Latest {
        self.groups.entry(group.clone()).or_default()
    }

    pub fn note_request(&mut self, group: &Name, now: Moment) {
        self.of(group).request = Some(now);
    }

    pub fn settle_request(&mut self, group: &Name, was_accepted: bool, now: Moment) {
        let latest = self.of(group);
        if latest.request.take().is_some() && was_accepted {
            latest.add = Some(now);
        }
    }

    pub fn note_deletion(&mut self, group: &Name, now: Moment) {
        self.of(group).delete = Some(now);
    }

    pub fn note_failure(&mut self, group: &Name, now: Moment) {
        self.of(group).failure = Some(now);
    }

    pub fn spare(&mut self, node: &Name, now: Moment) {
        self.spared.insert(node.clone(), now);
    }

    /// Returns the nodes that are left alone, and until when.
    pub fn spared(&self, settings: &ScaleDownSettings) -> impl Iterator<Item = (&Name, Moment)> {
        self.spared.iter().map(|(node, since)| (node, *since + settings.recheck_timeout))
    }

    pub fn forget_ended(&mut self, settings: &ScaleDownSettings, now: Moment) {
        self.spared.retain(|_, since| now.since(*since) < settings.recheck_timeout);
        self.groups.retain(|_, latest| latest.request.is_some() || latest.ends(settings).any(|(end, _)| now < end));
    }

    /// Returns the end of the last cooldown of any group.
    pub fn last_end(&self, settings: &ScaleDownSettings) -> Option<CooldownEnd> {
        self.groups.values().flat_map(|latest| latest.ends(settings)).max()
    }

    /// Returns the end of the last cooldown that holds every group.
    pub fn shared_end(&self, settings: &ScaleDownSettings) -> Option<CooldownEnd> {
        let is_shared = |(_, flag): &CooldownEnd| {
            !settings.delays_are_local && (*flag != Setting::DelayAfterAdd || settings.delay_after_add.is_some())
        };
        self.groups.values().flat_map(|latest| latest.ends(settings)).filter(is_shared).max()
    }

    /// Returns the end of the last cooldown that the group has begun itself.
    pub fn own_end(&self, group: &Name, settings: &ScaleDownSettings) -> Option<CooldownEnd> {
        self.groups.get(group)?.ends(settings).max()
    }

    /// Returns when the last cooldown after a failure ends, of those that hold the group.
    pub fn failure_end(&self, group: &Name, settings: &ScaleDownSettings) -> Option<CooldownEnd> {
        let holding = self.groups.iter().filter(|(name, _)| !settings.delays_are_local || *name == group);
        holding
            .flat_map(|(_, latest)| latest.ends(settings))
            .filter(|(_, flag)| *flag == Setting::DelayAfterFailure)
            .max()
    }

    pub fn save(&self, record: &mut Record, now: Now) {
        let time = |moment: Option<Moment>| moment.map(|moment| now.time_of(moment));
        record.cooldowns = bounded(self.groups.iter().map(|(group, latest)| {
            let add = time(latest.add.max(latest.request));
            (group.clone(), SavedCooldowns { add, delete: time(latest.delete), failure: time(latest.failure) })
        }));
        record.spared = bounded(self.spared.iter().map(|(node, since)| (node.clone(), now.time_of(*since))));
    }

    pub fn restore(&mut self, record: &Record, now: Now) {
        let moment = |time| now.past_moment_of(time);
        for (group, saved) in &record.cooldowns {
            let (add, delete, failure) = (saved.add.map(moment), saved.delete.map(moment), saved.failure.map(moment));
            *self.of(group) = Latest { add, request: None, delete, failure };
        }
        self.spared = record.spared.iter().map(|(node, since)| (node.clone(), moment(*since))).collect();
    }
}

impl Latest {
    fn ends(&self, settings: &ScaleDownSettings) -> impl Iterator<Item = CooldownEnd> + use<> {
        let delays = [
            (self.add.max(self.request), settings.delay_after_add.unwrap_or(DELAY_AFTER_ADD), Setting::DelayAfterAdd),
            (self.delete, settings.delay_after_delete, Setting::DelayAfterDelete),
            (self.failure, settings.delay_after_failure, Setting::DelayAfterFailure),
        ];
        delays.into_iter().filter_map(|(since, delay, flag)| Some((since? + delay, flag)))
    }
}
