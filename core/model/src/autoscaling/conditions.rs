//! The types and reasons of an autoscaler's conditions that are read back or told apart.

pub const ABLE_TO_SCALE: &str = "AbleToScale";
pub const SCALING_ACTIVE: &str = "ScalingActive";
pub const SCALING_LIMITED: &str = "ScalingLimited";
pub const SCALED_TO_ZERO: &str = "ScaledToZero";
/// It is false while any metric is missing, stale, negative or not a number, even if the others suffice.
pub const METRICS_SOUND: &str = "MetricsSound";
/// It is present, and true, while admission would refuse pods that the count calls for.
pub const PODS_REFUSED: &str = "PodsRefused";
pub const FORECASTING: &str = "Forecasting";

pub const RECOMMENDATION_PROVIDED: &str = "RecommendationProvided";
pub const CONFIG_UNSUPPORTED: &str = "ConfigUnsupported";
pub const NO_PODS_MATCHED: &str = "NoPodsMatched";
pub const LOW_CONFIDENCE: &str = "LowConfidence";
pub const CAPPED_BY_NODES: &str = "CappedByNodes";
pub const LEFT_TO_HORIZONTAL: &str = "LeftToHorizontal";
/// It is true while a pod needs a new size and cannot be given it.
pub const UPDATE_BLOCKED: &str = "UpdateBlocked";

/// The reason when someone else took the target to zero.
pub const SCALING_DISABLED: &str = "ScalingDisabled";
/// The reason when pods have the target's labels and another controller.
pub const NOT_OWNED: &str = "NotOwned";
pub const EVICTIONS_BACKED_OFF: &str = "ReplacementNotSized";
pub const INVALID_SPEC: &str = "InvalidSpec";
pub const PAUSED: &str = "Paused";
pub const WATCH_STALE: &str = "WatchStale";

/// Whether a condition calls for the user's attention.
pub fn is_trouble(kind: &str, holds: bool, reason: &str) -> bool {
    match kind {
        ABLE_TO_SCALE | METRICS_SOUND => !holds,
        SCALING_ACTIVE => !holds && reason != SCALING_DISABLED,
        NO_PODS_MATCHED => reason == NOT_OWNED,
        PODS_REFUSED | CONFIG_UNSUPPORTED | CAPPED_BY_NODES | UPDATE_BLOCKED => holds,
        _ => false,
    }
}
