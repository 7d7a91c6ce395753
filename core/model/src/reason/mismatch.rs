use serde::{Deserialize, Serialize};

use crate::{Kind, Name, Taint, format_amount};

/// The scheduling rule that keeps a pod off a node, with the values.
#[derive(
    Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
pub enum Mismatch {
    #[error("not enough {resource}: it requests {} and {} is free", format_amount(resource, *wanted), format_amount(resource, *free))]
    #[strum(serialize = "InsufficientResource")]
    Resource { resource: Name, wanted: i64, free: i64 },
    #[error("it does not tolerate the taint {0}")]
    Taint(Taint),
    #[error("the node is cordoned")]
    Cordoned,
    #[error("it needs a node with {0}")]
    NodeAffinity(String),
    #[error("host port {0} is taken")]
    HostPort(String),
    #[error("it must share a {topology_key} with pods that match {selector}")]
    PodAffinity { topology_key: Name, selector: String },
    #[error("it must not share a {topology_key} with pods that match {selector}")]
    PodAntiAffinity { topology_key: Name, selector: String },
    #[error("a pod in the same {topology_key} has an anti-affinity to pods that match {selector}")]
    #[strum(serialize = "PodAntiAffinity")]
    RepelledByPod { topology_key: Name, selector: String },
    #[error("its spread over {topology_key} would pass maxSkew {max_skew}")]
    #[strum(serialize = "TopologySpread")]
    Spread { topology_key: Name, max_skew: u32 },
    #[error("it spreads over {0}, a label that the node lacks")]
    #[strum(serialize = "TopologySpread")]
    MissingTopology(Name),
    #[error("its volume needs a node with {0}")]
    VolumeAffinity(String),
    #[error("the node can attach no more volumes of {0}")]
    AttachLimit(Name),
    #[error("another pod is using its ReadWriteOncePod claim {0}")]
    ClaimInUse(Name),
    #[error("another pod on the node is using {0}")]
    #[strum(serialize = "ClaimInUse")]
    DiskInUse(Name),
    #[error("its claim {claim} {problem}")]
    #[strum(serialize = "UnusableClaim")]
    Claim { claim: Name, problem: ClaimProblem },
    /// It has an entry for each alternative of the request.
    #[error("its claim {claim} gets no devices: {}", list_shortages(requests))]
    #[strum(serialize = "InsufficientDevices")]
    Devices { claim: Name, requests: Vec<(Name, DeviceShortage)> },
    #[error("its claim {claim} {problem}")]
    #[strum(serialize = "UnusableResourceClaim")]
    ResourceClaim { claim: Name, problem: Box<ResourceClaimProblem> },
    #[error("it uses {0}, which Plimsoll does not model")]
    #[strum(serialize = "NotModelled")]
    Unmodelled(Name),
}

/// Why a PersistentVolumeClaim keeps its pod off every node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error, Serialize, Deserialize)]
pub enum ClaimProblem {
    #[error("was not found")]
    NotFound,
    #[error("is being deleted")]
    Deleting,
    #[error("is bound to a volume that was not found")]
    VolumeNotFound,
    #[error("is unbound and has no storage class that exists")]
    NoClass,
    #[error("is not bound yet")]
    Unbound,
    #[error("has no available volume, and its class makes none")]
    NoVolume,
    #[error("is made anew for each pod, in a place that its class chooses without regard to the pod")]
    PlacedBeforePod,
}

/// Why a node's devices do not meet one request. The text follows the request's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum DeviceShortage {
    #[error("needs a device of the class {0}, and the node has none")]
    NoneOfClass(Name),
    #[error("has the selector `{0}`, which no device of its class matches")]
    Selector(Name),
    #[error("does not tolerate the device taint {0}")]
    Taint(Taint),
    #[error("needs a capacity that no matching device can give")]
    Capacity,
    #[error("needs {wanted} and can have {free} of the {matching} that {}", if *matching == 1 { "matches" } else { "match" })]
    TooFew { wanted: u32, free: u32, matching: u32 },
    #[error("needs all devices, and a pool is not fully published")]
    IncompletePool,
    #[error("finds no devices that meet the constraint on {0}")]
    Constraint(Name),
    #[error("cannot be met together with the pod's other requests")]
    Together,
}

