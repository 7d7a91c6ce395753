use super::*;

#[test]
fn a_missing_target_makes_only_a_pod_scaler_inactive() {
    for (kind, reason) in [(ScalingKind::PodScaler, Some("FailedGetScale")), (ScalingKind::Hpa, None)] {
        let mut fixture = Fixture::new(2, amounts(100, GI));
        fixture.add(kind, WEB, Some(on_cpu(1, 5, 50)), None);
        fixture.cluster.workloads.remove(&(Kind::Deployment, key(WEB)));
        let decisions = fixture.evaluate();
        let reason_of = |kind: &str| decisions.verdicts[0].conditions.get(kind).map(|own| own.reason);
        assert_eq!((reason_of(ABLE_TO_SCALE), reason_of(SCALING_ACTIVE)), (Some("FailedGetScale"), reason));
    }
}

#[test]
fn an_outage_shrinks_nothing_and_a_real_zero_does() {
    let mut fixture = Fixture::new(20, amounts(100, GI));
    fixture.add(ScalingKind::PodScaler, WEB, on_query(2, false), None);
    fixture.answer = Ok(vec![2000.0]);
    fixture.run(10);
    assert!(fixture.reason(WEB, METRICS_SOUND, true).is_some());
    for broken in [
        Err(ReadError::Failed("refused".into())),
        Ok(vec![]),
        Ok(vec![f64::NAN]),
        Ok(vec![-1.0]),
        Ok(vec![f64::INFINITY]),
    ] {
        fixture.answer = broken;
        fixture.run(10);
        assert_eq!(
            (fixture.pods().len(), fixture.reason(WEB, METRICS_SOUND, false)),
            (20, Some("FailedGetPrometheusMetric"))
        );
    }
    fixture.answer = Ok(vec![2000.0]);
    fixture.sync();
    fixture.answer = Ok(vec![0.0]);
    fixture.run(4);
    assert_eq!(fixture.pods().len(), 20);
    fixture.run(2);
    assert_eq!(fixture.pods().len(), 2);
}

#[test]
fn stale_usage_shrinks_nothing() {
    let mut fixture = Fixture::new(10, amounts(1000, GI));
    fixture.add(ScalingKind::Hpa, WEB, Some(on_cpu(1, 20, 50)), None);
    fixture.usage = Some((100, GI));
    let readings = fixture.readings();
    let view = View {
        cluster: &fixture.cluster,
        capacity: &fixture.nodes,
        readings: &readings,
        pause: Pause::Running,
        now: fixture.now + Duration::from_mins(6),
    };
    let verdict = fixture.scaler.evaluate(&view, None).verdicts.remove(0);
    assert_eq!((verdict.desired, verdict.conditions.get(METRICS_SOUND).unwrap().holds), (10, false));
}

#[test]
fn a_pod_scaler_sleeps_and_wakes_but_spares_busy_pods() {
    let mut fixture = Fixture::new(4, amounts(100, GI));
    fixture.add(ScalingKind::PodScaler, WEB, on_query(0, true), None);
    fixture.edit_pods(2, |policy| policy.busy = true);
    fixture.run(10);
    assert_eq!((fixture.pods().len(), fixture.reason(WEB, SCALING_LIMITED, true)), (2, Some("BusyPods")));
    fixture.edit_pods(2, |policy| policy.busy = false);
    fixture.sync();
    assert_eq!((fixture.pods().len(), fixture.reason(WEB, SCALED_TO_ZERO, true)), (0, Some(SCALED_TO_ZERO)));
    fixture.answer = Ok(vec![250.0]);
    fixture.sync();
    assert_eq!((fixture.pods().len(), fixture.reason(WEB, SCALED_TO_ZERO, false)), (3, Some("NotScaledToZero")));
}

#[test]
fn a_busy_pod_that_gets_no_deletion_cost_holds_the_count() {
    let mut fixture = Fixture::new(4, amounts(100, GI));
    fixture.add(ScalingKind::PodScaler, WEB, on_query(1, false), None);
    fixture
        .cluster
        .pods
        .edit_all(|pod| pod.owner = Some(Shared::new(Owner { kind: "ReplicaSet".into(), name: "unknown".into() })));
    fixture.edit_pods(1, |policy| policy.busy = true);
    fixture.answer = Ok(vec![0.0]);
    fixture.run(10);
    assert_eq!((fixture.pods().len(), fixture.reason(WEB, SCALING_LIMITED, true)), (4, Some("BusyPods")));
}

