//! What keeps a count from going where the metrics would take it: busy pods, a drain, and the pause switch.

use plimsoll_model::autoscaling::{ABLE_TO_SCALE, PAUSED, SCALING_LIMITED};
use plimsoll_model::{DeletionCost, Pause, Pod, counted};

use super::CountContext;
use super::deletion_cost::takes_cost;
use crate::Verdict;
use crate::report::Trace;

/// Applies only to a count that is ours to set.
pub(super) fn apply(at: &CountContext, verdict: &mut Verdict, trace: &mut Trace) {
    if at.is_pod_scaler() && verdict.desired < at.current {
        spare_busy_pods(at, verdict, trace);
    }
    if at.is_surged && verdict.desired <= verdict.current {
        // The drain takes its replica back only from the count that it set.
        verdict.desired = verdict.current;
        let message = "the target has an extra replica until a node is drained";
        verdict.conditions.set(ABLE_TO_SCALE, true, "Surged", message);
        trace.step(|| format!("nothing changes: {message}"));
    }
    let is_stopped = match at.view.pause {
        Pause::Running => false,
        Pause::ScaleDown => verdict.desired < verdict.current,
        Pause::All => verdict.desired != verdict.current,
    };
    if is_stopped {
        let message = format!("the count would go to {}, but {}", verdict.desired, at.view.pause);
        trace.step(|| message.clone());
        verdict.conditions.set(ABLE_TO_SCALE, false, PAUSED, message);
        verdict.desired = verdict.current;
    }
}

fn spare_busy_pods(at: &CountContext, verdict: &mut Verdict, trace: &mut Trace) {
    let busy: Vec<_> = at.pods.iter().filter(|pod| pod.is_active() && pod.policy.busy).collect();
    let count = u32::try_from(busy.len()).unwrap_or(u32::MAX);
    let floor = busy.iter().map(|pod| count_that_keeps(pod, count, at)).max().unwrap_or(0).min(at.current);
    if floor > verdict.desired {
        verdict.desired = floor;
        let pods = format!("{} {}", counted(count, "pod"), if count == 1 { "is" } else { "are" });
        verdict.conditions.set(SCALING_LIMITED, true, "BusyPods", format!("{pods} annotated as busy"));
        trace.step(|| format!("{pods} busy, so the count stops at {floor}"));
    }
}

/// The least count at which the pod's controller keeps it, as one of so many busy pods.
fn count_that_keeps(pod: &Pod, busy: u32, at: &CountContext) -> u32 {
    let ordinal = |pod: &Pod| pod.key.name.rsplit_once('-')?.1.parse::<u32>().ok();
    if pod.is_owned_by("StatefulSet") {
        // The highest ordinals go first, and they need not start at zero.
        let first = at.pods.iter().filter_map(|pod| ordinal(pod)).min().filter(|_| at.existing >= at.current);
        ordinal(pod).map_or(u32::MAX, |own| (own - first.unwrap_or(0)).saturating_add(1))
    } else if takes_cost(pod, at) && pod.ready && pod.policy.deletion_cost != DeletionCost::Theirs {
        // Its deletion cost keeps it. That counts only among pods that are ready.
        busy
    } else if pod.owner.is_none() {
        busy
    } else {
        u32::MAX
    }
}
