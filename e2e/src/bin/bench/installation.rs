//! An operator with all that a platform team would turn on: the Lease, the webhook, limits and restarts.

use ondelete_e2e::identity::component_rules;
use ondelete_e2e::webhook::{Replica, Service, cluster_rules, namespace_rules};
use ondelete_e2e::{Scenario, Scope};

pub async fn install(t: &Scenario) -> (Service, Replica) {
    let identity = t.identity("operator", &[]).await;
    t.grant(&identity, Scope::Cluster, &[namespace_rules(), cluster_rules(), component_rules("reload")].concat()).await;
    let service = Service::start().await;
    let replica = service.replica(t, &identity.kubeconfig, &["--leader-elect", "--reload"]).await;
    service.route_to(&[&replica]);
    t.wait_until_reached().await;
    (service, replica)
}
