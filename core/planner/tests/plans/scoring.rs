//! The planner's model of the scheduler's scores.

use plimsoll_model::*;

use crate::fixture::*;

#[test]
fn pods_of_gkes_optimizing_scheduler_are_packed() {
    let mut fixture = Fixture::default();
    fixture.group("only", 8, 1.0);
    fixture.busy_node("full", "only", &[6000]);
    fixture.busy_node("light", "only", &[1000]);
    for (scheduler, node) in [(None, "light"), (Some("gke.io/optimize-utilization-scheduler"), "full")] {
        let pod = with_spec(pod("web", 1000), |spec| spec.scheduler = scheduler.map(Name::from));
        assert_eq!(plimsoll_simulator::schedule(&fixture.cluster, &[&pod], Scoring::default(), 0), [Some(node.into())]);
    }
}