#[test]
fn a_pod_scaler_stands_down_for_an_hpa_in_every_mode() {
    for hpa in [HpaMode::Off, HpaMode::Observe] {
        let mut fixture = Fixture::with(PodSettings { hpa, ..PodSettings::default() }, 4, amounts(100, GI));
        fixture.add(ScalingKind::PodScaler, "ours", on_query(1, false), None);
        fixture.add(ScalingKind::Hpa, "theirs", Some(on_cpu(1, 20, 50)), None);
        fixture.answer = Ok(vec![900.0]);
        fixture.run(1);
        assert_eq!(
            (fixture.pods().len(), fixture.reason("ours", SCALING_ACTIVE, false)),
            (4, Some("TargetAlreadyScaled"))
        );
    }
}

#[test]
fn predicted_pods_respect_the_maximum_and_quotas_give_way_and_expire() {
    let mut fixture = Fixture::with(PodSettings::default(), 2, amounts(1000, GI));
    fixture.add(ScalingKind::Hpa, WEB, Some(on_cpu(1, 12, 50)), None);
    fixture.usage = Some((20_000, GI));
    let predicted = |fixture: &mut Fixture| {
        fixture.sync();
        fixture.last.predicted.len()
    };
    assert_eq!((predicted(&mut fixture), fixture.pods().len()), (10, 2));
    fixture.workload().replicas = 4;
    fixture.make_pods();
    assert_eq!(predicted(&mut fixture), 8);
    let hard = [("requests.cpu".into(), 7000)].into();
    fixture.cluster.put(Object::Quota(Quota { key: key("quota"), hard, ..Quota::default() }));
    assert_eq!(predicted(&mut fixture), 3);
    fixture.run(11);
    assert_eq!(predicted(&mut fixture), 0);
}

#[test]
fn a_forecast_plans_ahead_of_a_ramp_and_never_changes_the_count() {
    let run = |forecast| {
        let mut fixture = Fixture::new(20, amounts(1000, GI));
        fixture.add(ScalingKind::Hpa, WEB, Some(Horizontal { forecast: Some(forecast), ..on_cpu(1, 500, 50) }), None);
        let step = |sync: i64| {
            fixture.usage = Some((10_000 + 200 * sync, GI));
            let planned = fixture.last.verdicts.first().map_or(0, |verdict| verdict.expected as usize);
            let before = fixture.pods().len();
            fixture.sync();
            (fixture.pods().len(), fixture.pods().len() > before.max(planned))
        };
        let (counts, surprises): (Vec<_>, Vec<_>) = (0..240).map(step).skip(80).unzip();
        (counts, surprises.into_iter().filter(|surprise| *surprise).count())
    };
    let (with, without) = (run(true), run(false));
    assert_eq!((&with.0, with.1), (&without.0, 0));
    assert!(without.1 > 3);
}

#[test]
fn a_forecast_withdraws_while_it_is_far_too_high() {
    let mut fixture = Fixture::new(1, amounts(1000, GI));
    fixture.add(
        ScalingKind::PodScaler,
        WEB,
        on_query(1, false).map(|spec| Horizontal { forecast: Some(true), ..spec }),
        None,
    );
    for sync in 0..240 {
        fixture.answer = Ok(vec![if sync % 20 == 0 { 4000.0 } else { 200.0 }]);
        fixture.sync();
    }
    fixture.answer = Ok(vec![200.0]);
    fixture.run(40);
    assert_eq!((fixture.reason(WEB, FORECASTING, false), fixture.last.predicted.len()), (Some("HighError"), 0));
    fixture.run(12 * 60);
    assert!(fixture.reason(WEB, FORECASTING, true).is_some());
}

#[test]
fn deletion_costs_keep_busy_pods_and_leave_those_of_others() {
    let settings = PodSettings { deletion_cost: true, ..PodSettings::default() };
    let mut fixture = Fixture::with(settings, 4, amounts(1000, GI));
    fixture.add(ScalingKind::Hpa, WEB, Some(on_cpu(1, 12, 50)), None);
    fixture.edit_pods(2, |policy| policy.busy = true);
    fixture.edit_pods(1, |policy| policy.deletion_cost = DeletionCost::Theirs);
    fixture.usage = Some((400, GI));
    fixture.sync();
    let costs: Vec<_> = fixture.last.costs.iter().map(|change| (change.pod.name.as_str(), change.cost > 0)).collect();
    assert_eq!(costs, [("web-00002", true)]);
}

fn on_memory(percent: i64) -> Option<Horizontal> {
    let source = Source::Resource { resource: keys::MEMORY.into(), container: None };
    let metrics = vec![Metric::new(source, Goal::Utilization(percent))];
    Some(Horizontal { min: 1, max: 50, metrics, ..Horizontal::default() })
}

