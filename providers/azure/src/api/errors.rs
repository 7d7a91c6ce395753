//! Azure's errors as the kinds that the engine tells apart, with messages that name the fix.

use std::time::Duration;

use azure_core_legacy::error::{Error, ErrorKind};
use plimsoll_model::{CloudError, CloudErrorKind};
use plimsoll_provider::{excerpt, root_cause, uncertain};
use serde::Deserialize;

use super::MOST_PAGES;

/// AKS runs one operation on a pool at a time, and each takes minutes.
pub const AKS_IS_BUSY_FOR: Duration = Duration::from_mins(1);

/// An error as Resource Manager writes it, in a reply, an operation or a machine's status.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Problem {
    pub code: String,
    /// AKS gives the cause here, under a general code.
    pub subcode: Option<String>,
    pub message: String,
    pub details: Option<Vec<Problem>>,
}

impl Problem {
    /// Returns the error for work that Azure accepted and could not do.
    pub fn failure(&self) -> CloudError {
        let (kind, cause) = self.shortage().unwrap_or((CloudErrorKind::Rejected, self));
        CloudError::new(kind, format!("{}: {}", cause.code, excerpt(&cause.message)))
    }

    /// `action` is what a role must allow for the call.
    pub fn refusal(&self, action: &str, status: u16, retry_after: Option<Duration>) -> CloudError {
        let (kind, fix) = match (status, self.code.as_str(), self.shortage()) {
            (429, ..) => (CloudErrorKind::Throttled(retry_after), String::new()),
            (.., Some((kind, _))) => (kind, String::new()),
            (401, ..) => (CloudErrorKind::Denied, "; check that ARM_TENANT_ID owns the subscription".into()),
            (_, "LinkedAuthorizationFailed", _) => {
                (CloudErrorKind::Denied, "; allow that action on the linked resource in Plimsoll's role".into())
            }
            (403, ..) => (
                CloudErrorKind::Denied,
                format!("; allow {action} in Plimsoll's role, and check ARM_SUBSCRIPTION_ID and ARM_RESOURCE_GROUP"),
            ),
            (_, "SubscriptionNotFound" | "InvalidSubscriptionId" | "ResourceGroupNotFound", _) => {
                (CloudErrorKind::Rejected, "; check ARM_SUBSCRIPTION_ID, ARM_RESOURCE_GROUP and ARM_CLOUD".into())
            }
            // AKS is busy with another operation on the cluster.
            (409, ..) if action.starts_with("Microsoft.ContainerService/") => {
                (CloudErrorKind::Throttled(retry_after.or(Some(AKS_IS_BUSY_FOR))), String::new())
            }
            (409, code, _) if code != "OperationNotAllowed" => (CloudErrorKind::Conflict, String::new()),
            (412, ..) => (CloudErrorKind::Conflict, String::new()),
            (400..500, ..) if status != 408 => (CloudErrorKind::Rejected, String::new()),
            _ => (CloudErrorKind::Uncertain, String::new()),
        };
        CloudError::new(kind, format!("{action} failed with {status} {}{fix}", self.failure()))
    }

    /// A shortage can hide in the details of a general error.
    fn shortage(&self) -> Option<(CloudErrorKind, &Self)> {
        let code = self.subcode.as_ref().filter(|it| it.contains("Allocation")).unwrap_or(&self.code).to_lowercase();
        if code.ends_with("allocationfailed") || code.ends_with("allocationrequest") || code == "skunotavailable" {
            Some((CloudErrorKind::StockOut, self))
        } else if code.contains("quota")
            || (code == "operationnotallowed" && self.message.to_lowercase().contains("quota"))
        {
            Some((CloudErrorKind::Quota, self))
        } else {
            self.details.iter().flatten().find_map(Self::shortage)
        }
    }
}

pub fn endless() -> CloudError {
    uncertain(format!("a list of Azure's has more than {MOST_PAGES} pages"))
}

/// Takes an error through the SDK, whose own would drop the headers.
pub fn carry(error: CloudError) -> Error {
    Error::new(ErrorKind::Other, error)
}

pub fn carried(error: Error) -> CloudError {
    let unreadable = |error| uncertain(format!("Azure's reply could not be read ({})", root_cause(&error)));
    error.into_downcast().unwrap_or_else(unreadable)
}
