//! The image's own entry point, on a real control plane.

use nix::unistd::geteuid;
use ondelete_e2e::process::run;

use super::super::replicas::{Program, roll_with_chart};
use super::unpacked::{Confinement, Unpacked, confinement};
use super::*;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

struct Container(&'static Path);

impl Program for Container {
    fn command(&self, t: &Scenario, token: &str, namespace: &str) -> Command {
        let image = Unpacked::new(self.0);
        let mut command = image.entry_point();
        if confinement() == Confinement::None {
            command.env("KUBECONFIG", t.plane.kubeconfig(&t.plane.url(), token, namespace));
            return command;
        }
        image.mount(&format!("{ACCOUNT}/token"), token);
        image.mount(&format!("{ACCOUNT}/namespace"), namespace);
        image.mount(&format!("{ACCOUNT}/ca.crt"), &t.plane.certificate.cert.pem());
        command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        command.env("KUBERNETES_SERVICE_PORT", t.plane.port.to_string());
        command
    }

    fn check(&self, process: &Process) {
        let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
        // From outside, the user of a user namespace shows as whoever made it.
        let user = if confinement() == Confinement::Chroot { 65532 } else { geteuid().as_raw() };
        assert!(status.contains(&format!("Uid:\t{user}\t{user}\t")), "{status}");
        assert!(status.contains("CapEff:\t0000000000000000"), "{status}");
    }
}

#[test]
fn its_entry_point_rolls_a_set_with_the_charts_arguments() {
    let container = Container(archive());
    scenario(async |t| roll_with_chart(t, &container).await);
}

#[test]
fn it_has_the_built_in_procedures() {
    let image = Unpacked::new(archive());
    assert_has_the_procedures(|| image.entry_point());
}

#[test]
fn it_resolves_a_name_with_no_shared_library() {
    let image = Unpacked::new(archive());
    image.mount("/etc/hosts", "127.0.0.1 api.ondelete.test\n");
    let (host, kubeconfig) = match confinement() {
        Confinement::None => ("localhost", image.file("/kubeconfig")),
        _ => ("api.ondelete.test", "/kubeconfig".into()),
    };
    scenario(async |t| {
        t.create_set("db", 1, json!({})).await;
        let mut config: Value = serde_json::from_slice(&fs::read(&t.kubeconfig).unwrap()).unwrap();
        let cluster = &mut config["clusters"][0]["cluster"];
        cluster["server"] = json!(format!("https://{host}:{}", t.plane.port));
        cluster["tls-server-name"] = json!("127.0.0.1");
        image.mount("/kubeconfig", &config.to_string());
        let printed = run(image.entry_point().args(["init", "db", "--kubeconfig"]).arg(&kubeconfig)).await.success();
        assert!(printed.contains("kind: RolloutPolicy"), "{printed}");
    });
}
