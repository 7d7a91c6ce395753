//! Volcano's Jobs and Queues, which say what a PodGroup without pods is waiting for.

use plimsoll_model::{
    Kind, Name, Object, ObjectKey, PodGroup, QueueEntry, Resources, VolcanoJob, VolcanoQueue, VolcanoTask, keys,
};

use super::gangs::annotated_topology;
use super::meta::resources;
use super::pod::TemplateView;
use super::{Metadata, View, stated};
use crate::json::{At, Map, Result, Scalar, each, views};

views! {
    pub(super) struct JobView<'a> {
        metadata: Metadata<'a>,
        spec: JobSpec<'a>,
    }

    struct JobSpec<'a> {
        min_available: Scalar<'a>,
        queue: Scalar<'a>,
        priority_class_name: Scalar<'a>,
        tasks: Vec<Task<'a>>,
    }

    struct Task<'a> {
        name: Scalar<'a>,
        replicas: Scalar<'a>,
        min_available: Scalar<'a>,
        template: TemplateView<'a>,
    }

    pub(super) struct QueueView<'a> {
        metadata: Metadata<'a>,
        spec: QueueSpec<'a>,
        status: QueueStatus<'a>,
    }

    struct QueueSpec<'a> {
        capability: Map<'a>,
        parent: Scalar<'a>,
    }

    struct QueueStatus<'a> {
        state: Scalar<'a>,
        allocated: Map<'a>,
    }
}

fn queue_name(stated: &Scalar<'_>) -> Name {
    stated.stated().unwrap_or("default").into()
}

/// Returns `None` for a group that runs, or that Volcano's scheduler has yet to judge.
pub(super) fn queue_entry(
    metadata: &Metadata<'_>,
    phase: &Scalar<'_>,
    queue: &Scalar<'_>,
    min_resources: &Map<'_>,
) -> Option<Box<QueueEntry>> {
    // Volcano repeats each amount under the names that quotas use.
    let is_resource =
        |name: &str| name != keys::PODS && !["requests.", "limits.", "count/"].iter().any(|own| name.starts_with(own));
    // The pods that exist must be planned for even if this cannot be read.
    let amounts = resources("spec.minResources", min_resources).unwrap_or_default();
    let owner = metadata.controller().filter(|owner| Kind::named(&owner.kind) == Some(Kind::VolcanoJob));
    (phase.is("Pending") || phase.is("Inqueue")).then(|| {
        Box::new(QueueEntry {
            queue: queue_name(queue),
            is_enqueued: phase.is("Inqueue"),
            min_resources: amounts.iter().filter(|(name, _)| is_resource(name)).collect::<Resources>(),
            job: owner.map(|owner| owner.name.clone()),
        })
    })
}

impl View for JobView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        let Self { metadata, spec } = self;
        let tasks = each("spec.tasks", &spec.tasks, |task| {
            let mut template = task.template.template().at("template")?;
            // Volcano adds these, and affinity terms select by them.
            template.labels = template
                .labels
                .with("volcano.sh/job-name", key.name.clone())
                .with("volcano.sh/task-spec", task.name.name());
            template.priority_class = template.priority_class.or_else(|| spec.priority_class_name.stated_name());
            let replicas = task.replicas.count("replicas")?.unwrap_or(0);
            Ok(VolcanoTask {
                replicas,
                minimum: task.min_available.count("minAvailable")?.unwrap_or(replicas),
                template,
            })
        })?;
        let of_tasks = tasks.iter().map(|task| task.minimum).fold(0, u32::saturating_add);
        let minimum = spec.min_available.count("spec.minAvailable")?.filter(|count| *count > 0).unwrap_or(of_tasks);
        let entry = QueueEntry { queue: queue_name(&spec.queue), job: Some(key.name.clone()), ..QueueEntry::default() };
        let group = metadata.is_manifest().then(|| PodGroup {
            kind: Kind::VolcanoPodGroup,
            key: key.clone(),
            created: Default::default(),
            minimums: vec![(Name::default(), minimum)],
            topology_key: annotated_topology(metadata),
            entry: Some(entry.into()),
        });
        Ok(Object::VolcanoJob(Box::new(VolcanoJob { key, tasks, group })))
    }
}

impl View for QueueView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        let Self { spec, status, .. } = self;
        Ok(Object::VolcanoQueue(VolcanoQueue {
            name: key.name,
            parent: spec.parent.stated_name(),
            is_closed: !status.state.is_empty() && !status.state.is("Open"),
            capability: stated("spec.capability", &spec.capability)?,
            allocated: resources("status.allocated", &status.allocated)?,
        }))
    }
}
