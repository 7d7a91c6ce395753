use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use plimsoll_model::{CloudErrorKind, InstanceId, Name};
use plimsoll_provider::Provider;
use plimsoll_provider::contract::{self, Backend, Fault};
use plimsoll_tests::{Plimsoll, wait_until};

use crate::cluster::{Cluster, docker};
use crate::workloads::*;

struct Engine {
    cluster: Cluster,
    provider: Arc<dyn Provider>,
    groups: Mutex<Vec<Name>>,
}

impl Engine {
    fn id(&self, group: &str, container: &str) -> InstanceId {
        InstanceId::new(&format!("docker://{}/{group}/{container}", self.cluster.name()))
    }

    /// Real nodes are costly, and no check looks further back than one group.
    fn empty_old_groups(&self, keep: usize) {
        let mut groups = self.groups.lock().unwrap();
        let old = groups.len().saturating_sub(keep);
        for container in groups.drain(..old).flat_map(|group| self.cluster.containers(&group)) {
            docker(&["rm", "--force", "--volumes", &container]);
        }
    }
}

#[async_trait]
impl Backend for Engine {
    fn provider(&self) -> &dyn Provider {
        &*self.provider
    }

    async fn add_group(&self, name: &str) -> Name {
        self.empty_old_groups(usize::from(name == "bystander"));
        self.cluster.add_group(name, name, "500m", "0.05").await;
        self.groups.lock().unwrap().push(name.into());
        name.into()
    }

    async fn settle(&self, _: &Name) {}

    async fn truth(&self, group: &Name) -> (u32, BTreeSet<InstanceId>) {
        let containers = self.cluster.containers(group);
        (containers.len() as u32, containers.iter().map(|container| self.id(group, container)).collect())
    }

    /// Another process's containers must be found by their labels alone, as after a restart.
    async fn resize(&self, group: &Name, target: u32) {
        let other = plimsoll_docker::connect(self.cluster.config()).await.unwrap();
        other.grow(group, self.truth(group).await.0, target).await.unwrap();
    }

    async fn inject(&self, _: &Name, fault: Fault) {
        unreachable!("Docker cannot be made to fail with {fault:?}");
    }

    fn has_tags(&self) -> bool {
        false
    }
}

pub async fn it_keeps_the_contract_and_touches_only_its_own_containers() {
    let cluster = Cluster::without_plimsoll().await;
    cluster.install_crds().await;
    let provider = plimsoll_docker::connect(cluster.config()).await.unwrap();
    let engine = Engine { cluster, provider, groups: Mutex::default() };
    contract::check_without_faults(&engine).await;
    engine.empty_old_groups(0);
    let (cluster, provider, group) = (&engine.cluster, &engine.provider, Name::from("full"));
    assert_eq!(provider.grow(&group, 0, 31).await.unwrap_err().kind, CloudErrorKind::Quota);

    // One is another cluster's node in a group of the same name, and the other is this cluster's and no node.
    let labels = [format!("--label={GROUP_LABEL}=full"), format!("--label=plimsoll.dev/cluster={}", cluster.name())];
    let image = docker(&["inspect", "--format={{.Image}}", &cluster.control_plane()]);
    let strangers = [&[&labels[0], "--label=plimsoll.dev/cluster=another"][..], &[&labels[1]]];
    for (index, labels) in strangers.into_iter().enumerate() {
        let name = format!("{}-stranger-{index}", cluster.name());
        let id = docker(&[&["create", "--network=none", "--name", &name], labels, &[&image]].concat());
        let (listing, deletion) = (provider.list().await, provider.delete(&group, &[engine.id(&group, &name)]).await);
        // This fails if the container has gone.
        docker(&["rm", "--volumes", &id]);
        assert_eq!((listing.unwrap()[&group].as_ref().unwrap().target, deletion), (0, Ok(())));
    }

    // `plimsoll run` drives the provider itself too, from outside the cluster.
    let flags = ["--cloud-provider=docker", "--scale-down-unneeded-time=5s", "--scale-down-delay-after-add=5s"];
    let _plimsoll = Plimsoll::run(cluster.kubeconfig(), &flags);
    cluster.create(DEPLOYMENTS, &deployment("web", "full", 1, "200m", IDLE)).await;
    let node = node_of(&cluster.ready_pods("web", 1, |_| true).await[0]).to_owned();
    let writable = "for it in kernel/pid_max vm/swappiness net/ipv4/ip_forward; do findmnt -nT /proc/sys/$it -o OPTIONS | tail -n 1 | cut -c 1-2; done";
    assert_eq!(docker(&["exec", &node, "sh", "-c", writable]), "ro\nro\nrw");
    cluster.scale("web", 0).await;
    wait_until("only the control plane is left", async || cluster.nodes().await.len() == 1).await;
    assert!(cluster.containers("full").is_empty());
}
