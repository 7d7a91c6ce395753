//! The node that an instance type becomes with the copied group's template.

use plimsoll_model::{InstanceType, Labels, ec2_type_labels, keys};
use plimsoll_provider::Machine;

use crate::api::{self, Image, Nodegroup};
use crate::describe::{disk, most_pods, with_network};
use crate::open::source::Source;

/// How the pod limit follows from the type. The copied group's limit is for its own types, and tells which it is.
#[derive(Clone, Copy)]
pub enum PodLimit {
    /// A pod for each of the VPC CNI's addresses, up to EKS's usual cap or the user's own.
    Addresses(Option<i64>),
    /// The same without the first interface, as with the VPC CNI's custom networking.
    OtherSubnets,
    /// More than there are addresses for, so the cluster has prefix delegation, IPv6 or another CNI.
    Fixed(i64),
}

impl PodLimit {
    pub fn of(source: &Source, own_types: &[&api::InstanceType]) -> Self {
        let kubelet = &source.user_data.kubelet;
        let least = |limit: Self| own_types.iter().map(|own| limit.for_type(own)).min();
        match kubelet.max_pods.filter(|most| *most > 0) {
            // The formula is not evaluated, so the estimate errs low until a real node corrects it.
            None if kubelet.has_pod_formula => Self::OtherSubnets,
            None => Self::Addresses(None),
            most if most == least(Self::Addresses(None)) => Self::Addresses(None),
            most if most == least(Self::OtherSubnets) => Self::OtherSubnets,
            Some(most) if !own_types.is_empty() && own_types.iter().all(|own| most > own.addressable_pods(0)) => {
                Self::Fixed(most)
            }
            most => Self::Addresses(most),
        }
    }

    fn for_type(self, found: &api::InstanceType) -> i64 {
        match self {
            Self::Addresses(most) => found.addressable_pods(0).min(most.unwrap_or(most_pods(&found.size))),
            Self::OtherSubnets => found.addressable_pods(1).min(most_pods(&found.size)),
            // Only Nitro types take prefixes, which hold 16 addresses each.
            Self::Fixed(most) if found.is_nitro => most.min((found.addressable_pods(0) - 2).saturating_mul(16)),
            Self::Fixed(most) => most.min(found.addressable_pods(0)),
        }
    }
}

/// Returns the type without offerings, unless it is too small to hold a pod.
pub fn describe(
    found: &api::InstanceType,
    source: &Source,
    image: &Image,
    limit: PodLimit,
    region: &str,
) -> Option<InstanceType> {
    let (spec, kubelet, pods) = (&source.template.spec, &source.user_data.kubelet, limit.for_type(found));
    let mut size = with_network(found, false)
        .with(keys::PODS, pods)
        .with(keys::EPHEMERAL_STORAGE, disk(spec, Some(image), &Nodegroup::default()).saturating_mul(1 << 30))
        .with("vpc.amazonaws.com/efa", spec.fabric_adapters);
    size.cpu = spec.cpus.map_or(size.cpu, |cpus| cpus.saturating_mul(1000));
    let (instance_type, arch, os) = (found.name.clone(), found.arch.into(), "linux".into());
    let machine = Machine { instance_type, arch, os, region: region.into(), size, ..Default::default() };

    // Bottlerocket reserves memory by the pod limit, and EKS's images by the addresses.
    let mut reserved =
        machine.eks_reserved(if source.user_data.is_bottlerocket() { pods } else { found.addressable_pods(0) });
    for (resource, amount) in kubelet.kube_reserved.iter().filter(|(_, amount)| *amount > 0) {
        reserved.set(resource, amount);
    }
    reserved.add(&kubelet.system_reserved);
    let mut node = machine.template(&reserved);
    node.labels =
        node.labels.merged(&ec2_type_labels(&found.name, &found.size)?).merged(&found.labels).merged(&gpu(found));

    let devices = spec.volumes.iter().chain(&image.volumes).map(|volume| &volume.device);
    let attached = devices.collect::<std::collections::BTreeSet<_>>().len().max(1) as i64;
    let free = found.attachments.map(|most| u32::try_from(most - attached).unwrap_or(0));
    node.attach_limits.extend(free.map(|free| ("ebs.csi.aws.com".into(), free)));
    let addresses = match limit {
        PodLimit::Addresses(_) => pods.try_into().unwrap_or(0),
        PodLimit::OtherSubnets if !kubelet.has_pod_formula => 1,
        _ => 0,
    };
    let holds_pods = node.allocatable.cpu > 0 && node.allocatable.memory > 0 && pods > 2;
    let (name, quota) = (found.name.as_str().into(), quota(found.family()).into());
    holds_pods.then_some(InstanceType { name, node, quota, addresses, offerings: Vec::new() })
}

/// These say that a GPU is coming before its device plugin has started.
fn gpu(found: &api::InstanceType) -> Labels {
    let name = found.labels.get("karpenter.k8s.aws/instance-gpu-name").filter(|_| found.size.get(keys::NVIDIA_GPU) > 0);
    let labels =
        |name| [("k8s.amazonaws.com/accelerator", format!("nvidia-{name}")), ("nvidia.com/gpu.present", "true".into())];
    name.into_iter().flat_map(labels).collect()
}

/// Returns the class of EC2's vCPU quotas that the family counts against.
fn quota(family: &str) -> &str {
    match family.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default() {
        "g" | "gr" | "vt" => "g",
        class @ ("dl" | "f" | "hpc" | "inf" | "p" | "trn" | "u" | "x") => class,
        _ => "standard",
    }
}
