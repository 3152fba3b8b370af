//! The image, an index of two images, and the chart, pushed to a registry on loopback.

use ondelete_e2e::process::run;
use ondelete_e2e::product::http_get;

use super::*;

/// Gives the registry's process and address.
async fn start_registry() -> (Process, String) {
    let folder = scratch("registry");
    let address = format!("127.0.0.1:{}", plane::free_port());
    let storage = json!({"filesystem": {"rootdirectory": folder}});
    let config = json!({"version": "0.1", "storage": storage, "http": {"addr": address}});
    fs::write(folder.join("config.yml"), config.to_string()).unwrap();
    let mut serve = Debian(&["docker-registry"]).command("docker-registry");
    let process = Process::spawn(serve.arg("serve").arg(folder.join("config.yml")));
    until("the registry to answer", async || {
        assert!(process.is_running(), "the registry ended:\n{}", process.stderr());
        http_get(&address, "/v2/").await.is_ok_and(|(code, _)| code == 200)
    })
    .await;
    (process, address)
}

fn push(archive: &Path, name: &str) {
    skopeo(&["copy", "--all", "--preserve-digests", "--dest-tls-verify=false", &reference(archive), name]);
}

fn inspect(arguments: &[&str]) -> Value {
    serde_json::from_str(&skopeo(&[&["inspect", "--tls-verify=false"], arguments].concat())).unwrap()
}

#[tokio::test]
async fn skopeo_pushes_it_with_the_same_digest() {
    let built = inspect(&[&reference(archive())]);
    let (_registry, address) = start_registry().await;
    let name = format!("docker://{address}/ondelete:test");
    push(archive(), &name);
    let pushed = inspect(&[&name]);
    assert!(pushed.text("/Digest").starts_with("sha256:"));
    assert_eq!((&pushed["Digest"], &pushed["Labels"]), (&built["Digest"], &built["Labels"]));
}

#[tokio::test]
async fn an_index_gives_each_architecture_its_own_image() {
    let (amd64, amd64_digest) = stand_in_image(AMD64);
    let (arm64, arm64_digest) = stand_in_image(ARM64);
    let both = scratch("index").join("ondelete.tar");
    let digest = run_blocking(script("combine").args([&both, &arm64, &amd64])).unwrap();

    let (_registry, address) = start_registry().await;
    push(&both, &format!("docker://{address}/ondelete:test"));
    let pinned = format!("docker://{address}/ondelete@{}", digest.trim());
    let index = inspect(&["--raw", &pinned]);
    let digests: Vec<&str> = index.items("/manifests").iter().map(|entry| entry.text("/digest")).collect();
    assert_eq!(digests, [amd64_digest, arm64_digest]);
    for architecture in ["amd64", "arm64"] {
        assert_eq!(inspect(&["--override-arch", architecture, "--config", &pinned])["architecture"], architecture);
    }
}

#[tokio::test]
async fn the_packaged_chart_comes_back_from_a_registry_with_its_crds() {
    let folder = scratch("chart");
    let helm = async |arguments: &[&str]| {
        let mut helm = helm(&folder.join("no-cluster"), arguments);
        run(helm.current_dir(&folder).env("HELM_CACHE_HOME", &folder)).await.success()
    };
    let chart = from_yaml(&fs::read_to_string(repository("deploy/chart/Chart.yaml")).unwrap()).remove(0);
    let version = chart.text("/version");
    helm(&["package", &path("deploy/chart")]).await;

    let (_registry, address) = start_registry().await;
    let charts = format!("oci://{address}/charts");
    helm(&["push", "--plain-http", &format!("ondelete-{version}.tgz"), &charts]).await;
    let rendered = helm(&["template", "--plain-http", &format!("{charts}/ondelete"), "--version", version]).await;
    assert_eq!(rendered.matches("kind: CustomResourceDefinition").count(), 3);
}