fn list_shortages(requests: &[(Name, DeviceShortage)]) -> String {
    let each: Vec<_> = requests.iter().map(|(name, shortage)| format!("the request {name} {shortage}")).collect();
    each.join("; ")
}

/// Why a ResourceClaim keeps its pod off a node, whichever devices are free.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error, Serialize, Deserialize)]
pub enum ResourceClaimProblem {
    #[error("cannot be known, since Plimsoll cannot read {0} objects")]
    Unreadable(Kind),
    #[error("was not found")]
    NotFound,
    #[error("is made from the ResourceClaimTemplate {0}, which was not found")]
    NoTemplate(Name),
    #[error("is being deleted")]
    Deleting,
    #[error("has as many consumers as a claim can have")]
    Full,
    #[error("has the request {request} for the DeviceClass {class}, which was not found")]
    NoClass { request: Name, class: Name },
    #[error("has the request {request} with the selector `{selector}`, which cannot be evaluated: {error}")]
    Selector { request: Name, selector: Name, error: Name },
    #[error("is shared or already allocated, and its devices need {0}")]
    Allocated(Name),
    #[error("has too many combinations of devices to try")]
    TooComplex,
}

impl Mismatch {
    pub fn code(&self) -> &'static str {
        self.into()
    }

    pub fn remedy(&self) -> String {
        match self {
            Self::Resource { resource, free: 0, .. } => format!("add a group whose nodes have {resource} to spare"),
            Self::Resource { resource, wanted, free } => {
                let short = format_amount(resource, wanted.saturating_sub(*free));
                format!("request {short} less {resource}, or add a group with larger nodes")
            }
            Self::Taint(taint) => format!("give the pod a toleration for {taint}"),
            Self::Cordoned => "uncordon the node".into(),
            Self::NodeAffinity(needed) => format!("give a group the labels for {needed}, or relax the pod's selector"),
            Self::HostPort(port) => format!("use another host port than {port}"),
            Self::PodAffinity { selector, .. } => format!("make room beside a pod that matches {selector}"),
            Self::PodAntiAffinity { topology_key, .. } | Self::RepelledByPod { topology_key, .. } => {
                format!("add a group in another {topology_key}, or make the anti-affinity a preference")
            }
            Self::Spread { topology_key, .. } => {
                format!("let a group grow in the emptiest {topology_key}, or raise maxSkew")
            }
            Self::MissingTopology(key) => format!("give the group the label {key}"),
            Self::VolumeAffinity(needed) => format!("add a group with {needed}, or move the volume"),
            Self::AttachLimit(_) => "add a group whose nodes can attach more volumes".into(),
            Self::ClaimInUse(_) => "stop the other pod, or give this one a claim of its own".into(),
            Self::DiskInUse(_) => "stop the other pod, or give this one a disk of its own".into(),
            Self::Claim { problem: ClaimProblem::PlacedBeforePod, .. } => {
                "use a storage class with volumeBindingMode: WaitForFirstConsumer".into()
            }
            Self::Claim { claim, .. } => format!("see `kubectl describe pvc {claim}`"),
            Self::Devices { requests, .. } => match requests.first() {
                Some((_, DeviceShortage::Taint(taint))) => format!("give the request a toleration for {taint}"),
                Some((_, DeviceShortage::NoneOfClass(_))) => {
                    "add a group with such devices, or declare a group's with plimsoll.dev/devices".into()
                }
                _ => "add a group with such devices, or relax the request".into(),
            },
            Self::ResourceClaim { problem, .. } => match **problem {
                ResourceClaimProblem::Unreadable(_) => "let Plimsoll list and watch the kinds of resource.k8s.io",
                ResourceClaimProblem::Selector { .. } => {
                    "correct the selector, or declare the attribute that it reads with plimsoll.dev/devices"
                }
                ResourceClaimProblem::Allocated(_) => "give each pod a claim of its own, from a ResourceClaimTemplate",
                ResourceClaimProblem::TooComplex => "give the claim fewer alternatives or constraints",
                _ => "see `kubectl get resourceclaims,resourceclaimtemplates,deviceclasses`",
            }
            .into(),
            Self::Unmodelled(_) => "size the group for this pod yourself, with its minimum size".into(),
        }
    }
}
