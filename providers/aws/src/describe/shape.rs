//! The smallest node that a group may launch.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_autoscaling::types::{
    AcceleratorManufacturer, AutoScalingGroup, InstanceRequirements, LaunchTemplateSpecification,
};
use futures::future::join_all;
use plimsoll_model::{CloudError, NodeTemplate, Resources, keys};
use plimsoll_provider::{Lookup, Machine, Pending, rejected};
use tokio::time::Instant;

use crate::api::group::{launch_template, name_and_version, overrides};
use crate::api::{AutoScaling, Image, InstanceType, LaunchSpec, Nodegroup, Requirements, Signed, Volume};

/// The root volume of EKS's images.
const DEFAULT_DISK_GIBIBYTES: i64 = 20;

pub struct Shapes {
    region: String,
    configurations: Lookup<String, LaunchSpec>,
    /// The key is the template and its version. A numbered version never changes; `$Default` and `$Latest` do.
    numbered: Lookup<(String, String), LaunchSpec>,
    moving: Lookup<(String, String), LaunchSpec>,
    images: Lookup<String, Image>,
    types: Lookup<String, InstanceType>,
}

pub struct Shape {
    pub template: NodeTemplate,
    /// Every type that may be launched, in the group's order. Empty if AWS picks them by attributes.
    pub types: Vec<String>,
    pub windows: bool,
    /// The launch template or configuration itself asks for spot instances.
    pub spot: bool,
}

pub enum Unknown {
    Pending,
    Failed(CloudError),
}

impl From<Pending> for Unknown {
    fn from(_: Pending) -> Self {
        Self::Pending
    }
}

impl From<CloudError> for Unknown {
    fn from(error: CloudError) -> Self {
        Self::Failed(error)
    }
}

impl Shapes {
    pub fn new(scaling: &Arc<AutoScaling>, signed: &Arc<Signed>) -> Self {
        let day = Duration::from_hours(24);
        let template = |api: Arc<Signed>, (template, version): (String, String)| async move {
            Ok(api.launch_template(&template, &version, false).await?.spec)
        };
        Self {
            region: scaling.region().into(),
            configurations: Lookup::new(scaling, Duration::from_hours(1), |api, name: String| async move {
                api.launch_configuration(&name).await
            }),
            numbered: Lookup::new(signed, day, template),
            moving: Lookup::new(signed, Duration::from_secs(50), template),
            images: Lookup::new(signed, day, |api, id: String| async move { api.image(&id).await }),
            types: Lookup::new(signed, day, |api, name: String| async move { api.instance_type(&name).await }),
        }
    }

    pub async fn of(
        &self,
        group: &AutoScalingGroup,
        nodegroup: &Nodegroup,
        deadline: Instant,
    ) -> Result<Shape, Unknown> {
        let specs = self.specs(group, deadline).await?;
        let machines = join_all(specs.iter().map(|spec| self.machine(spec, nodegroup, deadline))).await;
        let machines = machines.into_iter().collect::<Result<Vec<_>, _>>()?;
        // A group's first zone is used for all its new nodes, as in Cluster Autoscaler.
        let zone = group.availability_zones().first().cloned().unwrap_or_default();
        let templates = machines.iter().map(|(machine, reserved)| {
            Machine { region: self.region.clone(), zone: zone.clone(), ..machine.clone() }.template(reserved)
        });
        let mut template = templates.reduce(common_part).unwrap_or_default();
        template.labels = template.labels.with("topology.ebs.csi.aws.com/zone", zone);
        if let [zone_id] = group.availability_zone_ids() {
            template.labels = template.labels.with("topology.k8s.aws/zone-id", zone_id.as_str());
        }
        Ok(Shape {
            template,
            types: specs.iter().map(|spec| spec.instance_type.clone()).collect::<Option<_>>().unwrap_or_default(),
            windows: machines.iter().any(|(machine, _)| machine.os == "windows"),
            spot: specs.iter().any(|spec| spec.spot),
        })
    }

    /// Returns one spec for each kind of instance that the group may launch.
    async fn specs(&self, group: &AutoScalingGroup, deadline: Instant) -> Result<Vec<LaunchSpec>, Unknown> {
        let Some(template) = launch_template(group) else {
            let name = group.launch_configuration_name().ok_or_else(|| rejected("the group has no launch template"))?;
            return Ok(vec![self.configurations.get(name.into(), deadline).await??]);
        };
        let mut specs = Vec::new();
        for choice in overrides(group) {
            let base = self.template(choice.launch_template_specification().unwrap_or(template), deadline).await?;
            let mut spec = LaunchSpec { image: choice.image_id.clone().or(base.image.clone()), ..base };
            if choice.instance_type.is_some() || choice.instance_requirements.is_some() {
                spec.instance_type = choice.instance_type.clone();
                spec.requirements = choice.instance_requirements().map(requirements);
            }
            specs.push(spec);
        }
        if specs.is_empty() {
            specs.push(self.template(template, deadline).await?);
        }
        Ok(specs)
    }

    pub async fn template(
        &self,
        template: &LaunchTemplateSpecification,
        deadline: Instant,
    ) -> Result<LaunchSpec, Unknown> {
        let (name, version) = name_and_version(template);
        let lookup = if version.starts_with('$') { &self.moving } else { &self.numbered };
        Ok(lookup.get((name.into(), version.into()), deadline).await??)
    }

