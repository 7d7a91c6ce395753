//! CapacityBuffers, CapacityQuotas and PodTemplates.

use plimsoll_model::{
    ACTIVE_CAPACITY, CapacityBuffer, CapacityQuota, Conditions, Kind, NamedTemplate, Object, ObjectKey, Owner,
    StatusCondition,
};

use super::pod::TemplateView;
use super::{LabelSelector, Metadata, View, selector, stated};
use crate::json::{At, Map, Problem, Result, Scalar, each, views};

views! {
    pub(super) struct PodTemplateView<'a> {
        metadata: Metadata<'a>,
        template: TemplateView<'a>,
    }

    pub(super) struct BufferView<'a> {
        metadata: Metadata<'a>,
        spec: BufferSpec<'a>,
        status: BufferStatus<'a>,
    }

    struct BufferSpec<'a> {
        provisioning_strategy: Scalar<'a>,
        pod_template_ref: Reference<'a>,
        scalable_ref: Reference<'a>,
        replicas: Scalar<'a>,
        percentage: Scalar<'a>,
        limits: Map<'a>,
    }

    struct BufferStatus<'a> {
        replicas: Scalar<'a>,
        pod_template_generation: Scalar<'a>,
        conditions: Vec<FullCondition<'a>>,
    }

    pub(super) struct Reference<'a> {
        api_group: Scalar<'a>,
        kind: Scalar<'a>,
        pub name: Scalar<'a>,
    }

    pub(super) struct CapacityQuotaView<'a> {
        metadata: Metadata<'a>,
        spec: QuotaSpec<'a>,
        status: QuotaStatus<'a>,
    }

    struct QuotaSpec<'a> {
        selector: Option<LabelSelector<'a>>,
        limits: Amounts<'a>,
    }

    struct QuotaStatus<'a> {
        used: Amounts<'a>,
        conditions: Vec<FullCondition<'a>>,
    }

    struct Amounts<'a> {
        resources: Map<'a>,
    }

    /// A condition that is written back, and so keeps its message.
    pub(super) struct FullCondition<'a> {
        r#type: Scalar<'a>,
        status: Scalar<'a>,
        reason: Scalar<'a>,
        message: Scalar<'a>,
        last_transition_time: Scalar<'a>,
    }
}

pub(super) fn conditions(all: &[FullCondition<'_>]) -> Result<Conditions> {
    let condition = |own: &FullCondition<'_>| {
        Ok(StatusCondition {
            kind: own.r#type.name(),
            holds: own.status.is("true"),
            reason: own.reason.name(),
            message: own.message.to_string(),
            since: own.last_transition_time.parsed("lastTransitionTime")?.unwrap_or_default(),
        })
    };
    each("status.conditions", all, condition).map(Conditions)
}

impl View for PodTemplateView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        let generation = self.metadata.generation.number("metadata.generation", 0..=u64::MAX)?.unwrap_or(0);
        Ok(Object::PodTemplate(NamedTemplate { key, generation, template: self.template.template().at("template")? }))
    }
}

impl Reference<'_> {
    fn workload(&self) -> Result<Option<Owner>> {
        let Some(name) = self.name.stated_name() else { return Ok(None) };
        let kind = self.kind.required("spec.scalableRef.kind")?;
        let kind = if self.api_group.contains('.') { format!("{kind}.{}", &*self.api_group).into() } else { kind };
        Ok(Some(Owner { kind, name }))
    }
}

impl View for BufferView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        let Self { metadata, spec, status } = self;
        let (template, workload) = (spec.pod_template_ref.name.stated_name(), spec.scalable_ref.workload()?);
        if template.is_some() && workload.is_some() {
            return Err(Problem::new("spec", "may have a podTemplateRef or a scalableRef, and has both"));
        }
        Ok(Object::CapacityBuffer(Box::new(CapacityBuffer {
            key,
            version: metadata.resource_version.to_string(),
            strategy: spec.provisioning_strategy.stated().unwrap_or(ACTIVE_CAPACITY).into(),
            template,
            workload,
            replicas: spec.replicas.count("spec.replicas")?,
            percentage: spec.percentage.count("spec.percentage")?,
            limits: stated("spec.limits", &spec.limits)?,
            reported_replicas: status.replicas.count("status.replicas")?,
            reported_generation: status.pod_template_generation.number("status.podTemplateGeneration", 0..=u64::MAX)?,
            conditions: conditions(&status.conditions)?,
        })))
    }
}

impl View for CapacityQuotaView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        let Self { metadata, spec, status } = self;
        if spec.limits.resources.is_empty() && metadata.is_manifest() {
            return Err(Problem::missing("spec.limits.resources"));
        }
        Ok(Object::CapacityQuota(CapacityQuota {
            name: key.name,
            version: metadata.resource_version.to_string(),
            selector: selector("spec.selector", &spec.selector)?.unwrap_or_default(),
            limits: stated("spec.limits.resources", &spec.limits.resources)?,
            reported_use: stated("status.used.resources", &status.used.resources)?,
            conditions: conditions(&status.conditions)?,
        }))
    }
}
