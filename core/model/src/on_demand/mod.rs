//! The least number of a workload's replicas that stay off spot nodes.
//!
//! The scheduler puts any replica anywhere, so some new pods are pinned: they get a label, and a node affinity that no
//! spot node meets. The webhook, manifests, predictions and the world all go by [`Siblings::pins`].

mod shortfall;

use serde::{Deserialize, Serialize};

use crate::{
    CapacityType, Cluster, DeletionCost, Kind, Name, NodeAffinity, NodeTerm, Pod, PodPolicy, PodSpec, Requirement,
    Selector, Share, keys,
};

/// The `plimsoll.dev/min-on-demand` annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MinOnDemand {
    Of(Share),
    /// It pins no pod, and no replica is evicted from an on-demand node.
    Unreadable,
}

/// Returns the selector of the nodes that are not spot, in any cloud's spelling.
pub fn not_spot() -> Selector {
    let own = [keys::CAPACITY_TYPE, keys::KARPENTER_CAPACITY_TYPE].map(|key| (key, CapacityType::Spot.as_str()));
    Selector(own.into_iter().chain(keys::SPOT_LABELS).map(|(key, spot)| Requirement::not_equals(key, spot)).collect())
}

/// What decides whether a workload's next pod is pinned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Siblings {
    /// How many pods the workload wants.
    pub replicas: u32,
    /// How many of its pods are pinned, and stay.
    pub pinned: u32,
    /// How many ordinals come before the pod's, in a StatefulSet.
    pub position: u32,
}

impl Siblings {
    /// A StatefulSet shrinks from its highest ordinal, so its pods are pinned in such a way that every size has enough.
    pub fn pins(self, pod: &Pod) -> bool {
        let Some(share) = pod.share_to_pin() else { return false };
        if pod.is_owned_by("StatefulSet") {
            least(share, self.position.saturating_add(1)) > least(share, self.position)
        } else {
            self.pinned < share.of(self.replicas.max(1))
        }
    }

    /// Returns the next pod as the webhook would leave it, and counts it.
    pub fn admit(&mut self, pod: Pod) -> Pod {
        let pod = if self.pins(&pod) { pod.pinned() } else { pod };
        self.pinned += u32::from(pod.is_pinned());
        self.position = self.position.saturating_add(1);
        pod
    }
}

fn least(share: Share, replicas: u32) -> u32 {
    share.of(replicas).min(replicas)
}

impl Cluster {
    /// Each ReplicaSet pins pods of its own, and first, so enough are pinned throughout a rollout.
    pub fn siblings_of(&self, pod: &Pod) -> Siblings {
        let (controller, deployment) = (self.controller_of(pod), self.deployment_of(pod));
        // A surge replica stands in for the pods that a drain is about to evict.
        let surged_from = deployment.filter(|own| own.is_surged()).and_then(|own| own.surged_from);
        let is_draining = |node: &Name| self.nodes.get(node).is_some_and(|node| node.marks.stage.has_hard_taint());
        let stays = |own: &&Pod| own.is_active() && !(surged_from.is_some() && own.node().is_some_and(is_draining));
        let ordinal = pod.key.name.rsplit('-').next().and_then(|text| text.parse::<u32>().ok());
        Siblings {
            replicas: surged_from.or(deployment.or(controller).map(|own| own.replicas)).unwrap_or(0),
            pinned: self.pods.with_same_minimum(pod).filter(|own| own.is_pinned()).filter(stays).count() as u32,
            position: ordinal.unwrap_or(0).saturating_sub(controller.map_or(0, |own| own.first_ordinal)),
        }
    }
}

impl Pod {
    pub fn is_pinned(&self) -> bool {
        self.policy.min_on_demand.is_some() && self.labels.get(keys::PINNED).is_some_and(|value| value == "true")
    }

    /// Returns the minimum, if this new pod can be pinned for it. A kubelet would refuse a bound one on a spot node.
    pub fn share_to_pin(&self) -> Option<Share> {
        let Some(MinOnDemand::Of(share)) = self.policy.min_on_demand else { return None };
        (self.node().is_none() && self.has_countable_replicas() && !requires_spot(&self.spec)).then_some(share)
    }

    fn has_countable_replicas(&self) -> bool {
        let kinds = [Kind::ReplicaSet, Kind::StatefulSet, Kind::Job, Kind::ReplicationController];
        self.owner.as_ref().is_some_and(|owner| kinds.iter().any(|kind| owner.kind == kind.as_str()))
    }

    /// Returns the pod with the label, the affinity and, unless it has one, a deletion cost.
    #[must_use]
    pub fn pinned(&self) -> Pod {
        let (mut spec, Selector(added)) = ((*self.spec).clone(), not_spot());
        let terms = &mut spec.node_affinity.get_or_insert_with(|| Selector(added.clone()).into()).0;
        // An empty term matches no node, and must not begin to.
        for term in terms.iter_mut().filter(|term| **term != NodeTerm::default()) {
            let missing: Vec<_> = added.iter().filter(|own| !term.labels.0.contains(own)).cloned().collect();
            term.labels.0.extend(missing);
        }
        let deletion_cost = match self.policy.deletion_cost {
            DeletionCost::Unset if self.is_owned_by("ReplicaSet") => DeletionCost::Ours(DeletionCost::PINNED),
            other => other,
        };
        Pod {
            labels: self.labels.with(keys::PINNED, "true"),
            spec: spec.into(),
            policy: PodPolicy { deletion_cost, ..(*self.policy).clone() }.into(),
            ..self.clone()
        }
    }

    /// Returns a pinned pod without its label and its affinity.
    #[must_use]
    pub fn unpinned(self) -> Pod {
        if !self.is_pinned() {
            return self;
        }
        let (mut spec, Selector(added)) = ((*self.spec).clone(), not_spot());
        spec.node_affinity.take_if(|affinity| *affinity == Selector(added.clone()).into());
        for term in spec.node_affinity.iter_mut().flat_map(|affinity| &mut affinity.0) {
            term.labels.0.retain(|own| !added.contains(own));
        }
        Pod { labels: self.labels.filtered(|key, _| key != keys::PINNED), spec: spec.into(), ..self }
    }
}

/// Whether the pod selects spot nodes alone, so that it could run nowhere if it were pinned.
fn requires_spot(spec: &PodSpec) -> bool {
    let Selector(others) = not_spot();
    let is_spot = |selector: &Selector| selector.0.iter().any(|own| others.iter().any(|other| own.contradicts(other)));
    let is_all_spot = |NodeAffinity(terms): &NodeAffinity| terms.iter().all(|term| is_spot(&term.labels));
    is_spot(&spec.node_selector) || spec.node_affinity.as_ref().is_some_and(is_all_spot)
}
