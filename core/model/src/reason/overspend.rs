use crate::{KeepReason, Name};

/// Why nodes cost more than the floor, which is the least that could hold their pods' requests.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum Overspend {
    #[error("nodes that are starting")]
    Booting,
    #[error("unneeded nodes that wait to be removed")]
    Unneeded,
    #[error("gaps too small for any pod")]
    Gaps,
    #[error("free room on nodes whose pods fit nowhere else")]
    Scattered,
    #[error("nodes of a dearer shape than the pods need")]
    WrongShape,
    #[error("room kept for headroom and for pods that are expected")]
    Spare,
    /// The node is the dearest of those that are held for a reason with this code.
    #[error("nodes held, such as {node}: {reason}")]
    Held { node: Name, reason: KeepReason },
}

impl Overspend {
    /// The causes that name no node.
    pub const GENERAL: [Self; 6] =
        [Self::Booting, Self::Unneeded, Self::Gaps, Self::Scattered, Self::WrongShape, Self::Spare];

    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// Returns the code of the reason for which nodes are held.
    pub fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Held { reason, .. } => Some(reason.code()),
            _ => None,
        }
    }

    pub fn remedy(&self) -> String {
        match self {
            Self::Booting => "use a node image that starts sooner".into(),
            Self::Unneeded => "lower --scale-down-unneeded-time".into(),
            Self::Gaps => "add groups of larger nodes, or choose requests that divide a node's allocatable".into(),
            Self::Scattered => "lower the largest pods' requests, or loosen their spread and affinity".into(),
            Self::WrongShape => "let the cheapest groups grow, and turn consolidation on if it is off".into(),
            Self::Spare => "lower plimsoll.dev/headroom, or set --hold-room-for-growth=false".into(),
            Self::Held { reason, .. } => reason.remedy(),
        }
    }
}