#[test]
fn a_rollouts_extra_pods_raise_only_the_count_of_an_observed_hpa() {
    let desired = |kind, hpa, spec: &Option<Horizontal>| {
        let mut fixture = Fixture::with(PodSettings { hpa, ..PodSettings::default() }, 6, amounts(100, 1000));
        fixture.workload().replicas = 4;
        fixture.add(kind, WEB, spec.clone(), None);
        (fixture.usage, fixture.answer) = (Some((0, 425)), Ok(vec![430.0]));
        fixture.evaluate().verdicts[0].desired
    };
    assert_eq!(desired(ScalingKind::PodScaler, HpaMode::Observe, &on_memory(50)), 4);
    assert_eq!(desired(ScalingKind::Hpa, HpaMode::Own, &on_memory(50)), 4);
    assert_eq!(desired(ScalingKind::Hpa, HpaMode::Observe, &on_memory(50)), 6);
    // Over the target, the count grows by the ratio and not by the extra pods too.
    assert_eq!(desired(ScalingKind::PodScaler, HpaMode::Observe, &on_memory(35)), 5);
    assert_eq!(desired(ScalingKind::PodScaler, HpaMode::Observe, &on_query(1, false)), 4);
}

#[test]
fn finished_and_foreign_pods_blind_only_an_observed_hpa() {
    let lookalikes = [
        (Phase::Succeeded, None),
        (Phase::Failed, Some(("ReplicaSet", WEB))),
        (Phase::Running, Some(("Job", "migrate"))),
        (Phase::Running, None),
    ];
    for (phase, owner) in lookalikes {
        let desired = [ScalingKind::PodScaler, ScalingKind::Hpa].map(|kind| {
            let mut fixture = Fixture::with(PodSettings::default(), 2, amounts(1000, GI));
            fixture.add_lookalike("other", owner, Stated::new()).phase = phase;
            fixture.add(kind, WEB, Some(on_cpu(1, 20, 50)), None);
            (fixture.usage, fixture.now) = (Some((2000, GI)), fixture.now + Duration::from_hours(1));
            fixture.evaluate().verdicts[0].desired
        });
        assert_eq!(desired, [4, 2], "{phase:?} {owner:?}");
    }
}

#[test]
fn nodes_are_planned_for_every_step_within_one_boot_and_name_the_autoscaler() {
    let doubling = |seconds| {
        let policies = vec![Policy { step: Step::Percent(100), period: Duration::from_secs(seconds) }];
        Some(Behavior { up: Rules { policies, ..Rules::default() }, ..Behavior::default() })
    };
    for (behavior, expected) in [(None, 36), (doubling(60), 24), (doubling(600), 12)] {
        for is_alone in [true, false] {
            let mut fixture = Fixture::with(PodSettings::default(), 6, amounts(1000, GI));
            fixture.add(
                ScalingKind::Hpa,
                "count",
                Some(Horizontal { behavior: behavior.clone(), ..on_cpu(1, 50, 50) }),
                None,
            );
            (fixture.usage, fixture.now) = (Some((18_000, GI)), fixture.now + Duration::from_hours(1));
            fixture.sync();
            let decisions = if is_alone { fixture.evaluate() } else { fixture.last };
            assert_eq!((decisions.verdicts[0].desired, decisions.predicted.len()), (12, expected - 6));
            let by = Owner { kind: "HorizontalPodAutoscaler".into(), name: "count".into() };
            assert!(decisions.predicted.iter().all(|pod| pod.predicted_by.as_deref() == Some(&by)));
        }
    }
}

#[test]
fn no_pod_is_predicted_that_would_be_refused() {
    let hard = [("limits.cpu".into(), 800_000)].into();
    let quota = Object::Quota(Quota { key: key("quota"), hard, ..Quota::default() });
    let range = Object::LimitRange(LimitRange { key: key("range"), pod_min: amounts(2000, 0), ..Default::default() });
    for refusing in [Some(quota), Some(range), None] {
        let mut fixture = Fixture::with(PodSettings::default(), 4, amounts(1000, GI));
        fixture.add(ScalingKind::Hpa, WEB, Some(on_cpu(1, 50, 50)), None);
        (fixture.usage, fixture.now) = (Some((4000, GI)), fixture.now + Duration::from_hours(1));
        refusing.clone().map(|object| fixture.cluster.put(object));
        let decisions = fixture.evaluate();
        let outcome = (decisions.predicted.len(), decisions.verdicts[0].conditions.troubles().count());
        assert_eq!(outcome, if refusing.is_some() { (0, 1) } else { (4, 0) });
    }
}

