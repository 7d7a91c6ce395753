//! Changes a group's replicas.
//!
//! To remove a Machine takes two writes: a mark on it, and then lower replicas. Cluster API deletes as many Machines as
//! exceed the replicas, the marked ones first. So the replicas are lowered only when a fresh read shows that every Machine
//! without a mark has a place, and that no other has a mark. A failure undoes nothing, since the lower count may yet land.

use std::time::Duration;

use plimsoll_model::{CloudError, InstanceId, Name};
use plimsoll_provider::{conflict, expect_target, rejected};
use serde_json::{Value, json};

use crate::api::unwritten;
use crate::group::Group;
use crate::infrastructure::Infrastructures;
use crate::marks::{Mark, mark, unmark};
use crate::objects::{Machine, OnlyMetadata};
use crate::provider::ClusterApi;

/// Cluster API's controllers watch Machines and replicas separately, and must see the marks first.
const HEAD_START: Duration = Duration::from_secs(1);
/// Azure's provider heeds only its own copy of a mark, which it makes some time later.
const COPIES_MARKS: &str = "AzureMachinePoolMachine";
const LOOKS_FOR_COPIES: u32 = 15;

impl ClusterApi {
    pub async fn add_replicas(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let group = self.writable(name).await?;
        expect_target(name, group.replicas(), from)?;
        if to < from {
            return Err(rejected(format!("{name} cannot grow from {from} to {to}")));
        }
        // A drained Machine that is still to be deleted would take the new place.
        if !group.is_rolling_out {
            expect_no_surplus(&group)?;
        }
        self.scale(&group, to).await
    }

    pub async fn delete_machines(&self, name: &Name, instances: &[InstanceId]) -> Result<(), CloudError> {
        let group = self.writable(name).await?;
        group.no_removal().map(rejected).map_or(Ok(()), Err)?;
        let is_named = |machine: &&Machine| machine.instance_id().is_some_and(|id| instances.contains(&id));
        let leaving: Vec<_> = group.staying().filter(is_named).collect();
        if leaving.is_empty() {
            return Ok(());
        }
        self.lower(&group, &leaving, group.replicas().saturating_sub(leaving.len() as u32)).await
    }

    /// Gives up the replicas that have no Machine, and then the Machines that have waited longest for an instance.
    pub async fn withdraw_replicas(&self, name: &Name, from: u32, to: u32) -> Result<(), CloudError> {
        let group = self.writable(name).await?;
        expect_target(name, group.replicas(), from)?;
        group.no_removal().map(rejected).map_or(Ok(()), Err)?;
        let (mut waiting, made): (Vec<_>, Vec<_>) = group.staying().partition(|it| it.instance_id().is_none());
        let to = to.max(made.len() as u32);
        if to >= from {
            return Ok(());
        }
        waiting.sort_by_key(|machine| machine.metadata.creation_timestamp);
        waiting.truncate((waiting.len() + made.len()).saturating_sub(to as usize));
        self.lower(&group, &waiting, to).await
    }

