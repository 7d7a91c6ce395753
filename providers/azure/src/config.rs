//! Where the scale sets are and who Plimsoll is: from `azure.json`, and from variables, which win.

use std::path::PathBuf;

use plimsoll_model::{CloudError, CloudErrorKind};
use plimsoll_provider::{CloudOptions, rejected};
use reqwest::Url;
use serde_json::{Map, Value};

pub struct Config {
    pub subscription: String,
    pub resource_group: String,
    pub endpoint: Url,
    /// Only the public cloud has a price list.
    pub prices: Option<Url>,
    pub authority: String,
    pub(crate) identity: Identity,
}

pub enum Identity {
    Workload {
        tenant: String,
        client: String,
        token_file: PathBuf,
    },
    Secret {
        tenant: String,
        client: String,
        secret: String,
    },
    /// It holds the client ID or resource ID of a user-assigned identity.
    Managed(Option<String>),
}

/// Each cloud's name, Resource Manager and token service.
const CLOUDS: [(&str, &str, &str); 3] = [
    ("AzurePublicCloud", "https://management.azure.com", "https://login.microsoftonline.com"),
    ("AzureUSGovernmentCloud", "https://management.usgovcloudapi.net", "https://login.microsoftonline.us"),
    ("AzureChinaCloud", "https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
];

struct Sources<F> {
    file: Map<String, Value>,
    variable: F,
}

impl Config {
    pub fn read(options: &CloudOptions, variable: impl Fn(&str) -> Option<String>) -> Result<Self, CloudError> {
        // The parser's own message could quote the secret.
        let not_json =
            |error: serde_json::Error| options.bad_config(format!("line {} is not a JSON object", error.line()));
        let file = options.config_text()?.map(|text| serde_json::from_str(&text)).transpose().map_err(not_json)?;
        let sources = Sources { file: file.unwrap_or_default(), variable };

        let kind = sources.get("vmType", &["ARM_VM_TYPE"]).unwrap_or_else(|| "vmss".into());
        if !kind.to_lowercase().starts_with("vmss") {
            return Err(rejected(format!("vmType is {kind:?}, and only scale sets are managed; set ARM_VM_TYPE=vmss")));
        }
        let name = sources.get("cloud", &["ARM_CLOUD"]).unwrap_or_else(|| CLOUDS[0].0.into());
        let cloud = CLOUDS.into_iter().find(|(known, ..)| known.eq_ignore_ascii_case(&name));
        let known = || CLOUDS.map(|(known, ..)| known).join(", ");
        let (_, manager, authority) =
            cloud.ok_or_else(|| rejected(format!("the cloud {name:?} is none of {}", known())))?;
        let endpoint =
            url("resourceManagerEndpoint", sources.get("resourceManagerEndpoint", &[]).as_deref().unwrap_or(manager))?;
        let is_public = endpoint.origin().ascii_serialization() == CLOUDS[0].1;
        let prices = sources.get("retailPricesEndpoint", &[]).or(is_public.then(|| "https://prices.azure.com".into()));
        Ok(Self {
            subscription: sources.path_segment("subscriptionId", "ARM_SUBSCRIPTION_ID")?,
            resource_group: sources.path_segment("resourceGroup", "ARM_RESOURCE_GROUP")?,
            endpoint,
            prices: prices.map(|prices| url("retailPricesEndpoint", &prices)).transpose()?,
            authority: sources.get("", &["AZURE_AUTHORITY_HOST"]).unwrap_or_else(|| authority.into()),
            identity: sources.identity()?,
        })
    }
}

impl<F: Fn(&str) -> Option<String>> Sources<F> {
    /// The first of the variables that is set, else the key, whose case does not matter.
    fn get(&self, key: &str, variables: &[&str]) -> Option<String> {
        let in_file = self.file.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key));
        let in_file = in_file
            .filter_map(|(_, value)| value.as_str().map(String::from).or(value.as_bool().map(|it| it.to_string())));
        let mut values = variables.iter().filter_map(|name| (self.variable)(name)).chain(in_file);
        values.find(|value| !value.trim().is_empty()).map(|value| value.trim().into())
    }

    fn required(&self, key: &str, variables: &[&str]) -> Result<String, CloudError> {
        let missing =
            || format!("{key} is not set; set {}, or {key} in the file of --cloud-config", variables.join(" or "));
        self.get(key, variables).ok_or_else(|| rejected(missing()))
    }

    fn path_segment(&self, key: &str, variable: &str) -> Result<String, CloudError> {
        let value = self.required(key, &[variable])?;
        let is_plain = value.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c)) && !value.ends_with('.');
        let invalid = rejected(format!("{value:?} is not a valid {key}; check {variable} and --cloud-config"));
        is_plain.then_some(value).ok_or(invalid)
    }

    fn switch(&self, key: &str, variables: &[&str]) -> Result<bool, CloudError> {
        match self.get(key, variables).unwrap_or_default().to_lowercase().as_str() {
            "true" | "t" | "1" => Ok(true),
            "false" | "f" | "0" | "" => Ok(false),
            other => Err(rejected(format!("{key} ({}) is {other:?}; write true or false", variables.join(", ")))),
        }
    }

    fn identity(&self) -> Result<Identity, CloudError> {
        let tenant = || self.required("tenantId", &["AZURE_TENANT_ID", "ARM_TENANT_ID"]);
        let client = || self.required("aadClientId", &["AZURE_CLIENT_ID", "ARM_CLIENT_ID"]);
        let denied = |message: &str| Err(CloudError::new(CloudErrorKind::Denied, message));
        let managed = self.switch("useManagedIdentityExtension", &["ARM_USE_MANAGED_IDENTITY_EXTENSION"])?;
        let workload = self.switch(
            "useFederatedWorkloadIdentityExtension",
            &["ARM_USE_FEDERATED_WORKLOAD_IDENTITY_EXTENSION", "ARM_USE_WORKLOAD_IDENTITY_EXTENSION"],
        )?;
        // AKS writes "msi" where there is no secret.
        let secret =
            self.get("aadClientSecret", &["ARM_CLIENT_SECRET", "AZURE_CLIENT_SECRET"]).filter(|it| it != "msi");
        match (managed, workload, secret, self.get("aadFederatedTokenFile", &["AZURE_FEDERATED_TOKEN_FILE"])) {
            (true, true, ..) => Err(rejected("both managed identity and workload identity are turned on; choose one")),
            (true, ..) => Ok(Identity::Managed(self.get("userAssignedIdentityID", &["ARM_USER_ASSIGNED_IDENTITY_ID"]))),
            (_, false, Some(secret), _) => Ok(Identity::Secret { tenant: tenant()?, client: client()?, secret }),
            (.., Some(file)) => {
                Ok(Identity::Workload { tenant: tenant()?, client: client()?, token_file: file.into() })
            }
            (_, true, ..) => denied(
                "workload identity is on, but AZURE_FEDERATED_TOKEN_FILE is not set; label Plimsoll's pod \
                 azure.workload.identity/use=true",
            ),
            _ => denied(
                "no Azure credentials are set; use workload identity (label Plimsoll's pod \
                 azure.workload.identity/use=true), or set ARM_USE_MANAGED_IDENTITY_EXTENSION=true or \
                 ARM_CLIENT_SECRET. Client certificates are not supported",
            ),
        }
    }
}

fn url(key: &str, text: &str) -> Result<Url, CloudError> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| rejected(format!("{key} in the file of --cloud-config is not a URL")))
}
