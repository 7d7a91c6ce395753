//! The scheduler's rules that depend on the cluster's version.

use plimsoll_model::*;
use plimsoll_simulator::{NodeId, NodeSpec, Rules, Scheduler, SchedulerCache, feasible_nodes};

use crate::fixture::*;

/// The pod leaves `even` 25% requested in both resources, and `skewed` 35% and 5%, as unbalanced as it was.
#[test]
fn balance_is_scored_as_the_clusters_version_does() {
    let sized =
        |app, cpu, mebibytes: i64| with_spec(pod(app, 0), |spec| spec.requests = Resources::new(cpu, mebibytes << 20));
    for (minor, expected) in [(35, NodeId(0)), (36, NodeId(1))] {
        let (mut fixture, mut cache) = (Fixture::default(), SchedulerCache::default());
        fixture.group("only", 4, 1.0);
        let specs = [("even", 800, 3277), ("skewed", 1200, 1)].map(|(name, cpu, memory)| {
            let node = fixture.node(name, "only").clone();
            cache.add_node(NodeSpec::of_node(&fixture.cluster, &node), [running(sized(name, cpu, memory), name).into()])
        });
        let pod = cache.add_pod(sized("web", 200, 819).into());
        cache.refresh(&fixture.cluster);
        let mut snapshot = cache.snapshot(specs.into_iter());
        let (nodes, version) = (vec![NodeId(0), NodeId(1)], KubernetesVersion(minor));
        let mut scheduler = Scheduler::new(&snapshot, nodes, &[pod], Scoring::default(), version, 0);
        assert_eq!(scheduler.schedule(&mut snapshot, pod), Some(expected));
    }
}

#[test]
fn a_namespace_selector_that_only_excludes_reaches_the_excluded_in_1_34_alone() {
    let mut fixture = Fixture::default();
    fixture.group("only", 8, 1.0);
    fixture.busy_node("node", "only", &[1000]);
    let elsewhere = Requirement { key: keys::NAMESPACE_NAME.into(), operator: Operator::NotIn(vec!["default".into()]) };
    let term = AffinityTerm {
        topology_key: keys::HOSTNAME.into(),
        selector: Some(Selector::default()),
        namespaces: Vec::new(),
        namespace_selector: Some(Selector(vec![elsewhere])),
    };
    let pod = with_spec(pod("web", 1000), |spec| spec.anti_affinity.push(term));
    for (minor, feasible) in [(33, 1), (34, 0), (37, 1)] {
        fixture.cluster.version = KubernetesVersion(minor);
        assert_eq!(feasible_nodes(&fixture.cluster, &pod, Rules::ALL).len(), feasible);
    }
}
