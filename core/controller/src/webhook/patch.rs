//! Writes what was decided for a new pod as a JSON patch.

use plimsoll_engine::Sizers;
use plimsoll_model::{ContainerKind, DeletionCost, Operator, Pod, Requirement, keys, not_spot};
use plimsoll_objects::annotations::{DELETION_COST, OUR_DELETION_COST};
use plimsoll_objects::sized_quantities;
use serde_json::{Map, Value, json};

const ANNOTATIONS: &str = "/metadata/annotations";

pub struct PodPatch<'a> {
    raw: &'a Value,
    /// The new value of each map that changes, by its path.
    maps: Map<String, Value>,
}

impl<'a> PodPatch<'a> {
    pub fn of(raw: &'a Value) -> Self {
        Self { raw, maps: Map::new() }
    }

    pub fn finish(self) -> Option<Value> {
        let add = |(path, value)| json!({"op": "add", "path": path, "value": value});
        (!self.maps.is_empty()).then(|| self.maps.into_iter().map(add).collect())
    }

    pub fn size(&mut self, pod: &Pod, sizers: &Sizers) {
        let Some((id, sized)) = sizers.size(pod) else { return };
        let (main, init): (Vec<_>, _) = sized.containers.iter().partition(|own| own.kind == ContainerKind::Main);
        let lists = [("initContainers", init), ("containers", main)].into_iter();
        let placed = lists.flat_map(|(list, all)| {
            (0..).zip(all).map(move |(index, own)| (format!("/spec/{list}/{index}/resources"), own))
        });
        let running: Vec<_> = placed.filter(|(_, own)| own.kind != ContainerKind::Init).collect();
        if !running.iter().all(|(path, _)| self.raw.pointer(path).is_some_and(Value::is_object)) {
            return;
        }
        for (path, container) in running {
            self.merge(&format!("{path}/requests"), sized_quantities(&container.requests));
            self.merge(&format!("{path}/limits"), sized_quantities(&container.limits));
        }
        self.merge("/spec/resources/requests", sized_quantities(&sized.pod_requests));
        self.merge("/spec/resources/limits", sized_quantities(&sized.pod_limits));
        self.set(ANNOTATIONS, keys::SIZED_BY, format!("{}/{}", id.kind.as_str(), id.key.name).into());
    }

    /// Does to the JSON what [`Pod::pinned`] does to the model.
    pub fn pin(&mut self, pod: &Pod) {
        const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
        let added: Vec<_> = not_spot().0.iter().map(expression).collect();
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let narrow = |term: &Value| {
            let (mut labels, fields) = (items(&term["matchExpressions"]), items(&term["matchFields"]));
            if !(labels.is_empty() && fields.is_empty()) {
                labels.extend(Vec::from_iter(added.iter().filter(|own| !labels.contains(own)).cloned()));
            }
            json!({"matchExpressions": labels, "matchFields": fields})
        };
        let before = &self.raw["spec"]["affinity"]["nodeAffinity"];
        let terms = match before[REQUIRED]["nodeSelectorTerms"].as_array() {
            Some(terms) => terms.iter().map(narrow).collect(),
            None => json!([{"matchExpressions": added}]),
        };
        let mut affinity = before.as_object().cloned().unwrap_or_default();
        affinity.insert(REQUIRED.into(), json!({"nodeSelectorTerms": terms}));
        self.set("/spec/affinity", "nodeAffinity", affinity.into());
        self.set("/metadata/labels", keys::PINNED, "true".into());
        if let DeletionCost::Ours(cost) = pod.pinned().policy.deletion_cost {
            for key in [DELETION_COST, OUR_DELETION_COST] {
                self.set(ANNOTATIONS, key, cost.to_string().into());
            }
        }
    }

    fn set(&mut self, path: &str, key: &str, value: Value) {
        self.merge(path, Map::from_iter([(key.into(), value)]));
    }

    fn merge(&mut self, path: &str, entries: Map<String, Value>) {
        let before = self.maps.get(path).or_else(|| self.raw.pointer(path));
        let mut merged = before.and_then(Value::as_object).cloned().unwrap_or_default();
        merged.extend(entries);
        if !merged.is_empty() {
            self.maps.insert(path.into(), merged.into());
        }
    }
}

pub fn expression(Requirement { key, operator }: &Requirement) -> Value {
    match operator {
        Operator::In(values) => json!({"key": key, "operator": "In", "values": values}),
        Operator::NotIn(values) => json!({"key": key, "operator": "NotIn", "values": values}),
        Operator::DoesNotExist => json!({"key": key, "operator": "DoesNotExist"}),
        // None of the webhook's selectors has a comparison.
        Operator::Exists | Operator::Gt(_) | Operator::Lt(_) => json!({"key": key, "operator": "Exists"}),
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::{Kind, Object};

    use super::*;

    fn read(raw: &Value) -> Pod {
        let Object::Pod(pod) = plimsoll_objects::translate(Kind::Pod, &raw.to_string()).object else { panic!("{raw}") };
        pod
    }

    fn pinned(raw: &Value) -> Value {
        let (mut patch, mut after) = (PodPatch::of(raw), raw.clone());
        patch.pin(&read(raw));
        for (path, value) in patch.maps {
            *path.split('/').skip(1).fold(&mut after, |part, key| &mut part[key]) = value;
        }
        after
    }

    #[test]
    fn the_patch_pins_a_pod_as_the_model_does_and_only_once() {
        let zone = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]});
        let name = json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n"]}]});
        let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": zone}]});
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [zone, {}, name]}});
        let affinities = [Value::Null, json!({"nodeAffinity": preferred}), json!({"nodeAffinity": required})];
        for (affinity, (kind, key)) in
            affinities.into_iter().zip([("ReplicaSet", "a"), ("Job", "a"), ("ReplicaSet", DELETION_COST)])
        {
            let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": "web", "controller": true});
            let annotations = json!({keys::MIN_ON_DEMAND: "1", key: "7"});
            let metadata = json!({"name": "web-a", "annotations": annotations, "ownerReferences": [owner]});
            let raw = json!({"metadata": metadata, "spec": {"containers": [{"name": "a"}], "affinity": affinity}});
            let once = pinned(&raw);
            assert_eq!(read(&once), read(&raw).pinned());
            assert_eq!(read(&pinned(&once)), read(&once));
            assert_eq!(read(&once).unpinned().spec, read(&raw).spec);
        }
    }
}
