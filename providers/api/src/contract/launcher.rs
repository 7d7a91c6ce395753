//! What every [`crate::Launcher`] promises of open groups.
//!
//! Machines may exist as soon as a launch returns, or be a shortfall until [`Provider::lead`] has made them.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_model::{
    CloudErrorKind, CloudGroup, FailureScope, InstanceId, InstanceState, InstanceType, Labels, Name, OfferingKey,
    OpenGroups, OpenSpec, Taint, keys,
};

use super::open_group::{OpenGroup, order};
use super::{Fault, eventually, is_harmless};
use crate::Provider;

/// What stands behind a launcher in a test. Groups' names are short DNS labels.
#[async_trait]
pub trait LaunchBackend: Sync {
    /// Makes a provider for our cluster that remembers nothing. The contract runs its `lead`, for one at a time.
    async fn start(&self) -> Arc<dyn Provider>;

    /// The existing group that open groups copy, if the provider needs one.
    fn like(&self) -> Option<Name>;

    /// Whether an agent may lift a taint that a node was launched with.
    fn has_startup_taints(&self) -> bool {
        true
    }

    /// Two offerings of different types. Faults are injected for the first, and must spare the second.
    fn offerings(&self) -> [OfferingKey; 2];

    /// Stores the NodeGroup, or deletes it, for a provider that reads NodeGroups itself.
    async fn set_group(&self, _group: &Name, _spec: Option<&OpenSpec>) {}

    /// Lets time pass: operations end, machines that can be made are made and run, and deleted ones go.
    async fn settle(&self);

    /// The machines of this cluster's open group that exist and are not going.
    async fn machines(&self, group: &Name) -> BTreeMap<InstanceId, Launched>;

    /// Makes running machines that are not ours: one of another cluster's open group of this name, and one with no
    /// marks at all.
    async fn add_strangers(&self, group: &Name) -> Vec<InstanceId>;

    /// Whether one of the strangers exists and is not going.
    async fn is_running(&self, stranger: &InstanceId) -> bool;

    /// A stock-out or a want of quota hits only `offering`, and a lost reply the next call that makes or deletes the
    /// group's machines. `None` ends the fault.
    async fn inject(&self, group: &Name, offering: &OfferingKey, fault: Option<Fault>);
}

/// A machine as the backend knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launched {
    pub offering: OfferingKey,
    /// What its kubelet was told to register with. Labels that a kubelet or the cloud adds may be missing.
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

impl Launched {
    /// Reads the offering from a Node's labels.
    pub fn of_node(labels: Labels, taints: Vec<Taint>) -> Self {
        Self { offering: OfferingKey::of_labels(&labels).unwrap(), labels, taints }
    }
}

/// Runs every check, each on groups of its own, and panics at the first breach. It leaves no machine of ours.
pub async fn check_launcher(backend: &dyn LaunchBackend) {
    check_launcher_without_faults(backend).await;
    a_repeated_order_doubles_nothing(backend).await;
    two_leaders_that_send_one_order_buy_it_once(backend).await;
    a_failure_spares_the_other_offering(backend, "sold-out", Fault::StockOut, CloudErrorKind::StockOut).await;
    a_failure_spares_the_other_offering(backend, "no-quota", Fault::Quota, CloudErrorKind::Quota).await;
}

/// The part of [`check_launcher`] that injects no fault and repeats no order, for an emulator that can do neither.
pub async fn check_launcher_without_faults(backend: &dyn LaunchBackend) {
    the_catalogue_is_described(backend).await;
    a_launch_is_listed_at_once_and_makes_what_was_ordered(backend).await;
    only_the_named_instances_are_terminated(backend).await;
    machines_outlast_a_restart_and_their_node_group(backend).await;
}

async fn the_catalogue_is_described(backend: &dyn LaunchBackend) {
    let group = OpenGroup::new(backend, "catalogue").await;
    let listed = group.listed().await;
    assert_eq!((listed.target, listed.instances.len()), (0, 0));
    assert_eq!((&listed.refusal, &listed.no_growth, &listed.launch_failure), (&None, &None, &None));
    assert!(!listed.id.is_empty());
    let open = listed.open.unwrap();
    assert_eq!(open.shortfalls, []);
    for key in backend.offerings() {
        let (of_type, _) = InstanceType::find(&*open.types, &key).unwrap_or_else(|| panic!("{key} is not offered"));
        let room = &of_type.node.allocatable;
        assert!(room.cpu > 0 && room.memory > 0 && room.get(keys::PODS) > 0, "{key} holds only {room}");
        assert!(of_type.node.labels.get(keys::ARCH).is_some(), "{key} has no architecture");
    }
    let mut all: Vec<_> = open.types.iter().flat_map(|it| it.offerings.iter().map(|own| it.key_of(own))).collect();
    all.sort();
    assert_eq!(all.windows(2).find(|pair| pair[0] == pair[1]), None, "an offering is listed twice");

    let unknown = OfferingKey { instance_type: "no-such-type".into(), ..backend.offerings()[0].clone() };
    let error = match group.launch(&[order(&unknown, 1)]).await {
        Err(error) => error,
        Ok(()) => {
            let failure = async || group.listed().await.open.unwrap().shortfalls.pop().and_then(|it| it.failure);
            let failure = eventually("the unknown type to fail", failure, Option::is_some).await.unwrap();
            group.launcher().cancel(&group.name, &[order(&unknown, 1)]).await.unwrap();
            failure.error
        }
    };
    assert!(error.kind != CloudErrorKind::Uncertain && error.message.contains("no-such-type"), "{error:?}");
    group.end().await;
}

