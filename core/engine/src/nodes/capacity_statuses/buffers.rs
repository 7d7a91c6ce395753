//! The status of a CapacityBuffer.

use std::collections::BTreeMap;

use plimsoll_model::{Kind, StatusDetails, counted};
use plimsoll_planner::{Plan, Room};

use super::Update;
use crate::nodes::StepContext;

const READY: &str = "ReadyForProvisioning";
const PROVISIONING: &str = "Provisioning";
const LIMITED: &str = "LimitedByQuotas";

pub(super) fn updates<'a>(plan: &Plan, context: StepContext<'a>) -> Vec<Update<'a>> {
    let (cluster, now) = (context.cluster, context.now.wall);
    let rooms: BTreeMap<_, _> = plan.buffers.iter().map(|own| (&own.key, &own.room)).collect();
    let updates = plan.buffer_sizes.iter().filter_map(|(key, size)| {
        let buffer = cluster.capacity_buffers.get(key)?;
        let mut conditions = buffer.conditions.clone();
        match size {
            Ok(size) => {
                conditions.set(READY, true, "AttributesSetSuccessfully", "its size is known", now);
                if size.count < size.wanted {
                    let message = format!("ResourceQuotas allow {} of its {}", size.count, counted(size.wanted, "pod"));
                    conditions.set(LIMITED, true, "ResourceQuotasAllocated", message, now);
                } else if conditions.get(LIMITED).is_some() {
                    conditions.set(LIMITED, false, "ResourceQuotasAllocated", "ResourceQuotas allow all its pods", now);
                }
            }
            Err(problem) => conditions.set(READY, false, "CannotSetAttributes", problem, now),
        }
        match rooms.get(&buffer.key) {
            Some(Room::Ready) => {
                conditions.set(PROVISIONING, true, "CapacityIsReady", "its room is on ready nodes", now)
            }
            Some(Room::Coming) => {
                conditions.set(PROVISIONING, true, "NodesAreStarting", "its nodes are on their way", now)
            }
            Some(Room::Missing(reason)) => conditions.set(PROVISIONING, false, reason.code(), reason.to_string(), now),
            None => conditions.set(PROVISIONING, false, "BufferIsEmpty", "it holds no room", now),
        }
        let replicas = size.as_ref().map_or(0, |size| size.count);
        let template = buffer.template.as_ref().and_then(|name| cluster.pod_templates.get(&buffer.key.sibling(name)));
        let is_stale = buffer.reported_replicas != Some(replicas)
            || buffer.reported_generation != template.map(|own| own.generation);
        let template = template.map(|own| (own.key.name.clone(), own.generation));
        (is_stale || conditions != buffer.conditions).then(|| Update {
            object: (Kind::CapacityBuffer, buffer.key.clone()),
            version: &buffer.version,
            conditions,
            details: StatusDetails::Buffer { replicas, strategy: buffer.strategy.clone(), template },
        })
    });
    updates.collect()
}
