//! A NodePool as open groups.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_model::{
    BadValue, LARGEST_GROUP, Labels, NodeGroup, Object, OpenSpec, Operator, Requirement, Selector, format_amount,
    format_duration, keys, parse_duration,
};

use super::requirements::{custom_labels, is_of_offering, normal_key, normalised, with_karpenters_defaults};
use super::views::{ClassView, PoolSpec, PoolView, Template, TemplateSpec};
use super::{Objects, POOL_LABEL, POOLS, Translation, budgets, warning};
use crate::files::check;
use crate::json::{At, Problem, Result, Scalar, each};
use crate::translate::{TaintView, is_label_value, requirements, stated};
use crate::{Document, InputError};

const DEFAULT_EXPIRY: Duration = Duration::from_hours(720);

/// The limit that counts nodes, beside those on resources.
const NODES: &str = "nodes";

impl Translation {
    pub(super) fn add_pool(&mut self, document: &Document, objects: &Objects) -> std::result::Result<(), InputError> {
        let served = POOLS.1.api_version();
        if document.api_version != served {
            self.differences.push(warning(document, format!("skipped, since its apiVersion is not {served}")));
            return Ok(());
        }
        let (spec, mut notes) = (document.parse::<PoolView>()?.spec, Vec::new());
        let groups = groups(&document.key.name, &spec, objects, &mut notes).map_err(|it| document.error(it))?;
        if let Some(twin) = groups.iter().find(|group| self.groups.iter().any(|other| other.name == group.name)) {
            return Err(document.error(format_args!("another NodePool also gives a NodeGroup named {}", twin.name)));
        }
        self.groups.extend(groups);
        self.differences.extend(notes.into_iter().map(|note| warning(document, note)));
        self.list_unread(document);
        Ok(())
    }
}

fn groups(pool: &str, spec: &PoolSpec<'_>, objects: &Objects, notes: &mut Vec<String>) -> Result<Vec<NodeGroup>> {
    let template = spec.template.as_ref().ok_or_else(|| Problem::missing("spec.template"))?;
    let annotations = settings(spec, template, notes).at("spec")?;
    let (open, custom) = open_spec(pool, template, objects).at("spec.template.spec")?;
    let mut choices = custom_labels(&custom, &open.labels, notes);
    let labels = open.labels.iter().chain(choices.iter().take(1).flat_map(Labels::iter));
    for (key, _) in labels.filter(|(key, _)| !keys::kubelet_may_set(key)) {
        notes.push(format!(
            "a kubelet may not set the label {key}, so the group can launch no node until it is renamed"
        ));
    }
    // Each group would get all of a static pool's nodes.
    choices.truncate(if spec.replicas.is_empty() { usize::MAX } else { 1 });
    if choices.len() > 1 {
        notes.push(format!(
            "it becomes {} groups, one for each value of its own labels; its limits and budgets apply to each alone",
            choices.len()
        ));
    }
    let differs = |key: &str| choices.iter().map(|labels| labels.get(key)).collect::<BTreeSet<_>>().len() > 1;
    let group = |(labels, number): (&Labels, u32)| {
        let values = labels.iter().filter(|(key, _)| differs(key)).map(|(_, value)| value);
        let name = values.fold(pool.to_owned(), |name, value| format!("{name}-{value}"));
        let is_usable = is_label_value(&name) && !name.contains(|c: char| c.is_ascii_uppercase() || c == '_');
        let name = if is_usable || choices.len() == 1 { name } else { format!("{pool:.59}-{number}") };
        let open = Some(Box::new(OpenSpec { labels: open.labels.merged(labels), ..open.clone() }));
        let group = NodeGroup { name: name.into(), annotations: annotations.clone(), open, ..NodeGroup::default() };
        check(&Object::NodeGroup(group.clone())).map(|()| group)
    };
    choices.iter().zip(1..).map(group).collect()
}

/// Also returns the requirements on labels that no offering has, which Karpenter meets by setting the label.
fn open_spec(pool: &str, template: &Template<'_>, objects: &Objects) -> Result<(OpenSpec, Vec<Requirement>)> {
    let (spec, stated) = (&template.spec, template.metadata.labels.labels());
    let own = stated.filtered(|key, _| !is_of_offering(&normal_key(key)));
    let mut all = requirements(&spec.requirements)?.0;
    all.extend(Selector::from(&stated.filtered(|key, _| own.get(key).is_none())).0);
    let (mut kept, custom): (Vec<_>, _) = normalised(all).partition(|it| is_of_offering(&it.key));
    if !kept.iter().any(|it| it.key == keys::ZONE) {
        kept.extend(zones_of_class(spec, objects));
    }
    // Workloads select on these.
    let marks = [(POOL_LABEL, pool), ("karpenter.sh/registered", "true"), ("karpenter.sh/initialized", "true")];
    let mut labels = own.merged(&marks.into_iter().collect());
    let class = &spec.node_class_ref;
    if let (Some(group), Some(kind), Some(name)) = (class.group.stated(), class.kind.stated(), class.name.stated()) {
        labels = labels.with(format!("{group}/{}", kind.to_lowercase()), name);
    }
    let open = OpenSpec {
        like: None,
        requirements: with_karpenters_defaults(kept),
        labels,
        taints: each("taints", &spec.taints, TaintView::taint)?,
        startup_taints: each("startupTaints", &spec.startup_taints, TaintView::taint)?,
    };
    Ok((open, custom))
}

