//! How groups are named, on the command line and in the cluster.

use plimsoll_model::{BadValue, CloudError, LARGEST_GROUP, Name};

use crate::{CloudOptions, rejected};

/// Returns a new node name that is short enough for the hostname label.
pub fn new_node_name(group: &str) -> String {
    let stem = group[..group.floor_char_boundary(54)].trim_end_matches(['-', '.']);
    let suffix: String = std::iter::repeat_with(|| fastrand::digit(36)).take(8).collect();
    format!("{stem}-{suffix}")
}

/// One `--nodes=MIN:MAX:ID`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedGroup {
    pub min: u32,
    pub max: u32,
    pub id: String,
}

/// What is wrong with one `--nodes`.
#[derive(Debug, thiserror::Error)]
enum BadNodes {
    #[error("write MIN:MAX:NAME, such as 0:10:workers")]
    Form,
    #[error("{0}; write MIN:MAX:NAME")]
    Size(#[from] BadValue),
    #[error("the minimum {min} is above the maximum {max}")]
    Bounds { min: u32, max: u32 },
    #[error("the group's name is missing; write MIN:MAX:NAME")]
    NoName,
    #[error("the group is named twice, with different bounds")]
    Repeated,
}

impl CloudOptions {
    /// Returns the groups of `--nodes`, each once.
    pub fn named_groups(&self) -> Result<Vec<NamedGroup>, CloudError> {
        let mut groups = Vec::<NamedGroup>::new();
        for flag in &self.nodes {
            let refuse = |why: BadNodes| rejected(format!("--nodes={flag:?}: {why}"));
            let group = parse(flag).map_err(refuse)?;
            match groups.iter().find(|earlier| earlier.id == group.id) {
                None => groups.push(group),
                Some(earlier) if *earlier == group => {}
                Some(_) => return Err(refuse(BadNodes::Repeated)),
            }
        }
        Ok(groups)
    }
}

fn parse(flag: &str) -> Result<NamedGroup, BadNodes> {
    let parts: Vec<_> = flag.splitn(3, ':').map(str::trim).collect();
    let [min, max, id] = parts[..] else { return Err(BadNodes::Form) };
    match (parse_size(min)?, parse_size(max)?) {
        (min, max) if min > max => Err(BadNodes::Bounds { min, max }),
        _ if id.is_empty() => Err(BadNodes::NoName),
        (min, max) => Ok(NamedGroup { min, max, id: id.into() }),
    }
}

/// Reads a bound on a group's size from a flag or a tag.
pub fn parse_size(text: &str) -> Result<u32, BadValue> {
    let size = text.parse().ok().filter(|size| *size <= LARGEST_GROUP);
    size.ok_or_else(|| BadValue::new(text, format!("a whole number from 0 to {LARGEST_GROUP}")))
}

const LONGEST_NAME: usize = 253;

/// A cloud's name for a group as a DNS subdomain. One that has to change gains a hash of the original,
/// so that `Web_1` and `web-1` stay apart and no name depends on which other groups exist.
pub fn group_name(cloud_name: &str) -> Name {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_plain) && label.ends_with(is_plain) && label.chars().all(|c| is_plain(c) || c == '-')
    };
    if cloud_name.len() <= LONGEST_NAME && cloud_name.split('.').all(is_label) {
        return cloud_name.into();
    }
    // FNV-1a, because the standard library's hash may change between releases and these names must not.
    let hash = cloud_name.bytes().fold(0x811c_9dc5u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let lower = cloud_name.to_ascii_lowercase();
    let words = lower.split(|c| !is_plain(c)).filter(|word| !word.is_empty());
    let stem: String = words.flat_map(|word| word.chars().chain(['-'])).take(LONGEST_NAME - 8).collect();
    format!("{stem}{hash:08x}").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(flags: &[&str]) -> Result<Vec<NamedGroup>, CloudError> {
        CloudOptions { nodes: flags.iter().map(|flag| flag.to_string()).collect(), ..Default::default() }.named_groups()
    }

    #[test]
    fn nodes_splits_on_the_first_two_colons() {
        let expected = NamedGroup { min: 1, max: 10, id: "https://example.test/a".into() };
        assert_eq!(named(&["1:10:https://example.test/a", " 1 : 10 : https://example.test/a\r"]).unwrap(), [expected]);
    }

    #[test]
    fn a_bad_nodes_flag_is_named_with_its_cause() {
        let cases = [("web", "MIN:MAX:NAME"), ("web:1:2", "\"web\" is not"), ("3:2:a", "above"), ("1:2:", "missing")];
        for (flag, cause) in cases {
            let message = named(&[flag]).unwrap_err().message;
            assert!(message.contains(flag) && message.contains(cause), "{message}");
        }
        assert!(named(&["0:1:a", "0:2:a"]).unwrap_err().message.contains("twice"));
    }

    #[test]
    fn names_become_distinct_subdomains() {
        assert_eq!(group_name("nodes.eu-1"), "nodes.eu-1");
        assert!(group_name("Web_1").starts_with("web-1-"));
        assert_ne!(group_name("Web_1"), group_name("WEB_1"));
        for odd in ["", "-", "a..b", "Ünï cødé", &"x".repeat(300), &"X-".repeat(200)] {
            let name = group_name(odd);
            assert_ne!(name, odd);
            assert_eq!(group_name(&name), name, "{odd:?} did not become a subdomain");
        }
    }
}