    async fn writable(&self, name: &Name) -> Result<Group<'_>, CloudError> {
        let group = self.groups().await.map_err(unwritten)?.into_iter().find(|group| group.name() == *name);
        let group = group.ok_or_else(|| rejected(format!("{name} is not one of Cluster API's autoscaled groups")))?;
        group.refusal().map(rejected).map_or(Ok(group), Err)
    }

    async fn lower(&self, group: &Group<'_>, leaving: &[&Machine], to: u32) -> Result<(), CloudError> {
        let name = group.name();
        expect_no_surplus(group)?;
        expect_exact_fit(group, leaving, to)?;
        for machine in leaving {
            mark(&self.management, group, machine).await?;
        }
        // These are left from a removal that failed. They come off last, so that a late write always finds a mark.
        for machine in others(group, leaving).filter(|machine| group.mark(machine).is_some()) {
            unmark(&self.management, group, machine).await?;
        }
        self.await_copies(group, leaving).await.map_err(unwritten)?;
        tokio::time::sleep(HEAD_START).await;

        let fresh = self.writable(&name).await?;
        expect_target(&name, fresh.replicas(), group.replicas())?;
        expect_exact_fit(&fresh, leaving, to)?;
        let is_as_planned = |machine: &Machine| match namesake(leaving, machine) {
            Some(before) => fresh.mark(machine).is_some() && before.instance_id() == machine.instance_id(),
            None => fresh.mark(machine).is_none(),
        };
        if let Some(changed) = fresh.live().find(|machine| !is_as_planned(machine)) {
            return Err(conflict(format!(
                "Machine {} has just changed, so {name} keeps its size",
                changed.metadata.name
            )));
        }
        self.scale(&fresh, to).await
    }

    async fn await_copies(&self, group: &Group<'_>, leaving: &[&Machine]) -> Result<(), CloudError> {
        let references = leaving.iter().map(|machine| &machine.spec.infrastructure_ref);
        let references: Vec<_> = references.filter(|reference| reference.kind == COPIES_MARKS).collect();
        let (infrastructures, mut looks) = (Infrastructures::discover(&self.management, &references).await, 0);
        for reference in references {
            let read = async || infrastructures.read::<OnlyMetadata>(&group.object.metadata.namespace, reference).await;
            while Mark::of(group.config, &read().await?.metadata).is_none() {
                looks += 1;
                if looks == LOOKS_FOR_COPIES {
                    return Err(conflict(format!("the {COPIES_MARKS} {} has yet to be marked", reference.name)));
                }
                tokio::time::sleep(HEAD_START).await;
            }
        }
        Ok(())
    }

    /// Writes only over the replicas that `group` has, so that a repeat changes nothing.
    async fn scale(&self, group: &Group<'_>, to: u32) -> Result<(), CloudError> {
        let (name, from) = (group.name(), group.replicas());
        let edit = |scale: &mut Value| {
            // A Scale leaves out a count of zero.
            let present = scale["spec"]["replicas"].as_u64().unwrap_or(0);
            expect_target(&name, present.try_into().unwrap_or(u32::MAX), from)?;
            scale["spec"] = json!({"replicas": to});
            Ok(())
        };
        self.management.update(&group.objects, &group.object.metadata.name, Some("scale"), edit).await
    }
}

fn namesake<'a>(machines: &[&'a Machine], machine: &Machine) -> Option<&'a Machine> {
    machines.iter().find(|own| own.metadata.name == machine.metadata.name).copied()
}

fn others<'a>(group: &'a Group, leaving: &'a [&Machine]) -> impl Iterator<Item = &'a Machine> {
    group.live().filter(|machine| namesake(leaving, machine).is_none())
}

fn expect_no_surplus(group: &Group) -> Result<(), CloudError> {
    match group.surplus() {
        0 => Ok(()),
        surplus => Err(conflict(format!("Cluster API has yet to delete {surplus} of the Machines of {}", group.id()))),
    }
}

/// Succeeds if, with `leaving` marked and `to` replicas, Cluster API would delete those Machines and no other.
fn expect_exact_fit(group: &Group, leaving: &[&Machine], to: u32) -> Result<(), CloudError> {
    let (object, others) = (&group.object, others(group, leaving).count());
    let why = if group.is_rolling_out {
        "is being rolled out"
    } else if object.status.observed_generation.is_some_and(|seen| seen < object.metadata.generation) {
        "has a change that Cluster API has yet to see"
    } else if object.status.replicas.max(object.spec.provider_ids.len()) > group.machines.len() {
        "counts more machines than it owns Machines"
    } else if others > to as usize {
        "has more Machines than replicas"
    } else if others < to as usize && !leaving.is_empty() {
        "has fewer Machines than replicas, so a lower count would remove none"
    } else {
        return Ok(());
    };
    Err(conflict(format!("{} cannot shrink now, because it {why}", group.id())))
}
