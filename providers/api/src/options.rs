//! The flags that choose and reach a cloud's groups.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use plimsoll_model::{BadValue, CloudError, LARGEST_GROUP};

use crate::rejected;

const LARGEST_FILE: usize = 1 << 20;

/// The flags that providers read, as Cluster Autoscaler spells them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CloudOptions {
    /// `--nodes`, each `min:max:name`.
    pub nodes: Vec<String>,
    /// `--node-group-auto-discovery`
    pub discovery: Vec<String>,
    /// `--cloud-config`
    pub config: Option<PathBuf>,
    /// `--cluster-name`
    pub cluster_name: Option<String>,
    /// `--regional`
    pub regional: bool,
    /// `--aws-interruption-queue`
    pub interruption_queue: Option<String>,
    /// `--aws-spot-advisor-url`
    pub spot_advisor: Option<String>,
    pub api_server: ApiServer,
}

/// The API server that Plimsoll talks to. A cloud that runs control planes can tell from it which cluster is ours.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiServer {
    pub host: String,
    /// The certificates, in DER, that Plimsoll trusts to sign the server's.
    pub authorities: Vec<Vec<u8>>,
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

    /// Returns the text of `--cloud-config` without a byte order mark, if there is such a file.
    pub fn config_text(&self) -> Result<Option<String>, CloudError> {
        let Some(path) = &self.config else { return Ok(None) };
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|error| self.bad_config(error))? > LARGEST_FILE {
            return Err(self.bad_config("it is larger than 1 MiB"));
        }
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| self.bad_config("it is not UTF-8; save it as UTF-8"))?;
        Ok(Some(text.trim_start_matches('\u{feff}').into()))
    }

    pub fn bad_config(&self, why: impl std::fmt::Display) -> CloudError {
        rejected(format!("--cloud-config={}: {why}", self.config.clone().unwrap_or_default().display()))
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
}