/// Karpenter launches only where the class has a subnet, which its status tells.
fn zones_of_class(spec: &TemplateSpec<'_>, objects: &Objects) -> Option<Requirement> {
    let reference = &spec.node_class_ref;
    let class: ClassView = objects.get(&(reference.kind.to_string(), reference.name.name()))?.parse().ok()?;
    let zones: BTreeSet<_> = class.status.subnets.iter().filter_map(|subnet| subnet.zone.stated_name()).collect();
    (!zones.is_empty()).then(|| Requirement { key: keys::ZONE.into(), operator: Operator::In(Vec::from_iter(zones)) })
}

/// Returns the group's annotations.
fn settings(spec: &PoolSpec<'_>, template: &Template<'_>, notes: &mut Vec<String>) -> Result<BTreeMap<String, String>> {
    let mut settings = BTreeMap::new();
    let mut set =
        |key: &str, value: &str| drop(settings.insert(format!("{}{key}", keys::SETTING_PREFIX), value.into()));

    if let Some(weight) = spec.weight.number("weight", 1..=100_u32)? {
        set("priority", &weight.to_string());
    }
    let mut limits = stated("limits", &spec.limits)?;
    // The API server drops a null from a custom resource.
    limits.retain(|name, _| spec.limits.get(name).is_some_and(|amount| !amount.is_empty()));
    if let Some(nodes) = limits.remove(&NODES.into()) {
        set("max-size", &nodes.min(LARGEST_GROUP.into()).to_string());
    }
    // A limit of zero is how a NodePool is switched off.
    for (name, _) in limits.extract_if(.., |_, amount| *amount == 0) {
        if [keys::CPU, keys::MEMORY, keys::PODS].contains(&name.as_str()) {
            set("max-size", "0");
        } else {
            notes.push(format!(
                "spec.limits: {name}=0 has no equivalent; rule out the types that have it by a requirement"
            ));
        }
    }
    if !limits.is_empty() {
        let limits = limits.iter().map(|(name, amount)| format!("{name}={}", format_amount(name, *amount)));
        set("max-resources", &limits.collect::<Vec<_>>().join(","));
    }
    if let Some(replicas) = spec.replicas.number("replicas", 0..=LARGEST_GROUP)? {
        ["min-size", "max-size"].iter().for_each(|key| set(key, &replicas.to_string()));
        notes.push("spec.replicas: a group grows to its min-size only with --enforce-node-group-min-size".into());
    }

    let expiry = duration_or_never("template.spec.expireAfter", &template.spec.expire_after, DEFAULT_EXPIRY)?;
    if let Some(age) = expiry.filter(|age| !age.is_zero()) {
        set("max-node-age", &format_duration(age));
    }
    let field = "template.spec.terminationGracePeriod";
    if let Some(text) = template.spec.termination_grace_period.stated() {
        let grace = parse_duration(text).map_err(|error| Problem::new(field, error))?;
        set("max-graceful-termination", &format_duration(grace));
        notes.push(format!("spec.{field} only cuts pods' grace periods; it overrides no PDB and no do-not-disrupt"));
    }
    if template.metadata.annotations.do_not_disrupt.is("true") {
        set("scale-down-disabled", "true");
    }

    let disruption = &spec.disruption;
    let policies = [("", false), ("WhenEmptyOrUnderutilized", false), ("Balanced", false), ("WhenEmpty", true)];
    let only_empty = disruption.consolidation_policy.one_of("disruption.consolidationPolicy", &policies)?;
    if disruption.consolidation_policy.is("Balanced") {
        notes.push("spec.disruption.consolidationPolicy: Balanced becomes ordinary consolidation".into());
    }
    let wait = duration_or_never("disruption.consolidateAfter", &disruption.consolidate_after, Duration::ZERO)?;
    let barred: &[&str] = match wait.filter(|_| spec.replicas.is_empty()) {
        None => &["empty", "underutilized"],
        Some(wait) => {
            set("scale-down-unneeded-time", &format_duration(wait));
            if only_empty { &["underutilized"] } else { &[] }
        }
    };
    // The budget is what bars these drains. The settings keep them out of plans too, which set budgets aside.
    if !barred.is_empty() {
        set("consolidation", "false");
        set("scale-down-utilization-threshold", "0");
        set("scale-down-gpu-utilization-threshold", "0");
        set("ignore-daemonsets-utilization", "true");
    }
    set("disruption-budget", &budgets::rules(&disruption.budgets, barred, notes).at("disruption")?);
    Ok(settings)
}

fn duration_or_never(field: &str, text: &Scalar<'_>, default: Duration) -> Result<Option<Duration>> {
    let bad = |_| Problem::new(field, BadValue::new(text, "Never or a duration such as 30s or 720h"));
    match text.stated() {
        None => Ok(Some(default)),
        Some("Never") => Ok(None),
        Some(text) => parse_duration(text).map(Some).map_err(bad),
    }
}
