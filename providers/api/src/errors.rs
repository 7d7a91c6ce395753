//! Pieces of error messages that are the same on every cloud.

use std::error::Error;
use std::time::Duration;

use plimsoll_model::{CloudError, CloudErrorKind};

pub fn rejected(message: impl Into<String>) -> CloudError {
    CloudError::new(CloudErrorKind::Rejected, message)
}

pub fn conflict(message: impl Into<String>) -> CloudError {
    CloudError::new(CloudErrorKind::Conflict, message)
}

pub fn uncertain(message: impl Into<String>) -> CloudError {
    CloudError::new(CloudErrorKind::Uncertain, message)
}

/// After a part of a change was made, any other kind would tell the caller that nothing was written.
pub fn partly(is_partial: bool, error: CloudError) -> CloudError {
    if is_partial { uncertain(format!("only part of the change was made: {error}")) } else { error }
}

/// The value of a `Retry-After` header, which the clouds give in seconds.
pub fn retry_after(header: Option<&str>) -> Option<Duration> {
    header?.trim().parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()))
}

/// A cloud's own message as part of a sentence: on one line, and of bounded length.
pub fn excerpt(message: &str) -> String {
    let line = message.split_whitespace().collect::<Vec<_>>().join(" ");
    line.trim_end_matches('.').chars().take(500).collect()
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last();
    excerpt(&root.unwrap_or(error).to_string())
}
