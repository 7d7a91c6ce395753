//! Capacity that has no machine. Giving it up is safe only if none is on its way and none is missing from the
//! list, for otherwise Azure picks a machine to remove.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use azure_mgmt_compute::models::VirtualMachineScaleSet;
use plimsoll_model::{CloudGroup, InstanceState, Name};
use plimsoll_provider::{lock, unfilled};

use crate::describe::{parked, summary};

pub struct Shortfalls {
    lag: Duration,
    /// What was seen, and since when.
    seen: Mutex<BTreeMap<Name, (Sighting, Instant)>>,
}

#[derive(PartialEq)]
struct Sighting {
    version: String,
    capacity: u32,
    machines: usize,
}

impl Shortfalls {
    pub fn new(lag: Duration) -> Self {
        Self { lag, seen: Mutex::default() }
    }

    /// Records what is seen, and tells whether an idle set has been short in the same way for longer than reads lag.
    pub fn is_lasting(&self, name: &Name, set: &VirtualMachineScaleSet, group: &CloudGroup) -> bool {
        let (summary, mut seen) = (summary(set), lock(&self.seen));
        let earlier = seen.remove(name);
        let is_moving = |state: &InstanceState| matches!(state, InstanceState::Creating | InstanceState::Deleting);
        if summary.busy
            || summary.target != group.target.saturating_add(parked(group))
            || unfilled(group) == 0
            || group.instances.iter().any(|instance| is_moving(&instance.state))
        {
            return false;
        }
        let now = Sighting { version: summary.version, capacity: summary.target, machines: group.instances.len() };
        let since = earlier.filter(|(earlier, _)| *earlier == now).map(|(_, since)| since);
        seen.insert(name.clone(), (now, since.unwrap_or_else(Instant::now)));
        since.is_some_and(|since| since.elapsed() >= self.lag)
    }
}
