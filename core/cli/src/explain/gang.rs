//! Whether a PodGroup, a ProvisioningRequest or a CapacityBuffer gets its room.

use std::io::Write;

use anyhow::Result;
use plimsoll_model::{Kind, ObjectKey, RequestStage, Warning};
use plimsoll_planner::plan;

use super::{check_namesakes, not_found};
use crate::output::{Out, Safe};
use crate::plan::{Evaluation, describe_room};

pub fn explain(out: &mut Out, evaluation: &Evaluation, kind: &str, key: &ObjectKey) -> Result<()> {
    let (input, cluster) = (evaluation.input(), &evaluation.inputs.cluster);
    let known: Vec<_> = match Kind::named(kind) {
        Some(Kind::ProvisioningRequest) => cluster.provisioning_requests.keys().collect(),
        Some(_) => cluster.capacity_buffers.keys().collect(),
        None => cluster.pod_groups.keys().map(|(_, key)| key).collect(),
    };
    if !known.contains(&key) {
        check_namesakes(kind, key, known.iter().copied())?;
        let neighbours = known.into_iter().filter(|own| own.namespace == key.namespace).map(|own| &*own.name);
        return Err(not_found(&format!("{kind} in {} named", Safe(&key.namespace)), &key.name, neighbours));
    }
    let plan = plan(&input);
    let is_meant = |own: Kind| own.as_str() == kind || (kind == "PodGroup" && own.is_pod_group());
    let gangs = plan.gangs.iter().filter(|own| own.id.key == *key && is_meant(own.id.kind));
    let buffers = plan.buffers.iter().filter(|own| own.key == *key && is_meant(Kind::CapacityBuffer));
    let mut lines: Vec<_> =
        gangs.flat_map(|own| describe_room(&own.id, own.pods, &own.room, own.domain.as_ref())).collect();
    lines.extend(buffers.flat_map(|own| describe_room(format_args!("{kind} {key}"), own.pods, &own.room, None)));
    let is_about_it = |warning: &&Warning| warning.object == format!("{kind}/{key}");
    lines.extend(
        plan.warnings.iter().filter(is_about_it).map(|own| format!("{kind} {key} holds no room: {}", own.message)),
    );
    let request = cluster.provisioning_requests.get(key).filter(|_| is_meant(Kind::ProvisioningRequest));
    lines.extend(match request.map(|request| input.stage_of(request)) {
        Some(RequestStage::Booked(until)) => Some(format!("It is provisioned, and its room is kept until {until}")),
        Some(RequestStage::BookingExpired) => Some("Its booking has ended, so only pods that exist get room".into()),
        Some(RequestStage::Expired | RequestStage::Failed) => Some("It has failed, and is not tried again".into()),
        _ => None,
    });
    let mut lines = lines.into_iter();
    out.heading(format_args!(
        "{}.",
        lines.next().unwrap_or_else(|| format!("{kind} {key} has no pod that waits for a node"))
    ))?;
    Ok(lines.try_for_each(|line| writeln!(out, "{}.", Safe(line)))?)
}
