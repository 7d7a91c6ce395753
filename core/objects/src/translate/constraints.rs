//! Tolerations, affinity and topology spread.

use plimsoll_model::{
    AffinityTerm, Name, NodeTerm, Operator, PodSpec, Requirement, Selector, SpreadConstraint, Toleration,
};

use super::selector::{LabelSelector, NodeSelector, NodeSelectorTerm, selector};
use crate::json::{At, Map, Problem, Result, Scalar, each, views};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

views! {
    pub(super) struct TolerationView<'a> {
        key: Scalar<'a>,
        operator: Scalar<'a>,
        value: Scalar<'a>,
        effect: Scalar<'a>,
    }

    pub(super) struct Affinity<'a> {
        node_affinity: NodeRules<'a>,
        pod_affinity: PodRules<'a>,
        pod_anti_affinity: PodRules<'a>,
    }

    struct NodeRules<'a> {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector<'a>>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredNodes<'a>>,
    }

    struct PreferredNodes<'a> {
        weight: Scalar<'a>,
        preference: NodeSelectorTerm<'a>,
    }

    struct PodRules<'a> {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodTerm<'a>>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredPods<'a>>,
    }

    struct PreferredPods<'a> {
        weight: Scalar<'a>,
        pod_affinity_term: PodTerm<'a>,
    }

    struct PodTerm<'a> {
        topology_key: Scalar<'a>,
        label_selector: Option<LabelSelector<'a>>,
        namespaces: Vec<Scalar<'a>>,
        namespace_selector: Option<LabelSelector<'a>>,
        match_label_keys: Vec<Scalar<'a>>,
        mismatch_label_keys: Vec<Scalar<'a>>,
    }

    pub(super) struct Spread<'a> {
        topology_key: Scalar<'a>,
        max_skew: Scalar<'a>,
        min_domains: Scalar<'a>,
        when_unsatisfiable: Scalar<'a>,
        label_selector: Option<LabelSelector<'a>>,
        match_label_keys: Vec<Scalar<'a>>,
        node_affinity_policy: Scalar<'a>,
        node_taints_policy: Scalar<'a>,
    }
}

impl TolerationView<'_> {
    /// The operators `Gt` and `Lt` came after Kubernetes 1.34.
    pub fn is_numeric(&self) -> bool {
        matches!(&*self.operator, "Gt" | "Lt")
    }

    pub fn toleration(&self) -> Result<Toleration> {
        let operators = [("", false), ("Equal", false), ("Exists", true)];
        let exists = !self.is_numeric() && self.operator.one_of("operator", &operators)?;
        if exists && !self.value.is_empty() {
            return Err(Problem::new("value", format!("{:?} must be left out with the operator Exists", &*self.value)));
        }
        if !exists && self.key.is_empty() {
            return Err(Problem::new("operator", "must be Exists where there is no key"));
        }
        Ok(Toleration {
            key: self.key.stated_name(),
            value: (!exists).then(|| self.value.name()),
            effect: self.effect.parsed("effect")?,
        })
    }
}

impl Affinity<'_> {
    /// `unmerged` is the pod's labels, unless the API server has already merged them into the selectors.
    pub fn add_to(&self, spec: &mut PodSpec, unmerged: Option<&Map<'_>>) -> Result<()> {
        let nodes = &self.node_affinity;
        let required = nodes.required.as_ref().map(NodeSelector::affinity).transpose();
        spec.node_affinity = required.at(REQUIRED).at("nodeAffinity")?;
        spec.preferred_nodes = each(PREFERRED, &nodes.preferred, PreferredNodes::weighted).at("nodeAffinity")?;
        for (field, rules, terms, sign) in [
            ("podAffinity", &self.pod_affinity, &mut spec.affinity, 1),
            ("podAntiAffinity", &self.pod_anti_affinity, &mut spec.anti_affinity, -1),
        ] {
            *terms = each(REQUIRED, &rules.required, |term| term.term(unmerged)).at(field)?;
            let preferred = each(PREFERRED, &rules.preferred, |preferred| {
                Ok((
                    sign * weight(&preferred.weight)?,
                    preferred.pod_affinity_term.term(unmerged).at("podAffinityTerm")?,
                ))
            });
            spec.preferred_pods.extend(preferred.at(field)?);
        }
        Ok(())
    }
}

impl PreferredNodes<'_> {
    fn weighted(&self) -> Result<(i32, NodeTerm)> {
        Ok((weight(&self.weight)?, self.preference.term().at("preference")?))
    }
}

fn weight(weight: &Scalar<'_>) -> Result<i32> {
    weight.required_number("weight", 1..=100)
}

impl PodTerm<'_> {
    fn term(&self, unmerged: Option<&Map<'_>>) -> Result<AffinityTerm> {
        let mut pods = selector("labelSelector", &self.label_selector)?;
        if let Some(labels) = unmerged {
            merge(&mut pods, &self.match_label_keys, labels, Operator::In);
            merge(&mut pods, &self.mismatch_label_keys, labels, Operator::NotIn);
        }
        Ok(AffinityTerm {
            topology_key: self.topology_key.required("topologyKey")?,
            selector: pods,
            namespaces: self.namespaces.iter().map(Scalar::name).collect(),
            namespace_selector: selector("namespaceSelector", &self.namespace_selector)?,
        })
    }
}

impl Spread<'_> {
    /// The scheduler merges `matchLabelKeys` itself, even where the API server has, so this always does.
    pub fn constraint(&self, labels: &Map<'_>) -> Result<SpreadConstraint> {
        let mut pods = selector("labelSelector", &self.label_selector)?;
        merge(&mut pods, &self.match_label_keys, labels, Operator::In);
        let positive = || 1..=i32::MAX.unsigned_abs();
        let policy = |default| [("", default), ("Honor", true), ("Ignore", false)];
        let actions = [("DoNotSchedule", true), ("ScheduleAnyway", false)];
        let max_skew = self.max_skew.number("maxSkew", positive())?;
        Ok(SpreadConstraint {
            topology_key: self.topology_key.required("topologyKey")?,
            max_skew: max_skew.ok_or_else(|| Problem::missing("maxSkew"))?,
            min_domains: self.min_domains.number("minDomains", positive())?.unwrap_or(1),
            required: self.when_unsatisfiable.one_of("whenUnsatisfiable", &actions)?,
            selector: pods,
            honours_affinity: self.node_affinity_policy.one_of("nodeAffinityPolicy", &policy(true))?,
            honours_taints: self.node_taints_policy.one_of("nodeTaintsPolicy", &policy(false))?,
        })
    }
}

/// Adds a test for the pod's own value of each key that it has.
fn merge(selector: &mut Option<Selector>, keys: &[Scalar<'_>], labels: &Map<'_>, test: fn(Vec<Name>) -> Operator) {
    let Some(Selector(requirements)) = selector else { return };
    for (key, value) in keys.iter().filter_map(|key| Some((key, labels.get(key)?))) {
        let requirement = Requirement { key: key.name(), operator: test(vec![value.name()]) };
        if !requirements.contains(&requirement) {
            requirements.push(requirement);
        }
    }
}