async fn a_launch_is_listed_at_once_and_makes_what_was_ordered(backend: &dyn LaunchBackend) {
    let (group, [first, second]) = (OpenGroup::new(backend, "launching").await, backend.offerings());
    group.launch(&[order(&first, 2), order(&second, 1)]).await.unwrap();
    assert_eq!(group.ordered().await, [2, 1], "the listing after a launch does not show it");
    let machines = group.settled([2, 1]).await;

    let types = group.listed().await.open.unwrap().types;
    for (id, machine) in &machines {
        let (of_type, offering) = InstanceType::find(&*types, &machine.offering).unwrap();
        let promised = group.spec.node(&group.name, of_type, offering);
        for (key, value) in promised.labels.iter() {
            let is_ours = key.starts_with(keys::SETTING_PREFIX) || group.spec.labels.get(key).is_some();
            let given = machine.labels.get(key);
            assert!(given.map_or(!is_ours, |given| given == value), "{id} has {given:?} for {key}, not {value}");
        }
        for taint in group.spec.taints.iter().chain(&group.spec.startup_taints) {
            assert!(machine.taints.contains(taint), "{id} lacks {taint:?}");
        }
    }
    let listed = group.listed().await;
    assert_eq!((listed.outdated, listed.at_risk), (vec![], vec![]));
    let ordinary = group.provider.list().await.unwrap();
    let instances = ordinary.values().flatten().flat_map(|group| &group.instances);
    assert_eq!(instances.filter(|it| machines.contains_key(&it.id)).count(), 0, "an ordinary group has them too");
    assert!(!ordinary.contains_key(&group.name), "it is listed as an ordinary group too");

    group.launcher().cancel(&group.name, &[order(&first, 2)]).await.ok();
    assert_eq!(group.settled([2, 1]).await, machines, "cancelling touched an instance");
    group.launch(&[order(&first, 1)]).await.unwrap();
    assert_eq!(group.ordered().await, [3, 1], "a new order does not add to the earlier ones");
    group.settled([3, 1]).await;
    group.end().await;
}

async fn only_the_named_instances_are_terminated(backend: &dyn LaunchBackend) {
    let [first, second] = backend.offerings();
    let mut group = OpenGroup::new(backend, "shrinking").await;
    let other = group.beside("bystander").await;
    let strangers = backend.add_strangers(&group.name).await;
    assert!(!strangers.is_empty());
    group.launch(&[order(&first, 2), order(&second, 1)]).await.unwrap();
    other.launch(&[order(&first, 1)]).await.unwrap();
    let (mut machines, others) = (group.settled([2, 1]).await, other.settled([1, 0]).await);

    let of = |key: &OfferingKey| machines.iter().find(|(_, machine)| machine.offering == *key).unwrap().0.clone();
    let doomed = [of(&first), of(&second)];
    for _ in 0..2 {
        group.launcher().terminate(&group.name, &doomed).await.unwrap();
        assert_eq!(group.ordered().await, [1, 0], "the listing after a termination does not show it once");
    }
    for id in others.keys().chain(&strangers) {
        group.launcher().terminate(&group.name, std::slice::from_ref(id)).await.ok();
    }
    machines.retain(|id, _| !doomed.contains(id));
    assert_eq!(group.settled([1, 0]).await, machines);
    assert_eq!(other.settled([1, 0]).await, others);
    for groups in [&OpenGroups::new(), &group.groups] {
        let listing = group.launcher().list(groups).await.unwrap();
        let mut instances = listing.values().flatten().flat_map(|group| &group.instances);
        assert_eq!(instances.find(|instance| strangers.contains(&instance.id)), None, "a stranger is listed");
    }
    other.end().await;
    group.end().await;
    for stranger in &strangers {
        assert!(backend.is_running(stranger).await, "{stranger} was touched");
    }
}

