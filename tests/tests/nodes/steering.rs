//! Whether the real scheduler follows Plimsoll's nominations, and what a crash leaves behind.

use plimsoll_tests::{ControlPlane, wait_until};
use serde_json::json;

use crate::cluster::*;

const MARK: &str = "plimsoll.dev/nominated-node";

/// Adds pods that fill eight nodes to the brim. Left to itself, the scheduler spreads the small ones over them all.
async fn add_wave(plane: &ControlPlane, wave: usize) {
    for (name, replicas, cpu) in [("small", 16, "1"), ("large", 4, "4")] {
        plane.create(DEPLOYMENTS, &deployment(&format!("{name}-{wave}"), replicas, cpu)).await;
    }
}

async fn closed(plane: &ControlPlane) -> usize {
    plane.nodes().await.iter().filter(|node| is_marked(node)).count()
}

#[tokio::test]
async fn pods_land_as_planned_and_a_crash_leaves_no_node_closed() {
    let plane = ControlPlane::start().await;
    plane.install_crds().await;
    plane.create(GROUPS, &group("a", json!({"fake.plimsoll.dev/boot-time": "10s"}))).await;
    add_wave(&plane, 1).await;
    wait_until("the pods exist", async || plane.pods().await.len() == 20).await;
    let flags = ["--leader-elect=false", "--scale-down-enabled=false"];
    let mut plimsoll = run(&plane, &flags);
    running(&plane, 20).await;
    // Nodes do not open at one instant, and the scheduler erases the nomination of a pod that it tries in between. On a
    // busy machine that can hit half of one wave, so two are judged together.
    add_wave(&plane, 2).await;
    let pods = running(&plane, 40).await;
    let landed = pods.iter().filter(|pod| pod["metadata"]["annotations"][MARK] == node_of(pod)).count();
    println!("{landed} of 40 pods are on their own nodes");
    assert!(landed >= 24 && plane.nodes().await.len() <= 20, "{landed} pods are on their own nodes");
    assert!(!plimsoll.logs().contains("AutoscalerWarning"), "{}", plimsoll.logs());

    // The first crash comes while nodes boot, and the second once their pods are being nominated.
    for (wave, is_booting) in [(3, true), (4, false)] {
        let nominated = async || {
            let pods = plane.pods().await;
            pods.iter().filter(|pod| pod["metadata"]["annotations"][MARK].is_string()).count()
        };
        let before = nominated().await;
        add_wave(&plane, wave).await;
        wait_until("new nodes are held", async || closed(&plane).await > 0).await;
        wait_until("a pod is nominated", async || is_booting || nominated().await > before).await;
        plimsoll.kill();
        plimsoll = run(&plane, &flags);
        running(&plane, 20 * wave).await;
        wait_until("every node is open", async || closed(&plane).await == 0).await;
    }
}
