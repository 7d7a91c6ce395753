//! The fields of an Auto Scaling group that take some digging.

use aws_sdk_autoscaling::types::{AutoScalingGroup, LaunchTemplateOverrides, LaunchTemplateSpecification};

pub fn tag<'a>(group: &'a AutoScalingGroup, key: &str) -> Option<&'a str> {
    group.tags().iter().find(|tag| tag.key() == Some(key)).map(|tag| tag.value().unwrap_or_default())
}

pub fn launch_template(group: &AutoScalingGroup) -> Option<&LaunchTemplateSpecification> {
    let mixed = || group.mixed_instances_policy()?.launch_template()?.launch_template_specification();
    mixed().or(group.launch_template())
}

pub fn name_and_version(template: &LaunchTemplateSpecification) -> (&str, &str) {
    let name = template.launch_template_id().or(template.launch_template_name()).unwrap_or_default();
    (name, template.version().filter(|version| !version.is_empty()).unwrap_or("$Default"))
}

pub fn overrides(group: &AutoScalingGroup) -> &[LaunchTemplateOverrides] {
    let template = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
    template.map(|template| template.overrides()).unwrap_or_default()
}
