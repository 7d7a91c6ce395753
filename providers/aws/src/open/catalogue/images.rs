//! Which image runs on which instance type.
//!
//! EKS and Bottlerocket publish each release for every architecture and accelerator, under names that differ only in
//! those. So the copied group's image leads to the others of the very same release, and never to a newer one.

use plimsoll_model::CloudError;

use crate::api::{Image, InstanceType, Signed};
use crate::open::source::Source;

/// The copied group's image, and the others of its release.
pub struct Images {
    pub own: Image,
    /// Each has the driver that it serves. This is empty for an image whose name tells nothing.
    release: Vec<(&'static str, Image)>,
}

impl Images {
    pub async fn read(api: &Signed, id: &str) -> Result<Self, CloudError> {
        let own = api.image(id).await?;
        let (drivers, names): (Vec<_>, Vec<_>) = release_of(&own.name).into_iter().unzip();
        let mut found = if names.is_empty() { Vec::new() } else { api.images_named(&own.owner, &names).await? };
        found.insert(0, own.clone());
        let named = |(driver, name)| Some((driver, found.iter().find(|image| image.name == name)?.clone()));
        Ok(Self { release: drivers.into_iter().zip(names).filter_map(named).collect(), own })
    }

    /// `own_types` are those that the copied group launches, which its image is known to serve.
    pub fn for_type(&self, found: &InstanceType, source: &Source, own_types: &[&InstanceType]) -> Option<&Image> {
        let is_like_own = match own_types {
            [] => found.driver.is_empty() && self.release.is_empty(),
            own_types => own_types.iter().any(|own| own.driver == found.driver),
        };
        let published = self.release.iter().filter(|(driver, _)| *driver == found.driver).map(|(_, image)| image);
        let mut images = is_like_own.then_some(&self.own).into_iter().chain(published);
        images.find(|image| runs_on(image, found) && fits_volumes(image, source))
    }
}

/// Returns the names of a release's images, each with the driver that it has.
fn release_of(name: &str) -> Vec<(&'static str, String)> {
    let mut names = Vec::new();
    if let Some(rest) = name.strip_prefix("amazon-eks-node-al2023-") {
        let [_, "standard" | "nvidia" | "neuron", release] = rest.splitn(3, '-').collect::<Vec<_>>()[..] else {
            return names;
        };
        for arch in ["x86_64", "arm64"] {
            for (driver, variant) in [("", "standard"), ("nvidia", "nvidia"), ("neuron", "neuron")] {
                names.push((driver, format!("amazon-eks-node-al2023-{arch}-{variant}-{release}")));
            }
        }
    } else if let Some(rest) = name.strip_prefix("bottlerocket-aws-k8s-") {
        let Some((variant, release)) = rest.split_once("-x86_64-").or(rest.split_once("-aarch64-")) else {
            return names;
        };
        let version = variant.split('-').next().unwrap_or_default();
        let fips = if variant.ends_with("-fips") { "-fips" } else { "" };
        for arch in ["x86_64", "aarch64"] {
            for (driver, variant) in [("", ""), ("nvidia", "-nvidia")] {
                names.push((driver, format!("bottlerocket-aws-k8s-{version}{variant}{fips}-{arch}-{release}")));
            }
        }
    } else {
        let stems =
            [("", "amazon-eks-node-1."), ("", "amazon-eks-arm64-node-1."), ("nvidia", "amazon-eks-gpu-node-1.")];
        if let Some(release) = stems.iter().find_map(|(_, stem)| name.strip_prefix(stem)) {
            names.extend(stems.map(|(driver, stem)| (driver, format!("{stem}{release}"))));
        }
    }
    names
}

fn runs_on(image: &Image, found: &InstanceType) -> bool {
    let names_it = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, &found.name));
    let boots =
        image.boot_mode.as_ref().is_none_or(|mode| found.boot_modes.is_empty() || found.boot_modes.contains(mode));
    let is_allowed = (image.only_types.is_empty() || names_it(&image.only_types)) && !names_it(&image.not_types);
    let has_devices = (image.has_ena || !found.needs_ena) && (found.has_tpm || !image.needs_tpm);
    !found.arch.is_empty() && image.arch == found.arch && boots && is_allowed && has_devices
}

/// A volume cannot be smaller than the snapshot that it is made from.
fn fits_volumes(image: &Image, source: &Source) -> bool {
    let stated = &source.template.spec.volumes;
    image.volumes.iter().all(|own| stated.iter().all(|it| it.device != own.device || it.gibibytes >= own.gibibytes))
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == name };
    let Some(rest) = name.strip_prefix(start) else { return false };
    (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|rest| matches(pattern, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_image_of_a_release_leads_to_the_others() {
        let releases: [&[&str]; 4] = [
            &[
                "amazon-eks-node-al2023-x86_64-standard-1.33-v20250715",
                "amazon-eks-node-al2023-arm64-nvidia-1.33-v20250715",
            ],
            &[
                "bottlerocket-aws-k8s-1.33-aarch64-v1.42.0-5ed15786",
                "bottlerocket-aws-k8s-1.33-nvidia-x86_64-v1.42.0-5ed15786",
            ],
            &[
                "bottlerocket-aws-k8s-1.33-fips-x86_64-v1.42.0-5ed15786",
                "bottlerocket-aws-k8s-1.33-fips-aarch64-v1.42.0-5ed15786",
            ],
            &[
                "amazon-eks-node-1.32-v20250715",
                "amazon-eks-arm64-node-1.32-v20250715",
                "amazon-eks-gpu-node-1.32-v20250715",
            ],
        ];
        for name in releases.concat() {
            let found = release_of(name);
            for other in releases.concat() {
                let is_sibling = releases.iter().any(|release| release.contains(&name) && release.contains(&other));
                assert_eq!(found.iter().any(|(_, own)| own == other), is_sibling, "{name} and {other}");
            }
        }
        assert_eq!(release_of("hardened-eks-node-1.33"), []);
    }

    #[test]
    fn wildcards_stand_for_any_text() {
        let cases =
            [("m5.*", true), ("*.large", true), ("m*.*e", true), ("m5.large", true), ("m5", false), ("c*", false)];
        for (pattern, expected) in cases {
            assert_eq!(matches(pattern, "m5.large"), expected, "{pattern}");
        }
    }
}
