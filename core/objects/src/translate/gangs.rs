//! PodGroups of every scheduler, ProvisioningRequests, and the ways in which a pod names them.

use std::time::Duration;

use plimsoll_model::{Kind, Name, Object, ObjectKey, PodGroup, PodGroupRef, ProvisioningRequest};

use super::annotations::{CONSUMES_REQUEST, GANG_TOPOLOGY_KEY, VOLCANO_GROUP};
use super::capacity::{FullCondition, Reference, conditions};
use super::{Metadata, View, volcano};
use crate::json::{Map, Problem, Result, Scalar, each, views};

const COSCHEDULING_LABEL: &str = "scheduling.x-k8s.io/pod-group";
/// Kueue can turn this entry of `provisioningClassDetails` into a node selector.
pub(crate) const TOPOLOGY_VALUE: &str = "topologyValue";

views! {
    /// A pod's `schedulingGroup` or `workloadRef`.
    pub(super) struct NativeRef<'a> {
        pod_group_name: Scalar<'a>,
        name: Scalar<'a>,
        pod_group: Scalar<'a>,
        pod_group_replica_key: Scalar<'a>,
    }

    pub(super) struct PodGroupView<'a> {
        metadata: Metadata<'a>,
        spec: GroupSpec<'a>,
        status: GroupStatus<'a>,
    }

    struct GroupStatus<'a> {
        phase: Scalar<'a>,
    }

    struct GroupSpec<'a> {
        min_member: Scalar<'a>,
        min_resources: Map<'a>,
        queue: Scalar<'a>,
        scheduling_policy: Policy<'a>,
        scheduling_constraints: Constraints<'a>,
        pod_groups: Vec<InnerGroup<'a>>,
    }

    struct InnerGroup<'a> {
        name: Scalar<'a>,
        policy: Policy<'a>,
    }

    struct Policy<'a> {
        gang: GangPolicy<'a>,
    }

    struct GangPolicy<'a> {
        min_count: Scalar<'a>,
    }

    struct Constraints<'a> {
        topology: Vec<Topology<'a>>,
    }

    struct Topology<'a> {
        key: Scalar<'a>,
    }

    pub(super) struct RequestView<'a> {
        metadata: Metadata<'a>,
        spec: RequestSpec<'a>,
        status: RequestStatus<'a>,
    }

    struct RequestSpec<'a> {
        provisioning_class_name: Scalar<'a>,
        parameters: Parameters<'a>,
        pod_sets: Vec<PodSet<'a>>,
    }

    struct Parameters<'a> {
        no_retry: Scalar<'a>,
        processor_instance: Scalar<'a>,
        topology_key: Scalar<'a>,
        #[serde(rename = "ValidUntilSeconds")]
        valid_until_seconds: Scalar<'a>,
    }

    struct PodSet<'a> {
        pod_template_ref: Reference<'a>,
        count: Scalar<'a>,
    }

    struct RequestStatus<'a> {
        conditions: Vec<FullCondition<'a>>,
        provisioning_class_details: Map<'a>,
    }
}

pub(super) fn pod_group(
    metadata: &Metadata<'_>,
    group: &NativeRef<'_>,
    workload: &NativeRef<'_>,
) -> Option<PodGroupRef> {
    let named = [
        (Kind::NativePodGroup, Some(&group.pod_group_name)),
        (Kind::NativeWorkload, Some(&workload.name)),
        (Kind::CoschedulingPodGroup, metadata.labels.get(COSCHEDULING_LABEL)),
        (Kind::VolcanoPodGroup, VOLCANO_GROUP.iter().find_map(|key| metadata.annotations.get(key))),
    ];
    let (kind, name) = named.into_iter().find_map(|(kind, name)| Some((kind, name?.stated_name()?)))?;
    Some(PodGroupRef { kind, name, part: (workload.pod_group.name(), workload.pod_group_replica_key.name()) })
}

pub(super) fn consumed_request(metadata: &Metadata<'_>) -> Option<Name> {
    CONSUMES_REQUEST.iter().find_map(|key| metadata.annotations.get(key)?.stated_name())
}

pub(super) fn annotated_topology(metadata: &Metadata<'_>) -> Option<Name> {
    metadata.annotations.get(GANG_TOPOLOGY_KEY)?.stated_name()
}

impl View for PodGroupView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, kind: Kind, key: ObjectKey) -> Result<Object> {
        let Self { metadata, spec, status } = self;
        let only = |count: Option<u32>| vec![(Name::default(), count.unwrap_or(0))];
        let minimums = match kind {
            Kind::NativeWorkload => each("spec.podGroups", &spec.pod_groups, |own| {
                Ok((own.name.required("name")?, own.policy.gang.min_count.count("policy.gang.minCount")?.unwrap_or(0)))
            })?,
            Kind::NativePodGroup => {
                only(spec.scheduling_policy.gang.min_count.count("spec.schedulingPolicy.gang.minCount")?)
            }
            _ => only(spec.min_member.count("spec.minMember")?),
        };
        let stated = spec.scheduling_constraints.topology.iter().find_map(|own| own.key.stated_name());
        let (created, topology_key) =
            (metadata.created()?.unwrap_or_default(), stated.or_else(|| annotated_topology(metadata)));
        let entry = volcano::queue_entry(metadata, &status.phase, &spec.queue, &spec.min_resources);
        let entry = entry.filter(|_| kind == Kind::VolcanoPodGroup);
        Ok(Object::PodGroup(PodGroup { kind, key, created, minimums, topology_key, entry }))
    }
}

impl View for RequestView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        let (Self { metadata, spec, status }, parameters) = (self, &self.spec.parameters);
        let pod_sets = each("spec.podSets", &spec.pod_sets, |set| {
            let count = set.count.required_number("count", 1..=u32::MAX)?;
            Ok((set.pod_template_ref.name.required("podTemplateRef.name")?, count))
        })?;
        if pod_sets.is_empty() {
            return Err(Problem::new("spec.podSets", "needs at least one set"));
        }
        let valid_for = parameters.valid_until_seconds.count("spec.parameters.ValidUntilSeconds");
        Ok(Object::ProvisioningRequest(Box::new(ProvisioningRequest {
            key,
            version: metadata.resource_version.to_string(),
            created: metadata.created()?,
            class: spec.provisioning_class_name.required("spec.provisioningClassName")?,
            pod_sets,
            no_retry: parameters.no_retry.is("true"),
            processor_instance: parameters.processor_instance.name(),
            mistake: valid_for.as_ref().err().map(ToString::to_string),
            valid_for: valid_for.ok().flatten().map(|seconds| Duration::from_secs(seconds.into())),
            topology_key: parameters.topology_key.stated_name().or_else(|| annotated_topology(metadata)),
            topology_value: status.provisioning_class_details.get(TOPOLOGY_VALUE).and_then(Scalar::stated_name),
            conditions: conditions(&status.conditions)?,
        })))
    }
}
