//! What each open group may launch, and whether the cloud would let it.

use plimsoll_model::{CloudGroup, Listing, Name, OpenGroups, OpenSpec};
use plimsoll_provider::{Listed, Router};

use super::Finding;
use crate::output::counted;

pub async fn check(router: &Router, open: &OpenGroups, listing: &Listing) -> Vec<Finding> {
    let (Ok(launcher), mut findings) = (router.launcher(), Vec::new()) else { return Vec::new() };
    for (name, spec) in open.iter().filter(|(name, _)| router.listed_as(name) == Some(Listed::Open)) {
        findings.extend(listing.get(name).and_then(|group| choice(name, spec, group.as_ref().ok()?)));
        findings.extend(launcher.check(name, spec).await.into_iter().map(|(what, outcome)| match outcome {
            Ok(()) => Finding::ok(format!("{name}: {what}")),
            Err(error) => Finding::problem(
                format!("{name}: {what}: {error}"),
                "give the provider what its page in docs/clouds lists",
            ),
        }));
    }
    findings
}

/// A group with no catalogue at all is reported with the other groups that cannot grow.
fn choice(name: &Name, spec: &OpenSpec, group: &CloudGroup) -> Option<Finding> {
    let open = group.open.as_ref().filter(|open| !open.types.is_empty())?;
    let requirements = spec.requirements_in_force(open.arch.as_ref());
    let allowed = open.types.iter().map(|of_type| {
        of_type.offerings.iter().filter(|it| requirements.matches(&spec.node(name, of_type, it).labels)).count()
    });
    let allowed: Vec<_> = allowed.filter(|offerings| *offerings > 0).collect();
    let listed = counted(open.types.len(), "type");
    Some(if allowed.is_empty() {
        let in_force: Vec<_> = requirements.0.iter().map(ToString::to_string).collect();
        Finding::problem(
            format!("{name} is open, and none of the {listed} meets {}", in_force.join(",")),
            "widen its requirements; `plimsoll catalog` prints each type's labels",
        )
    } else {
        let offerings = counted(allowed.iter().sum(), "offering");
        Finding::ok(format!("{name} is open, and may launch {} of the {listed}, in {offerings}", allowed.len()))
    })
}
