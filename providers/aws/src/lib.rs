//! AWS Auto Scaling groups, EKS managed node groups among them, and EC2 fleets for open groups.

mod api;
mod describe;
mod discovery;
mod notices;
mod open;
mod owner;
mod protection;
mod provider;
mod user_data;

use std::sync::Arc;
use std::time::Duration;

use aws_config::{BehaviorVersion, SdkConfig};
use plimsoll_model::CloudError;
use plimsoll_provider::{CloudOptions, Provider};

pub use crate::api::default_url;
use crate::discovery::Discovery;
use crate::provider::Aws;

/// The longest that AWS's reads are taken to trail its writes.
const READ_LAG: Duration = Duration::from_secs(30);

/// Takes the region, credentials and endpoints from where every AWS SDK takes them. Credentials are first
/// asked for by the first call.
pub async fn connect(options: &CloudOptions) -> Result<Arc<dyn Provider>, CloudError> {
    let discovery = Discovery::new(options)?;
    refuse_overrides(options)?;
    let config = aws_config::load_defaults(BehaviorVersion::latest()).await;
    Ok(Arc::new(Aws::new(options, discovery, &config, |name| std::env::var(name).ok(), READ_LAG)?))
}

/// Like [`connect`], but takes nothing from the environment. `lag` is the longest that reads trail writes.
pub fn connect_with(
    options: &CloudOptions,
    config: &SdkConfig,
    lag: Duration,
) -> Result<Arc<dyn Provider>, CloudError> {
    Ok(Arc::new(Aws::new(options, Discovery::new(options)?, config, |_| None, lag)?))
}

/// Cluster Autoscaler reads only endpoints from `--cloud-config`. To pass over those would send calls elsewhere.
fn refuse_overrides(options: &CloudOptions) -> Result<(), CloudError> {
    let Some(text) = options.config_text()? else { return Ok(()) };
    let mut sections = text.lines().filter_map(|line| line.trim().strip_prefix('['));
    if sections.any(|section| section.trim().to_lowercase().starts_with("serviceoverride")) {
        return Err(options.bad_config(
            "ServiceOverride is not read. Remove it, and set AWS_ENDPOINT_URL, or AWS_ENDPOINT_URL_AUTO_SCALING, \
             _EC2, _EKS, _PRICING and _SQS, instead",
        ));
    }
    tracing::warn!("--cloud-config has no effect on AWS");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cloud_config_that_moves_an_endpoint_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let options = CloudOptions { config: Some(file.path().into()), ..Default::default() };
        std::fs::write(&file, "[Global]\n; [ServiceOverride \"1\"]\n").unwrap();
        assert_eq!(refuse_overrides(&options), Ok(()));
        std::fs::write(&file, "\u{feff}[serviceOverride \"1\"]\r\nService=ec2\r\n").unwrap();
        assert!(refuse_overrides(&options).unwrap_err().message.contains("AWS_ENDPOINT_URL"));
    }
}
