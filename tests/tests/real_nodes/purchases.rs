use plimsoll_tests::objects::{condition, is_ready, name};
use serde_json::json;

use crate::cluster::{Cluster, container_created};
use crate::workloads::*;

pub async fn pending_pods_buy_nodes_and_a_late_daemon_set_gets_its_room() {
    let cluster = Cluster::up(&[]).await;
    cluster.add_group("apps", "apps", "500m", "0.05").await;

    // Its pod is made only once a node's not-ready taint has gone, when the pending pods are already being bound.
    let mut agent = deployment("agent", "apps", 0, "200m", IDLE);
    agent["kind"] = json!("DaemonSet");
    agent["spec"].as_object_mut().unwrap().remove("replicas");
    cluster.create("/apis/apps/v1/namespaces/default/daemonsets", &agent).await;
    cluster.create(DEPLOYMENTS, &deployment("web", "apps", 3, "200m", IDLE)).await;

    let pods = cluster.ready_pods("web", 3, |_| true).await;
    cluster.ready_pods("agent", 3, |_| true).await;
    assert_eq!(cluster.history.names(GROUP_LABEL, "apps").len(), 3);
    assert_eq!(cluster.history.names("app", "web").len(), 3, "a pod made way for the DaemonSet");
    for pod in &pods {
        assert_eq!(cluster.exec(name(pod), "hostname").await, name(pod));
        let node = cluster.get(&format!("/api/v1/nodes/{}", node_of(pod))).await;
        let room = &node["status"]["allocatable"];
        assert_eq!([&room["cpu"], &room["memory"], &room["pods"]], ["500m", "1Gi", "12"]);
    }

    // The groups are known by now, and one node starts alone.
    cluster.scale("web", 4).await;
    let more = cluster.ready_pods("web", 4, |_| true).await;
    let last = more.iter().find(|new| pods.iter().all(|old| name(old) != name(new))).unwrap();
    let first = |object, holds: fn(&_) -> bool| cluster.history.first(object, holds).unwrap().0;
    let pending = first(name(last), |pod| condition(pod, "PodScheduled")["status"] == "False");
    cluster.ready_pods("agent", 4, |_| true).await;
    let (asked, ready, running) =
        (container_created(node_of(last)), first(node_of(last), is_ready), first(name(last), is_ready));
    let [plimsoll, boot, start] =
        [(pending, asked), (asked, ready), (ready, running)].map(|(from, to)| to.duration_since(from).as_secs_f64());
    println!(
        "from Pending: {plimsoll:.1} s until the container exists, {boot:.1} s more until Ready, {start:.1} s more until Running"
    );
}
