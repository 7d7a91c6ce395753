//! Every machine of a group has exactly one claim, and a claim's id never changes or returns.
//!
//! Claims leave no trace in the journal, so this looks into the engine's inventory at short intervals.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use plimsoll_inventory::{Group, Inventory};
use plimsoll_model::{InstanceId, InstanceState, Name, NodeClaimId, Refusal};
use plimsoll_world::{Fact, World};

use crate::checker::{Rule, Violation};

const INTERVAL: Duration = Duration::from_secs(30);
/// The first record that is stored after a change may have been made before it, so only the second must show it.
const RECORDS_UNTIL_STORED: u32 = 2;

#[derive(Default)]
pub struct Audit {
    claims: BTreeMap<NodeClaimId, Seen>,
    record: Option<String>,
    /// How many different records have been seen.
    records: u32,
    /// How much of the journal has been searched for restarts.
    entries: usize,
    violations: Vec<Violation>,
}

struct Seen {
    group: Name,
    instance: Option<InstanceId>,
    has_ended: bool,
    /// The count of records when this last changed.
    changed_at: u32,
}

impl Audit {
    pub fn begin(world: &mut World) -> Rc<RefCell<Self>> {
        fn repeat(world: &mut World, audit: Rc<RefCell<Audit>>) {
            audit.borrow_mut().look(world);
            world.after(INTERVAL, |world| repeat(world, audit));
        }
        let audit = Rc::<RefCell<Self>>::default();
        repeat(world, audit.clone());
        audit
    }

    /// Once the cluster `is_at_rest`, the claims must be those of the machines that the cloud really has.
    pub fn finish(&mut self, world: &World, is_at_rest: bool) -> Vec<Violation> {
        let inventory = world.engine().map(|engine| engine.inventory()).filter(|_| is_at_rest);
        for (name, listed) in inventory.into_iter().flat_map(|_| world.listing()) {
            let machines = listed.unwrap().instances.into_iter().filter(|own| own.state != InstanceState::Parked);
            let machines: BTreeSet<_> = machines.map(|instance| Some(instance.id)).collect();
            let claims = inventory.unwrap().groups[&name].claims.iter().map(|claim| claim.instance.clone());
            if machines != claims.collect() {
                self.report(world, format!("the claims of {name} are not those of {machines:?}"));
            }
        }
        std::mem::take(&mut self.violations)
    }

    fn look(&mut self, world: &World) {
        let news = &world.journal()[std::mem::replace(&mut self.entries, world.journal().len())..];
        if news.iter().any(|entry| matches!(entry.fact, Fact::Crashed)) {
            // What a process had not stored dies with it.
            self.claims.retain(|_, seen| self.records >= seen.changed_at + RECORDS_UNTIL_STORED);
        }
        if self.record.as_deref() != world.memory() {
            (self.record, self.records) = (world.memory().map(str::to_owned), self.records + 1);
        }
        // A process knows no claims until it has read every group.
        let has_read = |inventory: &&Inventory| inventory.groups.values().all(|group| group.template().is_some());
        let inventory = world.engine().map(|engine| engine.inventory()).filter(|own| !own.groups.is_empty());
        if let Some(inventory) = inventory.filter(has_read) {
            self.compare(inventory).into_iter().for_each(|detail| self.report(world, detail));
        }
    }

    fn compare(&mut self, inventory: &Inventory) -> Vec<String> {
        let (mut faults, mut ids, mut machines) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
        // A group that cannot be used shows no claims, although it keeps them.
        let is_unusable = |group: &Group| matches!(group.refusal, Some(Refusal::Unusable(_)));
        let is_shown = |group: &Name| !inventory.groups.get(group).is_some_and(is_unusable);
        let groups = inventory.groups.values().filter(|group| is_shown(&group.name));
        for (group, claim) in groups.flat_map(|group| group.claims.iter().map(|claim| (group.name.clone(), claim))) {
            if !ids.insert(claim.id)
                || claim.instance.as_ref().is_some_and(|own| machines.insert(own, claim.id).is_some())
            {
                faults.push(format!("{claim:?} shares its id or its instance"));
            }
            let present = Seen { group, instance: claim.instance.clone(), has_ended: false, changed_at: self.records };
            match self.claims.get(&claim.id) {
                Some(seen) if seen.instance == claim.instance && !seen.has_ended => continue,
                // A machine that was out of sight for a while may have its claim back.
                Some(seen) if seen.instance.is_some() && seen.instance == claim.instance => {}
                Some(seen) if seen.has_ended || seen.instance.is_some() => {
                    faults.push(format!("{claim:?} has the id of an earlier claim, for {:?}", seen.instance));
                }
                _ => {}
            }
            self.claims.insert(claim.id, present);
        }
        let missing = self.claims.iter_mut().filter(|(id, seen)| !seen.has_ended && !ids.contains(id));
        for (id, seen) in missing.filter(|(_, seen)| is_shown(&seen.group)) {
            (seen.has_ended, seen.changed_at) = (true, self.records);
            if let Some((instance, new)) = seen.instance.as_ref().and_then(|own| machines.get_key_value(own)) {
                faults.push(format!("the claim of {instance} has changed from {id} to {new}"));
            }
        }
        faults
    }

    fn report(&mut self, world: &World, detail: String) {
        self.violations.push(Violation { at: world.elapsed(), rule: Rule::ClaimIdentity, detail });
    }
}
