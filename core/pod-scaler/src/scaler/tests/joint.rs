//! One PodScaler that sets both the count and the CPU request.

use super::*;

const DAY: u64 = 24 * 60;

fn joint(replicas: u32, cpu: i64, bounds: (u32, u32), with_replicas: bool) -> Fixture {
    let mut fixture = Fixture::new(replicas, amounts(cpu, GI / 2));
    fixture.scaler.settings.sync_period = Duration::from_secs(30);
    fixture.nodes.rooms = vec![Resources::new(7800, 30 * GI)];
    let vertical = Vertical { mode: UpdateMode::InPlace, with_replicas, ..Vertical::default() };
    fixture.add(ScalingKind::PodScaler, WEB, Some(on_cpu(bounds.0, bounds.1, 70)), Some(vertical));
    fixture
}

/// What a pod and all pods requested in one minute, and what they used.
#[derive(Clone, Copy, Debug)]
struct Minute {
    size: i64,
    requested: i64,
    used: i64,
}

fn play(fixture: &mut Fixture, days: u64, mut load: impl FnMut(u64) -> f64) -> Vec<Minute> {
    let minute = |minute| {
        let (used, pods) = (load(minute) as i64, fixture.pods());
        let seen = Minute {
            size: pods[0].spec.requests.cpu,
            requested: pods.iter().map(|own| own.spec.requests.cpu).sum(),
            used,
        };
        fixture.usage = Some((used, GI / 3));
        fixture.run(1);
        seen
    };
    (0..days * DAY).map(minute).collect()
}

fn sizes(minutes: &[Minute]) -> Vec<i64> {
    minutes.chunk_by(|a, b| a.size == b.size).map(|run| run[0].size).collect()
}

#[test]
fn count_and_size_settle_for_steady_daily_and_stepped_load() {
    for seed in 0..9 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (min, cpu) = (random.u32(3..7), 500 * random.i64(2..7));
        let level = f64::from(min) * cpu as f64 * (0.1 + 0.25 * random.f64());
        let shape = |minute: u64| match seed % 3 {
            0 => 1.0,
            1 => 1.0 - 0.6 * (minute as f64 / DAY as f64 * std::f64::consts::TAU).cos(),
            _ if minute < 3 * DAY => 1.0,
            _ => 1.4,
        };
        let mut fixture = joint(min, cpu, (min, 4 * min), true);
        let minutes = play(&mut fixture, 8, |minute| level * shape(minute) * (0.97 + 0.06 * random.f64()));
        let (all, last) = (sizes(&minutes), &minutes[6 * DAY as usize..]);
        let turns = all.array_windows().filter(|[a, b, c]| (a < b) != (b < c)).count();
        assert!(sizes(last).len() == 1 && turns <= 1, "seed {seed}: {all:?}");
        assert!(minutes[..DAY as usize].iter().all(|own| own.size == cpu), "seed {seed}: it shrank on the first day");
        let [used, requested] =
            [|own: &Minute| own.used, |own: &Minute| own.requested].map(|of| last.iter().map(of).sum::<i64>());
        assert!(used * 100 / requested >= 48, "seed {seed}: {used} of {requested}, {all:?}");
        assert!(
            minutes.iter().filter(|own| own.used > own.requested).count() <= usize::from(seed % 3 == 2),
            "seed {seed}"
        );
    }
}

#[test]
fn pods_grow_when_the_count_is_stuck_at_its_maximum() {
    let mut fixture = joint(4, 500, (2, 4), true);
    let last = *play(&mut fixture, 1, |_| 6000.0).last().unwrap();
    assert!((1700..2200).contains(&last.size) && fixture.workload().replicas == 4, "{last:?}");
}

#[test]
fn room_that_bursts_need_stays() {
    let bursty = |minute: u64| if minute % 120 == 60 { 7000.0 } else { 1000.0 };
    let minutes = play(&mut joint(4, 3000, (4, 40), true), 4, bursty);
    assert!(
        minutes.iter().all(|own| own.used <= own.requested) && minutes.last().unwrap().size < 3000,
        "{:?}",
        sizes(&minutes)
    );
}

#[test]
fn it_takes_the_opt_in_and_gives_way_to_an_hpa() {
    let mut with_hpa = joint(4, 2000, (4, 20), true);
    with_hpa.add(ScalingKind::Hpa, "theirs", Some(on_cpu(4, 20, 70)), None);
    for mut fixture in [joint(4, 2000, (4, 20), false), with_hpa] {
        assert_eq!(sizes(&play(&mut fixture, 2, |_| 1000.0)), [2000]);
        assert_eq!(fixture.reason(WEB, LEFT_TO_HORIZONTAL, true), Some("SameResource"));
    }
}

#[test]
fn restarts_neither_put_a_step_off_nor_bring_it_forward() {
    let (mut fixture, mut sizes) = (joint(4, 2000, (4, 20), true), Vec::new());
    play(&mut fixture, 1, |_| 500.0);
    for _ in 0..20 {
        fixture.run(60);
        while fixture.sizings[0].checkpoints.is_empty() {
            fixture.run(1);
        }
        let Sizing { id, recommended, checkpoints, .. } = fixture.sizings[0].clone();
        let mut stored = fixture.scaler.autoscaler(&id).unwrap().clone();
        stored.vertical =
            stored.vertical.map(|spec| Vertical { recommended: recommended.unwrap(), checkpoints, ..spec });
        fixture.scaler.delete(&id);
        fixture.scaler.put(ScalingObject::Autoscaler(Box::new(stored)));
        sizes.push(fixture.pods()[0].spec.requests.cpu);
    }
    sizes.dedup();
    assert!(sizes.len() == 4 && sizes.is_sorted_by(|a, b| a > b) && sizes[0] < 2000, "{sizes:?}");
}

#[test]
fn pods_that_cannot_use_a_second_core_are_not_grown_until_their_count_falls() {
    let mut fixture = joint(4, 1000, (2, 4), true);
    for _ in 0..2 * DAY {
        let one_core_each = 1000.0 * fixture.pods().len() as f64;
        fixture.usage = Some((one_core_each as i64, GI / 3));
        fixture.run(1);
    }
    assert!(fixture.workload().replicas == 4 && fixture.pods()[0].spec.requests.cpu < 1300);
}
