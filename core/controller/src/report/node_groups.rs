//! Gives each group a NodeGroup object and keeps its status current. Annotations and spec are the user's.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kube::core::params::Patch;
use plimsoll_engine::{ApiErrorKind, GroupStatus};
use plimsoll_model::{Kind, Name};
use plimsoll_objects::NodeGroupStatus;
use serde_json::json;

use super::{Reports, View};
use crate::api::{Api, Failure};
use crate::logging::WarnOnce;
use crate::ownership::{create_node_group, node_group_status};

const PAUSE: Duration = Duration::from_secs(2);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_mins(1);
/// An unchanged status is written again after this long, in case someone replaced the object.
const REFRESH: Duration = Duration::from_mins(10);

/// `creates` tells which groups get a NodeGroup if they lack one.
pub async fn keep_current(api: &Api, reports: &Reports, creates: impl Fn(&Name) -> bool) {
    let mut views = reports.view.subscribe();
    let mut written: BTreeMap<Name, (NodeGroupStatus, Instant)> = BTreeMap::new();
    let (creating, writing) = (WarnOnce::default(), WarnOnce::default());
    while views.changed().await.is_ok() {
        let view = views.borrow_and_update().clone();
        let Some(existing) = &view.node_groups else { continue };
        written.retain(|name, (_, at)| existing.contains(name) && at.elapsed() < REFRESH);
        let (mut creation, mut writes) = (Ok(()), Ok(()));
        for (name, group) in &view.status.groups {
            if reports.others.borrow().get(name).is_some_and(|other| other.is_plimsoll) {
                written.remove(name);
                continue;
            }
            if !existing.contains(name) {
                if !creates(name) || is_forbidden(&creation) {
                    continue;
                }
                if let Some(failure) =
                    create_node_group(api, name).await.err().filter(|it| it.kind() != ApiErrorKind::Conflict)
                {
                    creation = Err(failure);
                    continue;
                }
            }
            let status = status_of(name, group, &view);
            if written.get(name).is_none_or(|(last, _)| *last != status) && !is_forbidden(&writes) {
                match write(api, name, &status).await {
                    Ok(()) => drop(written.insert(name.clone(), (status, Instant::now()))),
                    Err(failure) if failure.kind() == ApiErrorKind::NotFound => {}
                    failed => writes = failed,
                }
            }
        }
        let pause = if is_forbidden(&writes) { PAUSE_AFTER_REFUSAL } else { PAUSE };
        creating.about(creation, |failure| format!("Discovered groups get no NodeGroup: {failure}")).ok();
        writing.about(writes, |failure| format!("NodeGroups get no status: {failure}")).ok();
        tokio::time::sleep(pause).await;
    }
}

fn is_forbidden(result: &Result<(), Failure>) -> bool {
    result.as_ref().is_err_and(|failure| failure.kind() == ApiErrorKind::Forbidden)
}

async fn write(api: &Api, name: &Name, status: &NodeGroupStatus) -> Result<(), Failure> {
    api.patch(&node_group_status(name), Patch::Merge(&json!({"status": status}))).await.map(drop)
}

fn status_of(name: &Name, group: &GroupStatus, view: &View) -> NodeGroupStatus {
    let (health, reason) = match (&group.backoff, &group.problem) {
        (Some((until, error)), _) => ("BackedOff", format!("until {}: {error}", until.whole_seconds())),
        (_, Some(problem)) => ("Unhealthy", problem.clone()),
        _ => {
            let object = format!("{}/{name}", Kind::NodeGroup);
            let warnings = view.status.warnings.iter().filter(|warning| warning.object == object);
            let mut remarks: Vec<_> = warnings.map(|warning| warning.message.as_str()).collect();
            remarks.extend(view.obstacles.get(name).filter(|_| remarks.is_empty()).map(String::as_str));
            (if group.target < group.min { "BelowMinimum" } else { "Healthy" }, remarks.join("; "))
        }
    };
    NodeGroupStatus {
        id: group.id.to_string(),
        size: group.target,
        ready: group.nodes.ready,
        min: group.min,
        max: group.max,
        price: group.price.to_string(),
        price_is_estimate: group.price_is_estimate,
        health: health.into(),
        reason,
    }
}
