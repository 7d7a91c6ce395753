//! Borrowed views of JSON, and errors that name their field.

mod problem;
mod scalar;
mod shapes;
mod unread;

use plimsoll_model::Quantity;
pub(crate) use problem::{At, Problem, Result, each};
pub(crate) use scalar::Scalar;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
pub(crate) use shapes::*;
pub(crate) use unread::unread_fields;

/// Reads JSON. An error names the field: `spec.replicas: invalid type: ...`.
pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    // Tracking the path is slow, so only a failure pays for it.
    serde_json::from_str(json).map_err(|error| {
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        let path = tracked.err().map(|error| error.path().to_string()).filter(|path| path != ".");
        // The position is within one object's JSON, which is not what the user sees.
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
        Problem::new(path.unwrap_or_default(), message)
    })
}

/// A quantity, written as a string or as a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QuantityField(pub Quantity);

impl<'de> Deserialize<'de> for QuantityField {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        text.parse().map(Self).map_err(D::Error::custom)
    }
}
