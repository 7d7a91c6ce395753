//! The containers of one cluster. Only those with both of Plimsoll's labels are ever listed, and so ever changed.

use std::collections::HashMap;

use bollard::Docker;
use bollard::exec::StartExecResults;
use bollard::models::{ContainerCreateBody, ContainerSummary, ContainerSummaryStateEnum, ExecConfig, HostConfig};
use bollard::query_parameters::{
    CreateContainerOptions, InspectImageOptions, ListContainersOptions, RemoveContainerOptions,
};
use futures::TryStreamExt;
use plimsoll_model::{CloudError, Instance, InstanceId, InstanceState, Name, Resources, keys};
use plimsoll_provider::local::Origin;
use plimsoll_provider::{excerpt, rejected, root_cause, uncertain};

use crate::kubelet::BootstrapToken;

const CLUSTER: &str = "plimsoll.dev/cluster";
const IMAGE: &str = "plimsoll.dev/image";
const ORIGIN: &str = "plimsoll.dev/origin";
/// With these two, `kind load` and `kind delete cluster` take the new nodes in too.
const KIND_CLUSTER: &str = "io.x-k8s.kind.cluster";
const KIND_ROLE: &str = "io.x-k8s.kind.role";

pub struct Containers {
    docker: Docker,
    cluster: String,
    /// Every kubelet sees the whole machine as its own.
    pub machine: Resources,
    /// It is spelled as Kubernetes spells it.
    pub arch: Name,
    /// The id of the control plane's image.
    pub image: String,
}

pub struct Container {
    id: String,
    pub group: Name,
    pub instance: Instance,
    pub origin: Option<Origin>,
    /// The id of its image, unless an earlier release made it.
    pub image: Option<String>,
}

/// What new nodes are made from and join with.
pub struct NodeSetup {
    blueprint: ContainerCreateBody,
    pub bootstrap: BootstrapToken,
}

impl Containers {
    pub async fn of_cluster(cluster: String) -> Result<Self, CloudError> {
        let docker = Docker::connect_with_defaults().map_err(describe)?.negotiate_version().await.map_err(describe)?;
        let info = docker.info().await.map_err(describe)?;
        let machine = Resources::new(info.ncpu.unwrap_or(0).saturating_mul(1000), info.mem_total.unwrap_or(0));
        let arch = docker.version().await.map_err(describe)?.arch.unwrap_or_default().into();
        let mut containers = Self { docker, cluster, machine, arch, image: String::new() };
        let control_plane = containers.docker.inspect_container(&containers.control_plane().await?, None).await;
        containers.image = control_plane.map_err(describe)?.image.unwrap_or_default();
        Ok(containers)
    }

    /// How the providerIDs of this cluster's instances begin.
    pub fn prefix(&self) -> String {
        format!("docker://{}/", self.cluster)
    }

    pub fn provider_id(&self, group: &str, node: &str) -> String {
        format!("{}{group}/{node}", self.prefix())
    }

    pub async fn list(&self) -> Result<Vec<Container>, CloudError> {
        let found = self.labelled([format!("{CLUSTER}={}", self.cluster), keys::NODE_GROUP.into()]).await?;
        let container = |summary: ContainerSummary| {
            let (mut labels, name) = (summary.labels?, summary.names?.into_iter().next()?);
            let (group, image) = (labels.remove(keys::NODE_GROUP)?, labels.remove(IMAGE));
            let origin = labels.get(ORIGIN).and_then(|text| Origin::read(text));
            let state = match summary.state? {
                ContainerSummaryStateEnum::CREATED => InstanceState::Creating,
                ContainerSummaryStateEnum::REMOVING => InstanceState::Deleting,
                ContainerSummaryStateEnum::EXITED | ContainerSummaryStateEnum::DEAD => InstanceState::Preempted,
                _ => InstanceState::Running,
            };
            let id = InstanceId::new(&self.provider_id(&group, name.trim_start_matches('/')));
            let created = summary.created.and_then(|at| jiff::Timestamp::from_second(at).ok()).map(Into::into);
            Some(Container {
                id: summary.id?,
                group: group.into(),
                instance: Instance { id, state, created },
                origin,
                image,
            })
        };
        Ok(found.into_iter().filter_map(container).collect())
    }

    /// Returns `None` if the engine has no such image. Nothing is pulled.
    pub async fn image_id(&self, name: &str) -> Result<Option<String>, CloudError> {
        // The name becomes part of a path.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:@".contains(c);
        if !name
            .split('/')
            .all(|part| part.starts_with(|c: char| c.is_ascii_alphanumeric()) && part.chars().all(is_plain))
        {
            return Ok(None);
        }
        match self.docker.inspect_image(name, None::<InspectImageOptions>).await {
            Err(bollard::errors::Error::DockerResponseServerError { status_code: 400 | 404, .. }) => Ok(None),
            found => Ok(found.map_err(describe)?.id),
        }
    }

