//! A group's target beside its instances.

use plimsoll_model::{CloudError, CloudGroup, Name};

use crate::conflict;

/// Reports a conflict unless the target is what the caller last saw.
pub fn expect_target(name: &Name, target: u32, expected: u32) -> Result<(), CloudError> {
    if target == expected {
        return Ok(());
    }
    Err(conflict(format!("the target of {name} is {target}, not {expected}, so nothing was written")))
}

/// How many instances count towards the target.
pub fn staying(group: &CloudGroup) -> u32 {
    count(group.instances.iter().filter(|instance| instance.state.is_counted()).count())
}

/// How much of the target has no instance: the most that may be withdrawn.
pub fn unfilled(group: &CloudGroup) -> u32 {
    group.target.saturating_sub(staying(group))
}

pub(crate) fn count(length: usize) -> u32 {
    length.try_into().unwrap_or(u32::MAX)
}