#[test]
fn no_pod_is_predicted_once_the_replica_set_has_made_none_for_a_minute() {
    let mut fixture = Fixture::with(PodSettings::default(), 4, amounts(1000, GI));
    fixture.add(ScalingKind::Hpa, WEB, Some(on_cpu(1, 50, 50)), None);
    (fixture.usage, fixture.workload().replicas) = (Some((8000, GI)), 8);
    let predicted = [0, 30, 90].map(|seconds| {
        let (readings, now) = (fixture.readings(), fixture.now + Duration::from_secs(seconds));
        let view = View {
            cluster: &fixture.cluster,
            capacity: &fixture.nodes,
            readings: &readings,
            pause: fixture.pause,
            now,
        };
        fixture.scaler.sync(&view).predicted.len()
    });
    assert_eq!(predicted, [12, 12, 0]);
}

#[test]
fn an_average_in_a_status_is_multiplied_by_the_pods_that_it_was_taken_over() {
    // The count, the pods of a sync ago, those made since, the status, and what nodes are planned for.
    let cases = [
        (20, 4, 0, Reported::Average { milli: 50_000, raised_from: None }, 20),
        (20, 4, 2, Reported::Average { milli: 50_000, raised_from: None }, 20),
        (8, 8, 0, Reported::Average { milli: 20_000, raised_from: Some(4) }, 8),
        (4, 4, 0, Reported::Average { milli: 20_000, raised_from: None }, 8),
    ];
    for (count, old, new, reported, expected) in cases {
        let mut fixture = Fixture::with(PodSettings::default(), old, amounts(100, GI));
        let series = Series { name: "queue".into(), selector: String::new() };
        let source = Source::External { series, reported: Some(reported) };
        let metrics = vec![Metric::new(source, Goal::AverageValue(10_000))];
        fixture.add(
            ScalingKind::Hpa,
            WEB,
            Some(Horizontal { min: 1, max: 200, metrics, ..Horizontal::default() }),
            None,
        );
        fixture.now = fixture.now + Duration::from_hours(1);
        fixture.set_count(old + new, None);
        fixture.workload().replicas = count;
        assert_eq!(fixture.evaluate().verdicts[0].expected, expected, "{count} {reported:?}");
    }
}

#[test]
fn a_surge_is_neither_undone_nor_taken_for_demand() {
    for (max, memory, after) in [(1, 100, 1), (9, 100, 1), (9, 425, 1), (9, 600, 2)] {
        let mut fixture = Fixture::new(1, amounts(100, 1000));
        fixture.add(ScalingKind::PodScaler, WEB, on_memory(50).map(|spec| Horizontal { max, ..spec }), None);
        fixture.usage = Some((0, memory));
        fixture.set_count(2, Some(1));
        fixture.run(10);
        assert_eq!((fixture.pods().len(), fixture.last.predicted.len()), (2, 0));
        fixture.set_count(1, None);
        fixture.sync();
        assert_eq!(fixture.pods().len(), after);
    }
    let mut fixture = Fixture::new(1, amounts(100, GI));
    fixture.add(ScalingKind::PodScaler, WEB, on_query(1, false), None);
    fixture.answer = Ok(vec![400.0]);
    fixture.set_count(2, Some(1));
    fixture.sync();
    assert_eq!(fixture.pods().len(), 4);
}

#[test]
fn a_zero_set_by_hand_stays_and_one_of_ours_ends_even_after_a_restart() {
    for (scaled_to_zero, expected) in [(false, 0), (true, 3)] {
        let mut fixture = Fixture::new(0, amounts(100, GI));
        fixture.add(
            ScalingKind::PodScaler,
            WEB,
            on_query(0, true).map(|spec| Horizontal { scaled_to_zero, ..spec }),
            None,
        );
        fixture.answer = Ok(vec![250.0]);
        fixture.run(1);
        assert_eq!(fixture.pods().len(), expected);
        fixture.set_count(0, None);
        fixture.run(1);
        assert_eq!((fixture.pods().len(), fixture.reason(WEB, SCALING_ACTIVE, false)), (0, Some(SCALING_DISABLED)));
    }
}

#[test]
fn a_busy_pod_is_the_one_that_stays_without_any_flag() {
    // With the owner's kind: the count, and whether the busy pod, which is the third of four, gets a cost.
    for (kind, expected) in [("ReplicaSet", (1, true)), ("StatefulSet", (3, false)), ("CloneSet", (4, false))] {
        let mut fixture = Fixture::new(4, amounts(100, GI));
        fixture.add(ScalingKind::PodScaler, WEB, on_query(1, true), None);
        fixture.edit_pods(3, |policy| policy.busy = true);
        fixture.edit_pods(2, |policy| policy.busy = false);
        let owner = Some(Shared::new(Owner { kind: kind.into(), name: WEB.into() }));
        fixture.cluster.pods.edit_all(|pod| pod.owner = owner.clone());
        let decisions = fixture.evaluate();
        assert_eq!((decisions.verdicts[0].desired, decisions.costs.iter().any(CostChange::keeps_busy_pod)), expected);
    }
}
