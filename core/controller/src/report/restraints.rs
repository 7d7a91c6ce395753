//! Logs when a group becomes unable to grow or to lose nodes, and when that ends.

use plimsoll_engine::{Engine, Restraint, restraints};
use tracing::info;

use super::View;

/// A doubt about the whole cluster has its own notice and metric.
pub(super) fn of_engine(engine: &Engine) -> Vec<Restraint> {
    let status = engine.status();
    let mut all = restraints(engine.inventory(), status.evaluated.unwrap_or_default());
    all.retain(|restraint| status.unsure.as_ref().is_none_or(|cause| !restraint.fact.ends_with(cause)));
    all
}

pub(super) fn log_changes(before: &View, after: &View) {
    let is_in = |view: &View, one: &Restraint| {
        view.restraints.iter().any(|other| (&other.group, other.code) == (&one.group, one.code))
    };
    // A back-off has had a warning, unless this process took it over.
    let is_told =
        |one: &Restraint| is_in(before, one) || (one.code == "BackedOff" && before.status.evaluated.is_some());
    for Restraint { group, code, fact, .. } in after.restraints.iter().filter(|new| !is_told(new)) {
        info!(reason = code, "Group {group}: {fact}");
    }
    for Restraint { group, code, .. } in before.restraints.iter().filter(|old| !is_in(after, old)) {
        info!("Group {group}: the reason {code} no longer holds");
    }
    if before.status.unsure.is_some() && after.status.unsure.is_none() {
        info!("The state of the cluster and the cloud is no longer in doubt");
    }
}
