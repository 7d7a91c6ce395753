//! AWS's errors as the kinds that the engine tells apart, with messages that name the fix.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_autoscaling::error::{ProvideErrorMetadata, SdkError};
use plimsoll_model::{CloudError, CloudErrorKind, FailureScope, LaunchFailure};
use plimsoll_provider::{excerpt, root_cause, uncertain};

const THROTTLED: [&str; 5] =
    ["Throttling", "ThrottlingException", "RequestLimitExceeded", "RequestThrottled", "TooManyRequestsException"];
const BUSY: [&str; 2] = ["ResourceContention", "ScalingActivityInProgress"];
const NOT_ALLOWED: [&str; 3] = ["AccessDenied", "AccessDeniedException", "UnauthorizedOperation"];
const NOT_RECOGNISED: [&str; 8] = [
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "RequestExpired",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
];
/// Codes that begin like this would meet every type.
const OF_TEMPLATE: [&str; 5] =
    ["InvalidLaunchTemplate", "InvalidKMSKey", "InvalidGroup", "InvalidKeyPair", "TagLimitExceeded"];

/// A failed call, with AWS's code for the callers that act on it. The code is empty if there was no answer.
pub struct Refusal {
    pub code: String,
    pub error: CloudError,
}

impl From<CloudError> for Refusal {
    fn from(error: CloudError) -> Self {
        Self { code: String::new(), error }
    }
}

impl From<Refusal> for CloudError {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

/// One call, for its error messages.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The action's name in IAM, such as `autoscaling:SetDesiredCapacity`.
    pub action: &'a str,
    pub region: &'a str,
}

impl Call<'_> {
    pub fn refused(self, status: u16, code: &str, message: &str, retry_after: Option<&str>) -> CloudError {
        let Self { action, region } = self;
        if NOT_RECOGNISED.contains(&code) || status == 401 {
            // AWS's own message can quote the signed request, session token and all.
            let message = format!(
                "{action}: AWS does not accept the credentials in {region} ({code}); check that they are current, \
                 that AWS_REGION is enabled for the account, and that the clock is right"
            );
            return CloudError::new(CloudErrorKind::Denied, message);
        }
        let wait = plimsoll_provider::retry_after(retry_after);
        let (kind, fix) = match status {
            _ if THROTTLED.contains(&code) || status == 429 => (CloudErrorKind::Throttled(wait), String::new()),
            _ if BUSY.contains(&code) => (CloudErrorKind::Conflict, String::new()),
            _ if NOT_ALLOWED.contains(&code) || status == 403 => {
                (CloudErrorKind::Denied, format!("; allow {action} in the IAM policy of Plimsoll's role"))
            }
            400..500 if status != 408 => (CloudErrorKind::Rejected, String::new()),
            _ => (CloudErrorKind::Uncertain, String::new()),
        };
        let message = readable(message);
        CloudError::new(kind, format!("{action} in {region} failed with {status} {code}: {message}{fix}"))
    }

    pub fn unanswered(self, error: &(dyn Error + 'static)) -> CloudError {
        let Self { action, region } = self;
        let mut causes = std::iter::successors(Some(error), |&error| error.source());
        let cause = root_cause(error);
        // With no provider to give credentials, the SDK reports that it has no way to authenticate.
        if causes.any(|error| error.is::<CredentialsError>() || error.to_string().contains("auth scheme")) {
            let message = format!(
                "{action}: no AWS credentials could be loaded ({cause}); give Plimsoll's service account a role with \
                 EKS Pod Identity or IRSA, set AWS_PROFILE to a profile that is signed in, or set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY"
            );
            return CloudError::new(CloudErrorKind::Denied, message);
        }
        let message = format!(
            "{action} in {region} got no usable answer ({cause}); if this lasts, check AWS_REGION, AWS_ENDPOINT_URL \
             and the network"
        );
        uncertain(message)
    }

    pub fn failed<E: ProvideErrorMetadata + Error + 'static>(self, error: &SdkError<E>) -> CloudError {
        match error.raw_response().filter(|reply| !reply.status().is_success()) {
            Some(reply) => self.refused(
                reply.status().as_u16(),
                error.code().unwrap_or_default(),
                error.message().unwrap_or_default(),
                reply.headers().get("retry-after"),
            ),
            None => self.unanswered(error),
        }
    }
}

/// A server that never stops paging must not hang a listing.
pub fn endless(action: &str) -> CloudError {
    uncertain(format!("{action}: the pages do not end"))
}

/// EC2 appends a kilobyte that only `sts decode-authorization-message` can read.
fn readable(message: &str) -> String {
    excerpt(message.split(" Encoded authorization failure").next().unwrap_or_default())
}

