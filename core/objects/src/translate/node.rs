//! Nodes.

use plimsoll_model::{Condition, InstanceId, Kind, Node, Object, ObjectKey, Resources, Shared, Shutdown, Taint, keys};

use super::annotations::DELAY_DELETION_PREFIX;
use super::meta::resources;
use super::{Metadata, View, mistakes, policy};
use crate::json::{At, Map, Result, Scalar, each, views};
use crate::marks::Signs;

views! {
    pub(super) struct NodeView<'a> {
        metadata: Metadata<'a>,
        spec: NodeSpec<'a>,
        status: NodeStatus<'a>,
    }

    struct NodeSpec<'a> {
        #[serde(rename = "providerID")]
        provider_id: Scalar<'a>,
        unschedulable: Scalar<'a>,
        taints: Vec<TaintView<'a>>,
    }

    struct NodeStatus<'a> {
        allocatable: Map<'a>,
        capacity: Map<'a>,
        conditions: Vec<NodeCondition<'a>>,
    }

    struct NodeCondition<'a> {
        r#type: Scalar<'a>,
        status: Scalar<'a>,
        message: Scalar<'a>,
        last_transition_time: Scalar<'a>,
    }

    pub(crate) struct TaintView<'a> {
        key: Scalar<'a>,
        value: Scalar<'a>,
        effect: Scalar<'a>,
    }
}

impl TaintView<'_> {
    pub fn taint(&self) -> Result<Taint> {
        let effect = self.effect.required_parsed("effect")?;
        Ok(Taint { key: self.key.required("key")?, value: self.value.name(), effect })
    }
}

impl NodeStatus<'_> {
    fn condition(&self, name: &str) -> Option<&NodeCondition<'_>> {
        self.conditions.iter().find(|own| *own.r#type == *name)
    }

    fn holds(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|own| own.status.is("true"))
    }

    fn shutdown(&self) -> Option<Shutdown> {
        let message = |name, status| self.condition(name).filter(|own| own.status.is(status)).map(|own| &*own.message);
        if message("Ready", "false").is_some_and(|text| text.contains("node is shutting down")) {
            return Some(Shutdown::Begun);
        }
        // Mere advice to rebalance raises the same condition.
        let is_notice = |text: &str| !text.contains("SpotRebalanceRecommendation");
        message("PreemptionScheduled", "true").is_some_and(is_notice).then_some(Shutdown::Scheduled)
    }
}

impl View for NodeView<'_> {
    fn metadata(&self) -> &Metadata<'_> {
        &self.metadata
    }

    fn translate(&self, _: Kind, key: ObjectKey) -> Result<Object> {
        let Self { metadata, spec, status } = self;
        let taints = each("spec.taints", &spec.taints, TaintView::taint)?;
        let taint = |key: &str| taints.iter().find(|taint| taint.key == key);
        let signs = Signs {
            annotation: |key: &str| metadata.annotations.get(key).map(|value| &**value),
            drain_taint: taint(keys::TO_BE_DELETED_TAINT).map(|taint| taint.value.to_string()),
            soft_taint: taint(keys::DELETION_CANDIDATE_TAINT).is_some(),
            fill_order: keys::FILL_ORDER_TAINTS.into_iter().filter_map(taint).count() as u8,
            cordoned: spec.unschedulable.flag("spec.unschedulable")?,
            excluded: metadata.labels.get(keys::EXCLUDE_FROM_LOAD_BALANCERS).is_some(),
        };
        let capacity = resources("status.capacity", &status.capacity)?;
        let allocatable = resources("status.allocatable", &status.allocatable)?;
        let either =
            |stated: &Map<'_>, own: &Resources, other| Shared::new(if stated.is_empty() { other } else { own }.clone());
        let ready = status.condition("Ready");
        let since = ready.map(|own| own.last_transition_time.parsed("lastTransitionTime"));
        Ok(Object::Node(Node {
            name: key.name,
            uid: metadata.uid.name(),
            labels: metadata.labels.labels(),
            allocatable: either(&status.allocatable, &allocatable, &capacity),
            capacity: either(&status.capacity, &capacity, &allocatable),
            instance: spec.provider_id.stated().map(InstanceId::new),
            created: metadata.created()?,
            cordoned: signs.cordoned,
            deleting: metadata.deleting()?.is_some(),
            condition: match ready {
                Some(ready) if ready.status.is("false") => Condition::NotReady,
                Some(ready) if !ready.status.is("true") => Condition::Lost,
                _ if status.holds("DiskPressure") => Condition::NotReady,
                _ if status.holds("NetworkUnavailable") => Condition::NotReady,
                _ => Condition::Ready,
            },
            condition_since: since.transpose().at("status.conditions[Ready]")?.flatten(),
            shutdown: status.shutdown(),
            protection: policy::node_protection(&metadata.annotations),
            delays_deletion: metadata.annotations.iter().any(|(key, _)| key.starts_with(DELAY_DELETION_PREFIX)),
            mistake: mistakes::NODE.mistake_in(metadata),
            marks: signs.marks(),
            taints: Shared::new(taints),
        }))
    }
}
