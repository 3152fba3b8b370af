//! Installing and upgrading the CRD.

use std::fs;

use serde_json::{Value, json};

use crate::objects::{Object, from_yaml};
use crate::{Api, Kind, LIMIT, POLICY, PROCEDURE, Plane, released, repository, until};

impl Plane {
    /// Installs today's CRDs where there are none.
    pub async fn install_crd(&self) {
        self.install_as(POLICY, &todays_crd()).await;
        self.install_procedure_crd().await;
        self.install_limit_crd().await;
    }

    pub async fn install_limit_crd(&self) {
        let crd = fs::read_to_string(repository("crds/rolloutlimits.yaml")).expect("the CRD's file");
        self.install_as(LIMIT, &crd).await;
    }

    pub async fn install_procedure_crd(&self) {
        let crd = fs::read_to_string(repository("crds/rolloutprocedures.yaml")).expect("the CRD's file");
        self.install_as(PROCEDURE, &crd).await;
    }

    /// Installs the CRD of the last release where there is none.
    pub async fn install_released_crd(&self) {
        self.install_as(POLICY, &released::crd()).await;
    }

    /// Applies today's CRD over an older one, and waits until the API server goes by its schema.
    pub async fn upgrade_crd(&self) {
        let api = self.admin("default");
        let crd = from_yaml(&todays_crd()).remove(0);
        // The API server takes up a new schema a moment after it is stored, and no status says when. It takes up
        // the printer columns along with it, so a column that is there for just this moment tells.
        let marker = format!("Marker{}", u64::from_le_bytes(crate::plane::random()));
        let mut marked = crd.clone();
        for version in marked["spec"]["versions"].as_array_mut().expect("the CRD has versions") {
            let column = json!({"name": marker, "type": "string", "jsonPath": ".metadata.name"});
            version["additionalPrinterColumns"] = json!([column]);
        }
        api.apply(marked).await;
        until("today's schema to be served", async || has_column(&api, &marker).await == Some(true)).await;
        api.apply(crd).await;
        until("today's columns to be served", async || has_column(&api, &marker).await == Some(false)).await;
    }

    /// Installs any CRD, and waits until it is served.
    pub async fn install_as(&self, kind: Kind<'_>, crd: &str) {
        let api = self.admin("");
        api.apply_yaml(crd).await;
        let all = api.collection(kind);
        until("the CRD to be served", async || api.try_request("GET", &all, &Value::Null).await.is_ok()).await;
    }
}

fn todays_crd() -> String {
    fs::read_to_string(repository("crds/rolloutpolicies.yaml")).expect("the CRD's file")
}

/// Whether `kubectl get` would show this column for policies. None if the request failed.
async fn has_column(api: &Api, name: &str) -> Option<bool> {
    let request = http::Request::get(api.collection(POLICY))
        .header("accept", "application/json;as=Table;v=v1;g=meta.k8s.io")
        .body(Vec::new())
        .expect("a valid request");
    let table: Value = api.client.request(request).await.ok()?;
    Some(table.items("/columnDefinitions").iter().any(|column| column["name"] == name))
}
