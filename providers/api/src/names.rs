//! Names for groups and nodes that Kubernetes accepts.

use plimsoll_model::Name;

const LONGEST_NAME: usize = 253;

/// Returns a new node name that is short enough for the hostname label.
pub fn new_node_name(group: &str) -> String {
    let stem = group[..group.floor_char_boundary(54)].trim_end_matches(['-', '.']);
    let suffix: String = std::iter::repeat_with(|| fastrand::digit(36)).take(8).collect();
    format!("{stem}-{suffix}")
}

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
