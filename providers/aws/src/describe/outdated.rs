//! Which of a group's instances it would launch differently today.

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, LaunchTemplateSpecification};
use plimsoll_model::InstanceId;
use tokio::time::Instant;

use super::basics::instance_id;
use super::shape::Shapes;
use crate::api::group::{launch_template, name_and_version, overrides};

/// Returns none while a template's version is unknown.
pub async fn outdated(group: &AutoScalingGroup, shapes: &Shapes, deadline: Instant) -> Vec<InstanceId> {
    let of_types = overrides(group).iter().filter_map(|choice| choice.launch_template_specification());
    let mut current = Vec::new();
    for template in launch_template(group).into_iter().chain(of_types) {
        let (_, version) = name_and_version(template);
        let number = match version.parse::<i64>() {
            Ok(number) => number,
            Err(_) => match shapes.template(template, deadline).await {
                Ok(spec) => spec.version,
                Err(_) => return Vec::new(),
            },
        };
        // The latest version may have been read before the instance was launched.
        current.push((template, number..=if version == "$Latest" { i64::MAX } else { number }));
    }
    let is_outdated = |instance: &&Instance| match (instance.launch_template(), instance.launch_configuration_name()) {
        (Some(own), _) => own.version().and_then(|version| version.parse().ok()).is_some_and(|version: i64| {
            !current.iter().any(|(template, versions)| is_same(template, own) && versions.contains(&version))
        }),
        (None, Some(own)) => group.launch_configuration_name() != Some(own),
        (None, None) => false,
    };
    group.instances().iter().filter(is_outdated).filter_map(instance_id).collect()
}

fn is_same(a: &LaunchTemplateSpecification, b: &LaunchTemplateSpecification) -> bool {
    let ids = a.launch_template_id().zip(b.launch_template_id());
    ids.or(a.launch_template_name().zip(b.launch_template_name())).is_none_or(|(a, b)| a == b)
}
