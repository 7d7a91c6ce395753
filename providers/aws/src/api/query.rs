//! EC2's protocol: forms in, and pages of XML out.

use plimsoll_model::CloudError;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::errors::endless;
use super::{Refusal, Signed};

const MOST_PAGES: usize = 500;

/// An action with its parameters.
#[derive(Clone)]
pub struct Query {
    action: &'static str,
    parameters: Vec<(String, String)>,
    filters: usize,
}

impl Query {
    pub fn new(action: &'static str) -> Self {
        Self { action, parameters: Vec::new(), filters: 0 }
    }

    pub fn with(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.parameters.push((key.into(), value.to_string()));
        self
    }

    pub fn maybe(self, key: impl Into<String>, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    pub fn list(self, key: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        (1..).zip(values).fold(self, |query, (at, value)| query.with(format!("{key}.{at}"), value))
    }

    pub fn tags<'a>(self, key: &str, tags: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        (1..).zip(tags).fold(self, |query, (at, (name, value))| {
            query.with(format!("{key}.{at}.Key"), name).with(format!("{key}.{at}.Value"), value)
        })
    }

    pub fn filter(mut self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        self.filters += 1;
        let filter = format!("Filter.{}", self.filters);
        self.with(format!("{filter}.Name"), name).list(&format!("{filter}.Value"), values)
    }
}

impl Signed {
    pub(super) async fn ec2<T: DeserializeOwned>(&self, query: &Query) -> Result<T, Refusal> {
        let body = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", query.action), ("Version", "2016-11-15")])
            .extend_pairs(&query.parameters)
            .finish();
        let request = http::Request::post(self.ec2.url.as_str());
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        self.send(&self.ec2, query.action, request, body, |text| quick_xml::de::from_str(text)).await
    }

    /// Returns the entries of every page.
    pub(super) async fn describe<T: DeserializeOwned + Default>(&self, query: Query) -> Result<Vec<T>, CloudError> {
        let (mut all, mut token) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let page: Page<T> = self.ec2(&query.clone().maybe("NextToken", token)).await?;
            all.extend(page.entries.item);
            if page.next_token.is_empty() {
                return Ok(all);
            }
            token = Some(page.next_token);
        }
        Err(endless(&format!("ec2:{}", query.action)))
    }

    /// Asks whether the call would be allowed.
    pub(super) async fn dry_run(&self, query: Query) -> Result<(), CloudError> {
        match self.ec2::<IgnoredAny>(&query.with("DryRun", true)).await {
            Err(refusal) if refusal.code != "DryRunOperation" => Err(refusal.error),
            _ => Ok(()),
        }
    }
}

/// The list is required, so that a reply from something other than EC2 does not read as an empty one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T: Default> {
    #[serde(default)]
    next_token: String,
    #[serde(alias = "capacityReservationSet", alias = "imagesSet", alias = "instanceTypeOfferingSet")]
    #[serde(alias = "instanceTypeSet", alias = "launchTemplateVersionSet", alias = "reservationSet")]
    #[serde(alias = "reservedInstancesSet", alias = "spotPriceHistorySet", alias = "subnetSet")]
    entries: Items<T>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Items<T: Default> {
    pub item: Vec<T>,
}

/// Declares the parts of EC2's replies that are read. An absent element is its type's default.
macro_rules! elements {
    ($($name:ident { $($field:ident: $kind:ty),* $(,)? })*) => {$(
        #[derive(Clone, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $(pub $field: $kind),* }
    )*};
}
pub(super) use elements;

elements! {
    Tag { key: String, value: String }
}

impl Items<Tag> {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.item.iter().find(|tag| tag.key == key).map(|tag| tag.value.as_str())
    }
}

/// Returns Kubernetes' name for an architecture that can be a node, and else an empty one.
pub fn arch(architecture: &str) -> &'static str {
    match architecture {
        "arm64" => "arm64",
        "x86_64" => "amd64",
        _ => "",
    }
}