    /// The machine, and what its kubelet reserves.
    async fn machine(
        &self,
        spec: &LaunchSpec,
        nodegroup: &Nodegroup,
        deadline: Instant,
    ) -> Result<(Machine, Resources), Unknown> {
        // The image only refines the answer, and a template may name a parameter in its place.
        let image = match spec.image.as_ref().filter(|image| image.starts_with("ami-")) {
            Some(id) => self.images.get(id.clone(), deadline).await?.ok(),
            None => None,
        };
        let ami_type = nodegroup.ami_type.as_deref().unwrap_or_default();
        let windows = ami_type.starts_with("WINDOWS") || image.as_ref().is_some_and(|image| image.windows);
        let (arch, mut size) = match (&spec.instance_type, &spec.requirements) {
            (Some(name), _) => {
                let found = self.types.get(name.clone(), deadline).await??;
                (found.arch, with_network(&found, windows))
            }
            (None, Some(least)) => (image.as_ref().map_or("", |image| image.arch), least_size(least)),
            (None, None) => return Err(rejected("the launch template names no instance type").into()),
        };
        // EKS caps the pod limit of managed node groups, and still reserves memory for every address.
        let addresses = size.get(keys::PODS);
        size.set(keys::PODS, addresses.min(most_pods(&size)));
        size.set("vpc.amazonaws.com/efa", spec.fabric_adapters);
        if let Some(cpus) = spec.cpus {
            size.set(keys::CPU, cpus.saturating_mul(1000));
        }
        let disk = disk(spec, image.as_ref(), nodegroup);
        let machine = Machine {
            instance_type: spec.instance_type.clone().unwrap_or_default(),
            arch: arch.into(),
            os: if windows { "windows" } else { "linux" }.into(),
            size: size.with(keys::EPHEMERAL_STORAGE, disk.saturating_mul(1 << 30)),
            ..Default::default()
        };
        let reserved = machine.eks_reserved(addresses);
        Ok((machine, reserved))
    }
}

/// What both nodes are sure to have.
fn common_part(a: NodeTemplate, b: NodeTemplate) -> NodeTemplate {
    let least = |a: &Resources, b: &Resources| a.iter().map(|(name, amount)| (name, amount.min(b.get(name)))).collect();
    NodeTemplate {
        labels: a.labels.filtered(|key, value| b.labels.lookup(key) == Some(value)),
        allocatable: least(&a.allocatable, &b.allocatable),
        capacity: a.capacity.zip(b.capacity).map(|(a, b)| least(&a, &b)),
        ..Default::default()
    }
}

/// The type's size with the pods that the VPC CNI has addresses for, and what the VPC resource controller adds.
pub fn with_network(found: &InstanceType, windows: bool) -> Resources {
    let (size, spare) = (found.size.clone(), found.pods_per_interface());
    if windows {
        return size.with(keys::PODS, spare).with("vpc.amazonaws.com/PrivateIPv4Address", spare);
    }
    // No API gives the number of branch interfaces. These are the usual ones for each size.
    let branches = match size.cpu / 1000 {
        _ if !found.is_nitro || found.is_burstable => 0,
        ..2 => 4,
        2..4 => 9,
        4..8 => 18,
        8..16 => 38,
        16..64 => 54,
        64.. => 107,
    };
    size.with(keys::PODS, found.addressable_pods(0)).with("vpc.amazonaws.com/pod-eni", branches)
}

pub fn most_pods(size: &Resources) -> i64 {
    if size.cpu > 30_000 { 250 } else { 110 }
}

fn least_size(least: &Requirements) -> Resources {
    let cpus = least.cpus.max(1);
    // The pod limits of the usual medium, large and xlarge types.
    let pods = match cpus {
        1 => 8,
        2 => 29,
        _ => 58,
    };
    Resources::new(cpus.saturating_mul(1000), least.mebibytes.saturating_mul(1 << 20))
        .with(keys::PODS, pods)
        .with(keys::NVIDIA_GPU, least.nvidia_gpus)
}

fn requirements(wanted: &InstanceRequirements) -> Requirements {
    let only_nvidia = wanted.accelerator_manufacturers() == [AcceleratorManufacturer::Nvidia];
    let accelerators = wanted.accelerator_count().and_then(|count| count.min).unwrap_or(1).max(1);
    Requirements {
        cpus: wanted.v_cpu_count().and_then(|count| count.min).unwrap_or(0).into(),
        mebibytes: wanted.memory_mib().and_then(|memory| memory.min).unwrap_or(0).into(),
        nvidia_gpus: if only_nvidia { accelerators.into() } else { 0 },
    }
}

/// The size of the volume that the kubelet uses, in GiB.
pub fn disk(spec: &LaunchSpec, image: Option<&Image>, nodegroup: &Nodegroup) -> i64 {
    let holds_data = |device: &str| match image {
        Some(image) => device == image.data_device,
        None if nodegroup.ami_type.as_ref().is_some_and(|kind| kind.starts_with("BOTTLEROCKET")) => {
            device == "/dev/xvdb"
        }
        None => ["/dev/xvda", "/dev/sda1"].contains(&device),
    };
    let size = |volumes: &[Volume]| Some(volumes.iter().find(|volume| holds_data(&volume.device))?.gibibytes);
    size(&spec.volumes).or(nodegroup.disk_size).or_else(|| size(&image?.volumes)).unwrap_or(DEFAULT_DISK_GIBIBYTES)
}
