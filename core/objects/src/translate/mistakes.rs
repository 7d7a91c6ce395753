//! Annotations that were meant for the autoscaler and have no effect as they are written.

use plimsoll_model::{Name, Share, keys, nearest_spelling};

use super::Metadata;
use super::annotations::*;

/// What users set on one kind of object, and what the autoscaler writes there itself.
pub(super) struct Vocabulary {
    settings: &'static [&'static str],
    written: &'static [&'static str],
}

pub(super) const POD: Vocabulary = Vocabulary {
    settings: &[
        SAFE_TO_EVICT,
        SAFE_LOCAL_VOLUMES,
        DO_NOT_DISRUPT,
        BUSY,
        SCALE_UP,
        SCALE_UP_DELAY,
        DAEMON_POD,
        EVICT_DAEMON,
        keys::MIN_ON_DEMAND,
    ],
    written: &[OUR_DELETION_COST, OUR_NOMINATION, keys::SIZED_BY],
};
pub(super) const NODE: Vocabulary = Vocabulary {
    settings: &[NO_SCALE_DOWN, SCALE_DOWN_DISABLED, DO_NOT_DISRUPT],
    written: &[STAGE, STAGE_SINCE, CORDONED, LB_EXCLUDED],
};
const WORKLOAD: Vocabulary = Vocabulary { settings: &[SURGE], written: &[SURGED_FROM] };
const CONTROLS: Vocabulary = Vocabulary { settings: &[PAUSED], written: &[] };

/// Settings whose value is `true` or `false`.
const SWITCHES: [&str; 8] =
    [SURGE, SAFE_TO_EVICT, BUSY, SCALE_UP, DAEMON_POD, EVICT_DAEMON, NO_SCALE_DOWN, SCALE_DOWN_DISABLED];
/// These permit an eviction, so their `true` must be in lower case.
const PERMISSIONS: [&str; 3] = [SAFE_TO_EVICT, DAEMON_POD, EVICT_DAEMON];
/// A key that is this many edits from a setting's is taken for a typing mistake.
const MOST_SLIPS: usize = 2;

impl Vocabulary {
    /// Describes the first mistake, with the nearest right key.
    pub fn mistake_in(&self, metadata: &Metadata<'_>) -> Option<Name> {
        let annotations = metadata.annotations.iter().filter_map(|(key, value)| self.judge_annotation(key, value));
        let labels = metadata.labels.iter().filter_map(|(key, _)| {
            Some(format!("the label {key} has no effect; did you mean the annotation {}?", self.resembled_by(key)?))
        });
        annotations.chain(labels).next().map(Name::from)
    }

    fn judge_annotation(&self, key: &str, value: &str) -> Option<String> {
        if self.settings.contains(&key) {
            let says = |word: &str| value.eq_ignore_ascii_case(word);
            let is_true = if PERMISSIONS.contains(&key) { value == "true" } else { says("true") };
            let is_understood = is_true || says("false") || (key == SAFE_TO_EVICT && says("on-completion"));
            let shown: String = value.chars().take(80).collect();
            if key == keys::MIN_ON_DEMAND && value.parse::<Share>().is_err() {
                return Some(format!(
                    "the annotation {key} is {shown:?}, and must be a count such as 2, or a percentage such as 30%"
                ));
            }
            let is_wrong = SWITCHES.contains(&key) && !is_understood;
            return is_wrong.then(|| format!("the annotation {key} is {shown:?}, and must be \"true\" or \"false\""));
        }
        let hint = self.meant_by(key).map(|meant| format!("; did you mean {meant}?"));
        (self.claims(key) || hint.is_some())
            .then(|| format!("the annotation {key} has no effect{}", hint.unwrap_or_default()))
    }

    /// Whether the key has our prefix, and the autoscaler did not write it.
    fn claims(&self, key: &str) -> bool {
        key.starts_with(keys::SETTING_PREFIX) && !self.written.contains(&key)
    }

    fn meant_by(&self, key: &str) -> Option<&'static str> {
        self.resembled_by(key).or_else(|| self.nearest(key).filter(|_| self.claims(key)))
    }

    /// The setting that the key is a misspelling of, or whose name it has under another autoscaler's prefix or none.
    fn resembled_by(&self, key: &str) -> Option<&'static str> {
        if !is_for_an_autoscaler(key) {
            return None;
        }
        // Karpenter's retired protections, `do-not-evict` and `do-not-consolidate`, have no effect there either.
        if key.starts_with("karpenter.sh/do-not-") && self.settings.contains(&DO_NOT_DISRUPT) {
            return Some(DO_NOT_DISRUPT);
        }
        let plain = key.to_lowercase().replace('_', "-");
        let slips = |setting: &str| {
            strsim::osa_distance(&plain, setting).min(strsim::osa_distance(name_of(&plain), name_of(setting)) + 1)
        };
        let nearest = self.settings.iter().map(|setting| (slips(setting), *setting)).min_by_key(|(slips, _)| *slips);
        nearest.filter(|(slips, _)| *slips <= MOST_SLIPS).map(|(_, setting)| setting)
    }

    fn nearest(&self, key: &str) -> Option<&'static str> {
        let name = nearest_spelling(name_of(key), self.settings.iter().map(|setting| name_of(setting)))?;
        self.settings.iter().copied().find(|setting| name_of(setting) == name)
    }
}

/// A pod's setting on its workload reaches no pod.
pub(super) fn in_workload(own: &Metadata<'_>, template: &Metadata<'_>) -> Option<Name> {
    let mut for_pods = POD.settings.iter().filter(|key| own.annotations.get(key).is_some()).peekable();
    if for_pods.peek().is_none() {
        return WORKLOAD.mistake_in(own);
    }
    let key = for_pods.find(|key| template.annotations.get(key).is_none())?;
    Some(format!("the annotation {key} has no effect here; move it to spec.template.metadata").into())
}

/// Names an annotation or a label that was meant as the pause switch. Its value tells it from a note such as `paused-by`.
pub(super) fn attempted_pause(metadata: &Metadata<'_>) -> Option<String> {
    let annotations = metadata.annotations.iter().map(|(key, value)| ("annotation", key, value));
    let mut all = annotations.chain(metadata.labels.iter().map(|(key, value)| ("label", key, value)));
    let words = ["all", "scale-down", "scaledown", "scale_down", "true", "yes", "on", "1"];
    let pauses = |value: &str| words.iter().any(|word| value.trim().eq_ignore_ascii_case(word));
    let (what, key, _) = all.find(|(_, key, value)| pauses(value) && CONTROLS.meant_by(key).is_some())?;
    Some(format!("the {what} {key}"))
}

pub(super) fn is_misspelt(key: &str) -> bool {
    [POD, NODE, CONTROLS].iter().any(|vocabulary| vocabulary.resembled_by(key).is_some())
}

fn name_of(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

/// This quick test lets most keys skip the search for a similar spelling.
fn is_for_an_autoscaler(key: &str) -> bool {
    ["plims", "autoscal", "karpenter.sh/do", "evict", "disrupt", "scale-down", "min-on-demand"]
        .iter()
        .any(|word| key.contains(word))
}