    pub async fn prepare(&self, image: &str) -> Result<NodeSetup, CloudError> {
        let control_plane = self.control_plane().await?;
        let (blueprint, bootstrap) =
            tokio::try_join!(self.blueprint(&control_plane, image), self.create_token(&control_plane))?;
        Ok(NodeSetup { blueprint, bootstrap })
    }

    /// Makes a bootstrap token that lasts as long as a node may take to register.
    async fn create_token(&self, control_plane: &str) -> Result<BootstrapToken, CloudError> {
        let command = ["kubeadm", "token", "create", "--ttl=15m", "--print-join-command"].map(String::from);
        let exec = ExecConfig { cmd: Some(command.into()), attach_stdout: Some(true), ..Default::default() };
        let exec = self.docker.create_exec(control_plane, exec).await.map_err(describe)?;
        let printed: String = match self.docker.start_exec(&exec.id, None).await.map_err(describe)? {
            StartExecResults::Attached { output, .. } => {
                output.map_ok(|part| part.to_string()).try_collect().await.map_err(describe)?
            }
            StartExecResults::Detached => String::new(),
        };
        // What it printed may hold the token, so the message leaves that out.
        BootstrapToken::from_join_command(&printed)
            .ok_or_else(|| rejected("`kubeadm token create` failed in the control plane's container"))
    }

    /// A container like the control plane's, with its network, mounts and rights, but not its published ports.
    async fn blueprint(&self, control_plane: &str, image: &str) -> Result<ContainerCreateBody, CloudError> {
        let model = self.docker.inspect_container(control_plane, None).await.map_err(describe)?;
        let (config, host) = (model.config.unwrap_or_default(), model.host_config.unwrap_or_default());
        Ok(ContainerCreateBody {
            image: Some(image.into()),
            labels: Some([(IMAGE.into(), image.into())].into()),
            entrypoint: Some(["sh", "-c", include_str!("join.sh"), "join"].map(String::from).into()),
            cmd: Some(config.entrypoint.into_iter().chain(config.cmd).flatten().collect()),
            env: config.env,
            tty: config.tty,
            volumes: config.volumes,
            host_config: Some(HostConfig { port_bindings: None, restart_policy: None, ..host }),
            ..Default::default()
        })
    }

    /// `join` is the node's configuration for kubeadm.
    pub async fn start(
        &self,
        setup: &NodeSetup,
        group: &Name,
        origin: Option<&Origin>,
        name: &str,
        join: &serde_json::Value,
    ) -> Result<(), CloudError> {
        let (cluster, mut blueprint) = (self.cluster.as_str(), setup.blueprint.clone());
        let labels = [(CLUSTER, cluster), (keys::NODE_GROUP, group), (KIND_CLUSTER, cluster), (KIND_ROLE, "worker")];
        let labels = labels.map(|(key, value)| (key.into(), value.into()));
        let origin = origin.map(|origin| (ORIGIN.into(), origin.text()));
        blueprint.labels.get_or_insert_default().extend(labels.into_iter().chain(origin));
        blueprint.hostname = Some(name.into());
        blueprint.env.get_or_insert_default().push(format!("PLIMSOLL_JOIN={join}"));
        let options = CreateContainerOptions { name: Some(name.into()), ..Default::default() };
        let created = self.docker.create_container(Some(options), blueprint).await.map_err(describe)?;
        self.docker.start_container(&created.id, None).await.map(drop).map_err(describe)
    }

    pub async fn remove(&self, container: &Container) -> Result<(), CloudError> {
        let with_volumes = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        match self.docker.remove_container(&container.id, Some(with_volumes)).await {
            Err(bollard::errors::Error::DockerResponseServerError { status_code: 404, .. }) => Ok(()),
            result => result.map_err(describe),
        }
    }

    async fn control_plane(&self) -> Result<String, CloudError> {
        let found = self.labelled([format!("{KIND_CLUSTER}={}", self.cluster), format!("{KIND_ROLE}=control-plane")]);
        let mut running = found.await?.into_iter().filter(|it| it.state == Some(ContainerSummaryStateEnum::RUNNING));
        running.find_map(|container| container.id).ok_or_else(|| {
            rejected(format!(
                "this Docker Engine runs no control plane of the cluster {}; check DOCKER_HOST",
                self.cluster
            ))
        })
    }

    async fn labelled(&self, labels: [String; 2]) -> Result<Vec<ContainerSummary>, CloudError> {
        let filters = Some(HashMap::from([("label".into(), labels.into())]));
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        self.docker.list_containers(Some(options)).await.map_err(describe)
    }
}

fn describe(error: bollard::errors::Error) -> CloudError {
    match error {
        bollard::errors::Error::DockerResponseServerError { status_code, message } => {
            let message = format!("Docker refused: {}", excerpt(&message));
            if status_code < 500 { rejected(message) } else { uncertain(message) }
        }
        error => uncertain(format!("cannot reach the Docker Engine: {}", root_cause(&error))),
    }
}
