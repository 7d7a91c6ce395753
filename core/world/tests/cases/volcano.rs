//! PodGroups that Volcano keeps `Pending`, without pods, until the cluster has room. Each test plays Volcano.

use plimsoll_model::{
    Kind, Name, Object, ObjectKey, PodGroup, PodGroupRef, QueueEntry, Resources, VolcanoJob, VolcanoQueue, VolcanoTask,
    keys,
};
use plimsoll_world::{App, Group, World};

use crate::gangs::{gpu_group, workers};
use crate::support::*;

fn gpus(count: i64) -> Resources {
    Resources::default().with(keys::NVIDIA_GPU, count)
}

fn put_queue(world: &mut World, name: &str, edit: impl FnOnce(&mut VolcanoQueue)) {
    let mut queue = VolcanoQueue { name: name.into(), ..VolcanoQueue::default() };
    edit(&mut queue);
    world.put(Object::VolcanoQueue(queue));
}

/// A group of so many pods, which need as many GPUs unless `edit` says otherwise.
fn put_group(world: &mut World, name: &str, minimum: u32, edit: impl FnOnce(&mut QueueEntry)) {
    let min_resources = gpus(minimum.into());
    let mut entry = QueueEntry { queue: "default".into(), is_enqueued: false, min_resources, job: Some(name.into()) };
    edit(&mut entry);
    world.put(Object::PodGroup(PodGroup {
        kind: Kind::VolcanoPodGroup,
        key: ObjectKey::new("default", name),
        created: world.now(),
        minimums: vec![(Name::default(), minimum)],
        topology_key: None,
        entry: Some(entry.into()),
    }));
}

fn put_job(world: &mut World, name: &str, tasks: impl IntoIterator<Item = (App, u32, u32)>) {
    let task = |(app, replicas, minimum): (App, _, _)| VolcanoTask { replicas, minimum, template: app.into_template() };
    let job =
        VolcanoJob { key: ObjectKey::new("default", name), tasks: tasks.into_iter().map(task).collect(), group: None };
    world.put(Object::VolcanoJob(job.into()));
}

#[test]
fn a_pending_job_buys_its_minimum_from_its_templates_and_its_pods_buy_no_more() {
    let mut world =
        cluster([gpu_group("a", 1.0).cpu(1000), gpu_group("b", 2.0).cpu(1000), Group::new("cpu").price(0.1)]);
    let worker = || workers("train", 3).node_selector(keys::ZONE, "b");
    put_queue(&mut world, "default", |_| {});
    put_job(&mut world, "train", [(worker(), 8, 2), (App::new("master").cpu(2000), 1, 1)]);
    put_group(&mut world, "train", 4, |_| {});
    world.run(minutes(4));
    assert_eq!((["a", "b", "cpu"].map(|group| world.running(group)), world.why_kept("b-1")), ([0, 3, 1], "Booked"));

    put_group(&mut world, "train", 4, |entry| entry.is_enqueued = true);
    world.run(seconds(20));
    let named = PodGroupRef { kind: Kind::VolcanoPodGroup, name: "train".into(), part: Default::default() };
    for app in [worker(), App::new("master").cpu(2000)] {
        world.add_app(app.policy(|policy| policy.pod_group = Some(named.clone())));
    }
    world.within(seconds(30), |world| world.ready("train") == 3 && world.ready("master") == 1);
    world.run(hours(1));
    assert_eq!((world.totals().launched, world.totals().removed), (4, 0));
}

#[test]
fn a_pending_group_without_a_job_buys_its_resources_in_whole_devices() {
    for (members, wanted) in [(1, 1), (4, 4), (5, 4)] {
        let mut world = cluster([gpu_group("a", 1.0)]);
        put_queue(&mut world, "default", |_| {});
        put_group(&mut world, "train", members, |entry| entry.min_resources = gpus(wanted));
        world.run(minutes(4));
        assert_eq!(i64::from(world.launched("a")), wanted);
    }
}

#[test]
fn a_group_that_its_queue_holds_back_buys_nothing() {
    let mut world = cluster([gpu_group("a", 1.0)]);
    let limit = |most| [(Name::from(keys::NVIDIA_GPU), most)].into();
    put_queue(&mut world, "root", |queue| queue.capability = limit(0));
    put_queue(&mut world, "team", |queue| {
        (queue.parent, queue.capability, queue.allocated) = (Some("root".into()), limit(10), gpus(2));
    });
    put_queue(&mut world, "default", |queue| queue.parent = Some("team".into()));
    put_queue(&mut world, "closed", |queue| queue.is_closed = true);
    put_group(&mut world, "enqueued", 3, |entry| entry.is_enqueued = true);
    for (name, size, queue) in
        [("a", 6, "default"), ("b", 4, "default"), ("c", 2, "team"), ("d", 1, "closed"), ("e", 1, "absent")]
    {
        put_group(&mut world, name, size, |entry| entry.queue = queue.into());
    }
    world.run(minutes(4));
    assert_eq!(world.launched("a"), 4);
}

#[test]
fn a_group_that_stays_pending_with_room_loses_it_and_is_tried_ever_more_seldom() {
    let mut world = cluster([gpu_group("a", 1.0)]);
    put_queue(&mut world, "default", |_| {});
    put_group(&mut world, "train", 2, |_| {});
    world.run(minutes(10));
    world.crash(minutes(1));
    world.within(minutes(15), |world| world.running("a") == 0);
    world.throughout(minutes(40), |world| world.launched("a") == 2);
    world.within(minutes(15), |world| world.launched("a") == 4);
    world.run(hours(23));
    assert_eq!(world.launched("a"), 10);
}