/// Returns why a fleet launched too few instances, and what else would fail for the same cause.
pub fn fleet_failure(code: &str, message: &str) -> LaunchFailure {
    use CloudErrorKind::{Denied, Quota, Rejected, StockOut, Throttled};
    let (kind, scope, fix) = match code.trim_start_matches("Server.").trim_start_matches("Client.") {
        "InsufficientInstanceCapacity"
        | "InsufficientCapacity"
        | "UnfulfillableCapacity"
        | "SpotMaxPriceTooLow"
        | "ReservationCapacityExceeded" => (StockOut, FailureScope::Offering, ""),
        "VcpuLimitExceeded" | "MaxSpotInstanceCountExceeded" | "InstanceLimitExceeded" => {
            (Quota, FailureScope::Quota, "; raise the quota in Service Quotas")
        }
        "InsufficientFreeAddressesInSubnet" => (Quota, FailureScope::Zone, "; give the copied group another subnet"),
        "InsufficientVolumeCapacity" => (StockOut, FailureScope::Zone, ""),
        "VolumeLimitExceeded" | "MaxFleetCountExceeded" | "PendingVerification" => (Quota, FailureScope::Group, ""),
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => (
            Denied,
            FailureScope::CapacityType,
            "; run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`",
        ),
        code if THROTTLED.contains(&code) => (Throttled(None), FailureScope::Group, ""),
        code if NOT_ALLOWED.contains(&code) => {
            (Denied, FailureScope::Group, "; allow ec2:RunInstances, ec2:CreateTags and iam:PassRole")
        }
        // The account's default can expose tags where the template says nothing.
        _ if message.contains("is not a valid tag key") => (
            Rejected,
            FailureScope::Group,
            "; set InstanceMetadataTags to disabled in the copied group's launch template",
        ),
        code if OF_TEMPLATE.iter().any(|it| code.starts_with(it))
            || message.contains("Invalid IAM Instance Profile") =>
        {
            (Rejected, FailureScope::Group, "; check the copied group's launch template")
        }
        _ => (Rejected, FailureScope::Offering, ""),
    };
    LaunchFailure { error: CloudError::new(kind, format!("{}: {}{fix}", excerpt(code), readable(message))), scope }
}

/// A failed scaling activity has no code, only this sentence.
pub fn launch_failure(status_message: &str) -> CloudError {
    let text = status_message.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let kind =
        if mentions(&["limitexceeded", "countexceeded", "count exceeded", "vcpu limit", "instance limit", "quota"]) {
            CloudErrorKind::Quota
        } else if mentions(&[
            "insufficientinstancecapacity",
            "unfulfillablecapacity",
            "spotmaxpricetoolow",
            "reservationcapacityexceeded",
            "not have sufficient",
            "insufficient capacity",
            "no spot capacity",
            "lower than the minimum required spot",
        ]) {
            CloudErrorKind::StockOut
        } else if mentions(&["not authorized", "unauthorizedoperation", "accessdenied", "access denied"]) {
            CloudErrorKind::Denied
        } else {
            CloudErrorKind::Rejected
        };
    CloudError::new(kind, excerpt(status_message))
}

#[cfg(test)]
mod tests {
    use CloudErrorKind::*;

    use super::*;

    #[test]
    fn failed_launches_are_told_apart() {
        let cases = [
            ("We currently do not have sufficient g4dn.8xlarge capacity in the Availability Zone", StockOut),
            ("There is no Spot capacity available that matches your request.", StockOut),
            ("Could not launch Spot Instances. UnfulfillableCapacity - Unable to fulfill capacity", StockOut),
            ("Max spot instance count exceeded. Launching EC2 instance failed.", Quota),
            ("Could not launch On-Demand Instances. VcpuLimitExceeded - You have requested more vCPU", Quota),
            ("You have requested more instances (7) than your current instance limit of 6 allows", Quota),
            ("You are not authorized to perform this operation.", Denied),
            ("InvalidFleetConfiguration - Your requested instance type (p3.8xlarge) is not supported", Rejected),
        ];
        for (message, kind) in cases {
            assert_eq!(launch_failure(message).kind, kind, "{message}");
        }
    }

    #[test]
    fn a_fault_of_the_template_is_not_tried_with_every_type() {
        let cases = [
            ("InvalidParameterValue", "'plimsoll.dev/order' is not a valid tag key.", FailureScope::Group),
            ("InvalidParameterValue", "Value (a) is invalid. Invalid IAM Instance Profile name", FailureScope::Group),
            ("InvalidKeyPair.NotFound", "", FailureScope::Group),
            ("TagLimitExceeded", "", FailureScope::Group),
            ("InvalidParameterValue", "The architecture does not match.", FailureScope::Offering),
        ];
        for (code, message, scope) in cases {
            assert_eq!(fleet_failure(code, message).scope, scope, "{code}: {message}");
        }
    }

    #[test]
    fn a_quoted_request_stays_out_of_the_message() {
        let call = Call { action: "eks:DescribeNodegroup", region: "eu-west-1" };
        let error = call.refused(403, "InvalidSignatureException", "x-amz-security-token:hunter2", None);
        assert!(error.kind == Denied && !error.message.contains("hunter2"), "{error}");
    }
}
