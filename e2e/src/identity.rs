//! ServiceAccounts for ondelete to run as. All that they do is audited.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::api::Kind;
use crate::objects::{Object, from_yaml};
use crate::{Api, Scenario, merged, repository, until};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ACCOUNT: Kind = Kind("v1", "ServiceAccount");

#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    Namespace(&'a str),
    Cluster,
}

pub struct Identity {
    pub name: String,
    pub namespace: String,
    pub token: String,
    pub kubeconfig: PathBuf,
    pub api: Api,
}

/// The rules that deploy/base/rbac.yaml grants to the operator, but for a Lease of any name.
pub fn shipped_rules() -> Vec<Value> {
    let objects = from_yaml(&std::fs::read_to_string(repository("deploy/base/rbac.yaml")).expect("the shipped RBAC"));
    let is_bound = |role: &&Value| {
        objects
            .iter()
            .any(|binding| binding["roleRef"]["kind"] == role["kind"] && binding["roleRef"]["name"] == role.name())
    };
    let rules = objects.iter().filter(is_bound).flat_map(|role| role.items("/rules"));
    rules.map(|rule| merged(rule.clone(), json!({"resourceNames": null}))).collect()
}

/// The rules that a folder of deploy/components adds to those.
pub fn component_rules(name: &str) -> Vec<Value> {
    let path = repository(&format!("deploy/components/{name}/kustomization.yaml"));
    let component = from_yaml(&std::fs::read_to_string(path).expect("the component's file")).remove(0);
    let patches = component.items("/patches").iter().flat_map(|patch| from_yaml(patch.text("/patch")));
    let operations = patches.flat_map(|patch| patch.items("").to_vec());
    operations.filter(|operation| operation["path"] == "/rules/-").map(|addition| addition["value"].clone()).collect()
}

pub fn all_rights() -> Vec<Value> {
    vec![json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]})]
}

impl Scenario {
    /// A ServiceAccount with `rules` in the scenario's namespace.
    pub async fn identity(&self, name: &str, rules: &[Value]) -> Identity {
        self.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})).await;
        let identity = self.existing_identity(&self.namespace, name).await;
        self.grant(&identity, Scope::Namespace(&self.namespace), rules).await;
        identity
    }

    /// A token for a ServiceAccount that is there already, such as one that a chart installed.
    pub async fn existing_identity(&self, namespace: &str, name: &str) -> Identity {
        let path = self.within(namespace).path(ACCOUNT, &format!("{name}/token"));
        let answer = self.request("POST", &path, &json!({"spec": {"expirationSeconds": 7 * 24 * 3600}})).await;
        let token = answer.text("/status/token");
        Identity {
            name: name.into(),
            namespace: namespace.into(),
            token: token.into(),
            kubeconfig: self.plane.kubeconfig(&self.plane.url(), token, &self.namespace),
            api: self.plane.api(token, &self.namespace),
        }
    }

    /// Replaces the identity's rules in `scope`, and waits until the API server goes by them.
    pub async fn grant(&self, identity: &Identity, scope: Scope<'_>, rules: &[Value]) {
        let (kind, namespace) = match scope {
            Scope::Namespace(namespace) => ("Role", namespace),
            Scope::Cluster => ("ClusterRole", ""),
        };
        let api = self.within(namespace);
        let name = format!("{}-{}", identity.namespace, identity.name);
        // A rule for nothing real, which tells this version of the role from any other.
        let marker = format!("marker{}", u64::from_le_bytes(crate::plane::random()));
        let rules = [rules, &[json!({"apiGroups": ["e2e.invalid"], "resources": [marker], "verbs": ["get"]})]].concat();
        api.apply(json!({"apiVersion": RBAC, "kind": kind, "metadata": {"name": name}, "rules": rules})).await;
        api.apply(json!({
            "apiVersion": RBAC,
            "kind": format!("{kind}Binding"),
            "metadata": {"name": name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": identity.name, "namespace": identity.namespace}],
        }))
        .await;
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{}", identity.namespace, identity.name),
            "resourceAttributes": {"namespace": namespace, "verb": "get", "group": "e2e.invalid", "resource": marker},
        }});
        let reviews = api.collection(Kind("authorization.k8s.io/v1", "SubjectAccessReview"));
        until("the role to apply", async || api.request("POST", &reviews, &review).await["status"]["allowed"] == true)
            .await;
    }
}