async fn machines_outlast_a_restart_and_their_node_group(backend: &dyn LaunchBackend) {
    let (group, [first, second]) = (OpenGroup::new(backend, "lasting").await, backend.offerings());
    group.launch(&[order(&first, 1), order(&second, 1)]).await.unwrap();
    let machines = group.settled([1, 1]).await;
    drop(group);
    let group = OpenGroup::new(backend, "lasting").await;
    assert_eq!(group.ordered().await, [1, 1], "the first listing after a restart lacks machines");
    assert_eq!(group.settled([1, 1]).await, machines);

    backend.set_group(&group.name, None).await;
    let list = async || group.launcher().list(&OpenGroups::new()).await.unwrap().remove(&group.name);
    let left = eventually("the group that is gone", list, |it| matches!(it, Some(Ok(_)))).await.unwrap().unwrap();
    assert!(left.refusal.as_ref().is_some_and(|why| why.contains("NodeGroup")), "{:?}", left.refusal);
    assert_eq!(left.instances.iter().filter(|instance| machines.contains_key(&instance.id)).count(), 2);
    backend.settle().await;
    backend.set_group(&group.name, Some(&group.spec)).await;
    assert_eq!(group.settled([1, 1]).await, machines);
    group.end().await;
}

async fn a_repeated_order_doubles_nothing(backend: &dyn LaunchBackend) {
    let (group, [first, _]) = (OpenGroup::new(backend, "unsure").await, backend.offerings());
    let orders = [order(&first, 1)];
    for _ in 0..2 {
        group.launch(&orders).await.unwrap();
        assert_eq!(group.ordered().await, [1, 0]);
    }
    group.settled([1, 0]).await;
    group.launch(&orders).await.unwrap();
    group.settled([1, 0]).await;

    backend.inject(&group.name, &first, Some(Fault::LostReply)).await;
    let orders = [order(&first, 2)];
    for _ in 0..2 {
        let result = group.launch(&orders).await;
        assert!(is_harmless(&result), "{result:?}");
    }
    let mut machines = group.settled([3, 0]).await;
    backend.inject(&group.name, &first, Some(Fault::LostReply)).await;
    let doomed = [machines.pop_first().unwrap().0];
    for _ in 0..2 {
        let result = group.launcher().terminate(&group.name, &doomed).await;
        assert!(is_harmless(&result), "{result:?}");
    }
    backend.inject(&group.name, &first, None).await;
    assert_eq!(group.settled([2, 0]).await, machines);
    group.end().await;
}

/// A new leader repeats a crashed one's orders, and the crashed one's own call may arrive before that or after it.
async fn two_leaders_that_send_one_order_buy_it_once(backend: &dyn LaunchBackend) {
    let (crashed, [first, _]) = (OpenGroup::new(backend, "inherited").await, backend.offerings());
    let orders = [order(&first, 1), order(&first, 2), order(&first, 1)];
    crashed.launch(&orders[..1]).await.unwrap();
    crashed.settled([1, 0]).await;
    let (crashed, successor) = (crashed.stop_leading(), OpenGroup::new(backend, "inherited").await);
    crashed.launch(&orders[1..2]).await.unwrap();
    successor.launch(&orders).await.unwrap();
    successor.settled([4, 0]).await;
    crashed.launch(&orders[2..]).await.ok();
    successor.settled([4, 0]).await;
    successor.end().await;
}

/// A cloud may also list the machines that it could not make as failed instances.
async fn a_failure_spares_the_other_offering(
    backend: &dyn LaunchBackend,
    name: &str,
    fault: Fault,
    kind: CloudErrorKind,
) {
    let (group, [first, second]) = (OpenGroup::new(backend, name).await, backend.offerings());
    backend.inject(&group.name, &first, Some(fault)).await;
    group.launch(&[order(&first, 2), order(&second, 1)]).await.unwrap();
    assert_eq!(group.ordered().await, [2, 1], "what failed is not part of the target");

    let failures = |listed: &CloudGroup| {
        let is_failed = |state: &InstanceState| matches!(state, InstanceState::Failed(error) if error.kind == kind);
        let failed: Vec<_> =
            listed.instances.iter().filter(|it| is_failed(&it.state)).map(|it| it.id.clone()).collect();
        let named = listed.open.iter().flat_map(|open| &open.shortfalls).filter(|shortfall| {
            let failure = shortfall.failure.as_ref();
            shortfall.offering == first
                && failure.is_some_and(|it| it.error.kind == kind && it.scope != FailureScope::Group)
        });
        (named.map(|shortfall| shortfall.count).sum::<u32>(), failed)
    };
    let look = async || {
        backend.settle().await;
        group.listed().await
    };
    let names_both = |listed: &CloudGroup| {
        let (short, failed) = failures(listed);
        short as usize + failed.len() == 2 && listed.instances.iter().any(|it| it.state == InstanceState::Running)
    };
    let (short, failed) = failures(&eventually("the failure's cause and the other machine", look, names_both).await);
    if short > 0 {
        group.launcher().cancel(&group.name, &[order(&first, short)]).await.unwrap();
    }
    if !failed.is_empty() {
        group.launcher().terminate(&group.name, &failed).await.unwrap();
    }
    assert_eq!(group.ordered().await, [0, 1], "the listing after a cancellation does not show it");

    backend.inject(&group.name, &first, None).await;
    group.settled([0, 1]).await;
    group.launch(&[order(&first, 1)]).await.unwrap();
    group.settled([1, 1]).await;
    group.end().await;
}
