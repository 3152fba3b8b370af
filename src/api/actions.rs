//! The actions of a step, as they are written: [`Http`], [`Exec`], [`Job`] and [`Prometheus`].
//!
//! The first two probe a pod. Their [`Reading`] says what to [`Expect`] of the response, and what to capture from it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::AmountText;

/// Variables by name, each with the JSONPath that gives its value.
pub type Captures = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Http {
    /// A number, or the name of a container's port.
    #[schemars(extend("maxLength" = 64))]
    pub port: AmountText,
    /// The path, with any query. The default is /.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub path: Option<String>,
    /// The default is GET.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]))]
    pub method: Option<String>,
    /// The default is HTTP, or HTTPS if tls is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["HTTP", "HTTPS", "http", "https"]))]
    pub scheme: Option<String>,
    /// The body. One that looks like JSON is sent as application/json.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16384))]
    pub body: Option<String>,
    /// Takes the body from a Secret, as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body_from: Option<SecretSource>,
    /// Further headers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub headers: Vec<Header>,
    /// Basic authentication, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basic_auth: Option<BasicAuth>,
    /// How to check the server, and what to show it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Values from Secrets, as $(NAME), for this request's body and headers.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 8))]
    pub secret_variables: BTreeMap<String, SecretSource>,
    /// Only a connection gives a request this. A copy of owed clean-up must have it, as that may outlast the connection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub login: Option<Box<Http>>,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    /// The default is HTTP, or HTTPS if tls is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["HTTP", "HTTPS", "http", "https"]))]
    pub scheme: Option<String>,
    /// How to check the server, and what to show it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Headers for every request. One of the same name in a step takes its place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub headers: Vec<Header>,
    /// Basic authentication, from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basic_auth: Option<BasicAuth>,
    /// A request to the same pod, whose capture is a token for headers. The token is kept in memory only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login: Option<Box<Http>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exec {
    /// The default is the pod's main container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub container: Option<String>,
    /// The program and its arguments. No shell is started.
    #[schemars(length(min = 1, max = 64), inner(length(max = 16384)))]
    pub command: Vec<String>,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reading {
    /// Lines reads name=value lines as one JSON object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// What a good answer looks like.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expect: Option<Expect>,
    /// What a no looks like. Any other answer is unclear.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deny: Option<Expect>,
    /// Makes variables from the reply, as NAME: JSONPath. They are kept in status, so they are not for secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 8, "additionalProperties" = {"type": "string", "maxLength": 1024}))]
    pub capture: Captures,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    #[default]
    #[serde(rename = "JSON")]
    Json,
    Lines,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// A suspended CronJob that holds the Job's template.
    #[schemars(length(min = 1, max = 52))]
    pub from_cron_job: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Prometheus {
    /// An instant query.
    #[schemars(length(min = 1, max = 4096))]
    pub query: String,
    /// The lowest value that passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<Scalar>,
    /// The highest value that passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Scalar>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    /// The header's name.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// Its value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub value: Option<String>,
    /// Takes its value from a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_from: Option<SecretSource>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretSource {
    /// A key of a Secret in the policy's namespace.
    pub secret_key_ref: SecretKey,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BasicAuth {
    /// A Secret in the policy's namespace.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// The user. The default is the Secret's key username.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub username: Option<String>,
    /// The key that holds the password. The default is password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub password_key: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// The certificates to trust, in PEM. The default is the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<SecretSource>,
    /// The client's certificate, in PEM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cert: Option<SecretSource>,
    /// The client's private key, in PEM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<SecretSource>,
    /// The name that the server's certificate must have. The default is the pod's IP address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub server_name: Option<String>,
    /// Accept any certificate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insecure_skip_verify: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Expect {
    /// HTTP status codes. The default is any 2xx.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(range(min = 100, max = 599)))]
    pub status: Vec<i32>,
    /// Exit codes. The default is 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub exit_codes: Vec<i32>,
    /// A regular expression that must be found in the text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub matches: Option<String>,
    /// An RFC 9535 path. It must yield a value, or as many as count says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub json_path: Option<String>,
    /// How many values the path must yield.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<Count>,
    /// Each value must be this string, number or boolean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub equals: Option<Scalar>,
    /// No value may be this, in any type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_equals: Option<Scalar>,
    /// Each value must be one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub one_of: Vec<Scalar>,
    /// Each value must be a number, and at least this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<Scalar>,
    /// Each value must be a number, and at most this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Scalar>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Count {
    /// The fewest: a number, or a variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<Scalar>,
    /// The most: a number, or a variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Scalar>,
}

/// A string, number or boolean. A structural schema can't say that, so the operator checks it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scalar(pub Value);

impl Scalar {
    /// As a step gets it. A null is no value.
    pub fn text(&self) -> Option<String> {
        match &self.0 {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

impl Http {
    /// Whether a header says that the body is a form.
    pub fn is_form(&self) -> bool {
        let types = self.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("content-type"));
        let mut values = types.filter_map(|header| header.value.as_ref());
        values.any(|value| value.to_ascii_lowercase().contains("x-www-form-urlencoded"))
    }

    /// Whether it uses HTTPS.
    pub fn is_secure(&self) -> bool {
        match &self.scheme {
            Some(scheme) => scheme.eq_ignore_ascii_case("https"),
            None => self.tls.is_some(),
        }
    }
}

impl Reading {
    /// Its `expect` and its `deny`, where they are set.
    pub fn expectations(&self) -> impl Iterator<Item = &Expect> {
        self.expect.iter().chain(&self.deny)
    }
}
