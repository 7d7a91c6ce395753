//! The autoscaler's own state on Nodes, Deployments and Pods: how it is read, and how it is written.
//!
//! Writes edit the raw JSON, so that fields unknown to this version survive an update.

use plimsoll_model::{Effect, Marks, Stage, Time, keys};
use serde_json::{Value, json};

use crate::translate::annotations::{CORDONED, LB_EXCLUDED, OUR_NOMINATION, STAGE, STAGE_SINCE, SURGED_FROM};

/// What a Node shows, from which its marks follow.
pub(crate) struct Signs<A> {
    pub annotation: A,
    /// The value of the `ToBeDeletedByClusterAutoscaler` taint.
    pub drain_taint: Option<String>,
    pub soft_taint: bool,
    pub fill_order: u8,
    pub cordoned: bool,
    pub excluded: bool,
}

impl<'a, A: Fn(&str) -> Option<&'a str>> Signs<A> {
    pub fn marks(&self) -> Marks {
        let annotation = &self.annotation;
        let since = annotation(STAGE_SINCE).and_then(|text| text.parse::<Time>().ok());
        let stage = match (annotation(STAGE).zip(since), &self.drain_taint) {
            // A record left from an earlier drain does not make a later taint ours.
            (Some(("draining", since)), Some(value)) if *value == since.seconds().to_string() => Stage::Draining(since),
            (_, Some(_)) => Stage::Abandoned,
            (Some(("unneeded", since)), None) => Stage::Unneeded(since),
            (Some(("replacing", since)), None) => Stage::Replacing(since),
            _ => Stage::InUse,
        };
        // A cordon beside a stage of ours, with no record of its own, is someone else's.
        let left_behind = stage == Stage::Abandoned && annotation(STAGE) != Some("draining");
        Marks {
            stage,
            soft_taint: self.soft_taint,
            fill_order: self.fill_order,
            cordon: self.cordoned && (annotation(CORDONED).is_some() || left_behind),
            lb_excluded: self.excluded && annotation(LB_EXCLUDED).is_some(),
        }
    }
}

/// Makes a raw Node carry exactly these marks. Someone else's cordon or load-balancer exclusion is
/// neither claimed nor lifted.
pub fn apply_marks(node: &mut Value, marks: Marks) {
    let signs = Signs {
        annotation: |key: &str| node["metadata"]["annotations"][key].as_str(),
        drain_taint: taint_value(node, keys::TO_BE_DELETED_TAINT),
        soft_taint: false,
        fill_order: 0,
        cordoned: node["spec"]["unschedulable"] == true,
        excluded: node["metadata"]["labels"].get(keys::EXCLUDE_FROM_LOAD_BALANCERS).is_some(),
    };
    let (before, cordoned, excluded) = (signs.marks(), signs.cordoned, signs.excluded);

    let record = match marks.stage {
        Stage::InUse | Stage::Abandoned => None,
        Stage::Unneeded(since) => Some(("unneeded", since)),
        Stage::Replacing(since) => Some(("replacing", since)),
        Stage::Draining(since) => Some(("draining", since)),
    };
    annotate(node, STAGE, record.map(|(stage, _)| stage.into()));
    annotate(node, STAGE_SINCE, record.map(|(_, since)| since.to_string()));

    let seconds = record.map(|(_, since)| since.seconds().to_string());
    for (key, effect, wanted) in [
        (keys::TO_BE_DELETED_TAINT, Effect::NoSchedule, marks.stage.has_hard_taint()),
        (keys::DELETION_CANDIDATE_TAINT, Effect::PreferNoSchedule, marks.soft_taint),
    ] {
        let value = seconds.clone().or_else(|| taint_value(node, key)).unwrap_or_else(|| "0".into());
        set_taint(node, key, wanted.then(|| json!({"key": key, "value": value, "effect": effect})));
    }

    for (key, level) in keys::FILL_ORDER_TAINTS.into_iter().zip(1..) {
        set_taint(
            node,
            key,
            (marks.fill_order >= level).then(|| json!({"key": key, "effect": Effect::PreferNoSchedule})),
        );
    }

    let (may_cordon, may_exclude) = (before.cordon || !cordoned, before.lb_excluded || !excluded);
    if may_cordon {
        set(node, &["spec", "unschedulable"], marks.cordon.then_some(true.into()));
    }
    if may_exclude {
        let label = ["metadata", "labels", keys::EXCLUDE_FROM_LOAD_BALANCERS];
        set(node, &label, marks.lb_excluded.then(|| "true".into()));
    }
    annotate(node, CORDONED, (may_cordon && marks.cordon).then(|| "true".into()));
    annotate(node, LB_EXCLUDED, (may_exclude && marks.lb_excluded).then(|| "true".into()));
}

/// Sets a raw Deployment's replicas, and the record of what they were before a surge.
pub fn apply_surge(deployment: &mut Value, replicas: u32, surged_from: Option<u32>) {
    set(deployment, &["spec", "replicas"], Some(replicas.into()));
    annotate(deployment, SURGED_FROM, surged_from.map(|count| count.to_string()));
}

/// Nominates a raw Pod to the node, with the record that the nomination is ours.
pub fn apply_nomination(pod: &mut Value, node: &str) {
    set(pod, &["status", "nominatedNodeName"], Some(node.into()));
    annotate(pod, OUR_NOMINATION, Some(node.into()));
}

fn taint_value(node: &Value, key: &str) -> Option<String> {
    let taint = node["spec"]["taints"].as_array()?.iter().find(|taint| taint["key"] == key)?;
    Some(taint["value"].as_str().unwrap_or_default().into())
}

fn set_taint(node: &mut Value, key: &str, taint: Option<Value>) {
    let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    if !taint.as_ref().is_some_and(|taint| taints.contains(taint)) {
        taints.retain(|taint| taint["key"] != key);
        taints.extend(taint);
    }
    set(node, &["spec", "taints"], (!taints.is_empty()).then(|| taints.into()));
}

fn annotate(object: &mut Value, key: &str, value: Option<String>) {
    set(object, &["metadata", "annotations", key], value.map(Value::from));
}

/// Sets or removes the field at `path`. Parents are made only to set it.
fn set(object: &mut Value, path: &[&str], value: Option<Value>) {
    if object.is_null() && value.is_some() {
        *object = json!({});
    }
    let (Some(fields), Some((key, rest))) = (object.as_object_mut(), path.split_first()) else { return };
    match value {
        Some(value) if rest.is_empty() => drop(fields.insert((*key).into(), value)),
        None if rest.is_empty() => drop(fields.remove(*key)),
        None if !fields.contains_key(*key) => {}
        value => set(fields.entry(*key).or_insert(Value::Null), rest, value),
    }
}
