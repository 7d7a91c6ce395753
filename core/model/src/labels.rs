//! Labels, and the selectors that match them.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Name, Shared};

/// An interned set of labels, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Shared<Vec<(Name, Name)>>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Name> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    /// Works like [`Self::get`], but compares addresses and not text.
    pub fn lookup(&self, key: &Name) -> Option<&Name> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Name, Name)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn with(&self, key: impl Into<Name>, value: impl Into<Name>) -> Self {
        self.iter().cloned().chain([(key.into(), value.into())]).collect()
    }

    /// These labels and `other`'s, whose values win.
    pub fn merged(&self, other: &Labels) -> Self {
        self.iter().chain(other.iter()).cloned().collect()
    }

    pub fn filtered(&self, mut keep: impl FnMut(&Name, &Name) -> bool) -> Self {
        Self(Shared::new(self.iter().filter(|(key, value)| keep(key, value)).cloned().collect()))
    }
}

/// Of two values for one key the later wins.
impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Name, Name)> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        Self(Shared::new(pairs))
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(std::collections::BTreeMap::<Name, Name>::deserialize(deserializer)?.into_iter().collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In(Vec<Name>),
    NotIn(Vec<Name>),
    Exists,
    DoesNotExist,
    Gt(i64),
    Lt(i64),
}

impl Operator {
    pub fn accepts(&self, value: Option<&Name>) -> bool {
        let number = || value.and_then(|text| text.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(bound) => number().is_some_and(|number| number > *bound),
            Self::Lt(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
}

impl Requirement {
    pub fn equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self { key: key.into(), operator: Operator::In(vec![value.into()]) }
    }

    pub fn not_equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self { key: key.into(), operator: Operator::NotIn(vec![value.into()]) }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.operator.accepts(labels.lookup(&self.key))
    }

    /// Whether this lists the values of a label, and `other` accepts none of them.
    pub fn contradicts(&self, other: &Self) -> bool {
        let Operator::In(values) = &self.operator else { return false };
        self.key == other.key && !values.iter().any(|value| other.operator.accepts(Some(value)))
    }
}

/// Writes it in the syntax of `kubectl -l`.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let list = |values: &[Name]| values.iter().map(Name::as_str).collect::<Vec<_>>().join(",");
        match &self.operator {
            Operator::In(values) if values.len() == 1 => write!(f, "{key}={}", list(values)),
            Operator::In(values) => write!(f, "{key} in ({})", list(values)),
            Operator::NotIn(values) => write!(f, "{key} notin ({})", list(values)),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt(bound) => write!(f, "{key}>{bound}"),
            Operator::Lt(bound) => write!(f, "{key}<{bound}"),
        }
    }
}

/// Requirements that must all hold. With none, it matches everything.
///
/// A selector that is absent in Kubernetes matches nothing: that is `None` wherever it can occur.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}

impl From<&Labels> for Selector {
    fn from(labels: &Labels) -> Self {
        Self(labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone())).collect())
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

/// One term of a node affinity. An empty term matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeTerm {
    pub labels: Selector,
    /// `matchFields`, which can only test `metadata.name`.
    pub name: Vec<Operator>,
}

impl NodeTerm {
    pub fn matches(&self, name: &Name, labels: &Labels) -> bool {
        !(self.labels.0.is_empty() && self.name.is_empty())
            && self.labels.matches(labels)
            && self.name.iter().all(|operator| operator.accepts(Some(name)))
    }
}

/// Terms of which one must match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeAffinity(pub Vec<NodeTerm>);

impl NodeAffinity {
    pub fn matches(&self, name: &Name, labels: &Labels) -> bool {
        self.0.iter().any(|term| term.matches(name, labels))
    }
}

impl From<Selector> for NodeAffinity {
    fn from(labels: Selector) -> Self {
        Self(vec![NodeTerm { labels, name: Vec::new() }])
    }
}

impl fmt::Display for NodeAffinity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |term: &NodeTerm| {
            let named =
                term.name.iter().map(|test| Requirement { key: "metadata.name".into(), operator: test.clone() });
            Selector(term.labels.0.iter().cloned().chain(named).collect()).to_string()
        };
        f.write_str(&self.0.iter().map(describe).collect::<Vec<_>>().join(" or "))
    }
}
