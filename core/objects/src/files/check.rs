//! What the API server would refuse in an object that translates well enough.
//!
//! Only files are checked. What a live API server holds is taken as it is.

use plimsoll_model::{
    BadValue, ContainerKind, Kind, Labels, Object, PodResources, Stated, Taint, Workload, format_amount, keys,
    nearest_spelling,
};

use crate::json::{At, Problem, Result};
use crate::translate::is_label_value;

pub(crate) fn check(object: &Object) -> Result<()> {
    let (kind, key) = object.id();
    // The other kinds allow nearly any name.
    let is_strict = matches!(object, Object::Node(_) | Object::Pod(_) | Object::NodeGroup(_) | Object::Workload(_));
    let is_plain = |name: &str| name.chars().all(|c| !c.is_control() && c != '/');
    if !(if is_strict { is_subdomain(&key.name) } else { is_plain(&key.name) }) {
        return Err(bad_name("metadata.name", &key.name, kind));
    }
    if !key.namespace.is_empty() && !is_subdomain(&key.namespace) {
        return Err(bad_name("metadata.namespace", &key.namespace, Kind::Namespace));
    }
    match object {
        Object::Pod(pod) => labels("metadata.labels", &pod.labels).and_then(|()| containers(&pod.resources).at("spec")),
        Object::Node(node) => labels("metadata.labels", &node.labels).and_then(|()| taints(&node.taints).at("spec")),
        Object::NodeGroup(group) => {
            let closed = group.template.iter().map(|template| (&template.labels, &template.taints));
            let mut templates = closed.chain(group.open.iter().map(|spec| (&spec.labels, &spec.taints)));
            templates.try_for_each(|(own, set)| labels("labels", own).and_then(|()| taints(set)).at("spec.template"))
        }
        Object::InstanceType(_, own) => {
            labels("labels", &own.node.labels).and_then(|()| taints(&own.node.taints)).at("spec")
        }
        Object::Workload(own) => workload(own),
        Object::PodTemplate(own) => containers(&own.template.resources).at("template.spec"),
        Object::VolcanoJob(job) => job.tasks.iter().enumerate().try_for_each(|(at, task)| {
            containers(&task.template.resources).at(format_args!("spec.tasks[{at}].template.spec"))
        }),
        Object::Namespace(_, own) => labels("metadata.labels", own),
        _ => Ok(()),
    }
}

fn bad_name(field: &str, name: &str, kind: Kind) -> Problem {
    Problem::new(field, BadValue::new(name, format!("a {kind}'s name: use lower-case letters, digits, '-' and '.'")))
}

fn is_subdomain(name: &str) -> bool {
    let is_part = |part: &str| {
        let is_allowed = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-';
        !part.is_empty() && part.bytes().all(is_allowed) && !part.starts_with('-') && !part.ends_with('-')
    };
    name.len() <= 253 && name.split('.').all(is_part)
}

fn key_and_value(key: &str, value: &str) -> Result<()> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if name.is_empty() || !is_label_value(name) || !prefix.is_none_or(is_subdomain) {
        return Err(Problem::new("", BadValue::new(key, "a key such as app or example.com/tier")));
    }
    let expected = "a label value: up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    if is_label_value(value) { Ok(()) } else { Err(Problem::new(key, BadValue::new(value, expected))) }
}

fn labels(field: &str, labels: &Labels) -> Result<()> {
    labels.iter().try_for_each(|(key, value)| key_and_value(key, value)).at(field)
}

fn taints(taints: &[Taint]) -> Result<()> {
    taints.iter().try_for_each(|taint| key_and_value(&taint.key, &taint.value)).at("taints")
}

fn workload(workload: &Workload) -> Result<()> {
    let template = &workload.template;
    labels("spec.template.metadata.labels", &template.labels)?;
    containers(&template.resources).at("spec.template.spec")?;
    match workload.selector.as_ref().filter(|selector| !selector.0.is_empty()) {
        None if workload.kind == Kind::Job => Ok(()),
        None => Err(Problem::missing("spec.selector")),
        Some(selector) if selector.matches(&template.labels) => Ok(()),
        Some(selector) => {
            Err(Problem::new("spec.selector", format!("{selector} does not match the template's labels")))
        }
    }
}

fn containers(resources: &PodResources) -> Result<()> {
    let main = resources.containers.iter().position(|container| container.kind == ContainerKind::Main);
    let main = main.ok_or_else(|| Problem::new("containers", "needs at least one container"))?;
    for (index, container) in resources.containers.iter().enumerate() {
        let (field, index) = index.checked_sub(main).map_or(("initContainers", index), |index| ("containers", index));
        amounts(&container.requests, &container.limits).at(format_args!("{field}[{index}].resources"))?;
    }
    amounts(&resources.pod_requests, &resources.pod_limits).at("resources")
}

fn amounts(requests: &Stated, limits: &Stated) -> Result<()> {
    let standard = [keys::CPU, keys::MEMORY, keys::EPHEMERAL_STORAGE];
    // Limits come first: a missing request has been filled in from its limit.
    for (field, stated) in [("limits", limits), ("requests", requests)] {
        let is_known = |name: &str| standard.contains(&name) || name.starts_with("hugepages-") || name.contains('/');
        if let Some(name) = stated.keys().find(|name| !is_known(name) || key_and_value(name, "").is_err()) {
            let likely = if name.contains("gpu") { Some(keys::NVIDIA_GPU) } else { nearest_spelling(name, standard) };
            let hint = likely.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
            return Err(Problem::new(
                field,
                BadValue::new(name, format!("a resource that a container can ask for{hint}")),
            ));
        }
    }
    requests.iter().try_for_each(|(name, request)| match limits.get(name) {
        Some(limit) if request > limit => {
            let (request, limit) = (format_amount(name, *request), format_amount(name, *limit));
            Err(Problem::new(format!("requests.{name}"), format!("{request} is above its limit of {limit}")))
        }
        _ => Ok(()),
    })
}
