//! The pods of Redis with Sentinel, as each chart sets them up.

use std::fs;
use std::process::Command;

use ondelete_e2e::process::scratch;
use ondelete_e2e::tools::Debian;
use ondelete_e2e::*;

use crate::harness::{Members, Pki, container, exporter, secret, secret_variable, shim};

/// Sentinel is a mode of the same program.
const REDIS: Debian = Debian(&["redis-server", "redis-tools"]);
const BUSYBOX: Debian = Debian(&["busybox"]);
const NSS_WRAPPER: Debian = Debian(&["libnss-wrapper"]);

/// A shell must not take it apart.
pub const PASSWORD: &str = "open*sesame;$HOME";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chart {
    /// Members announce their pods' addresses, and have no password but that of the user `app`.
    None,
    /// DandyDeveloper's redis-ha with `auth`. Members announce Services, and the image has BusyBox.
    RedisHa,
    /// The same with TLS, and with another password for Sentinel.
    RedisHaWithTls,
    /// bitnami/redis with TLS. Members announce host names, and all have the password of one file.
    Bitnami,
}

impl Chart {
    pub fn password(self) -> &'static str {
        if self == Self::None { "" } else { PASSWORD }
    }

    pub fn sentinel_password(self) -> &'static str {
        match self {
            Self::None | Self::RedisHa => "",
            Self::RedisHaWithTls => "another-sesame",
            Self::Bitnami => PASSWORD,
        }
    }

    pub fn has_tls(self) -> bool {
        matches!(self, Self::RedisHaWithTls | Self::Bitnami)
    }

    pub async fn install(self, t: &Scenario, members: &Members, pki: &Pki) {
        let [redis_env, sentinel_env] = self.variables(t, pki).await;
        let fields = |port_name: &str, port: u16, env: Value, probe: &str| {
            json!({
                "ports": [{"name": port_name, "containerPort": port}],
                "env": env,
                "readinessProbe": {"exec": {"command": ["sh", "-c", probe]}, "periodSeconds": 2},
            })
        };
        let is_linked = "redis-client info replication | grep -q -e role:master -e master_link_status:up";
        let redis = fields("redis", 6379, redis_env, is_linked);
        let sentinel = fields("sentinel", 26379, sentinel_env, "sentinel-client ping");
        let script = "redis-sentinel.sh";
        let containers = vec![container("redis", script, redis), container("sentinel", script, sentinel), exporter()];
        members.create(t, self.image(members, pki), containers).await;
    }

    /// What the chart gives to the containers of Redis and of Sentinel. It is all that the procedure may use.
    async fn variables(self, t: &Scenario, pki: &Pki) -> [Value; 2] {
        t.apply(secret(
            "redis",
            json!({"auth": self.password(), "sentinel": self.sentinel_password(), "app": "first-sesame"}),
        ))
        .await;
        let auth = secret_variable("AUTH", "redis", "auth");
        let bitnami = |prefix: &str| {
            json!([
                {"name": "REDIS_PASSWORD_FILE", "value": pki.path("redis-password")},
                {"name": format!("{prefix}_TLS_CA_FILE"), "value": pki.path("ca.crt")},
                {"name": format!("{prefix}_TLS_CERT_FILE"), "value": pki.path("tls.crt")},
                {"name": format!("{prefix}_TLS_KEY_FILE"), "value": pki.path("tls.key")},
            ])
        };
        match self {
            Self::None => [json!([secret_variable("APP_PASSWORD", "redis", "app")]), json!([])],
            Self::RedisHa => [json!([auth]), json!([auth])],
            Self::RedisHaWithTls => {
                [json!([auth]), json!([auth, secret_variable("SENTINELAUTH", "redis", "sentinel")])]
            }
            Self::Bitnami => {
                fs::write(pki.path("redis-password"), PASSWORD).unwrap();
                [bitnami("REDIS"), bitnami("REDIS_SENTINEL")]
            }
        }
    }

    fn image(self, members: &Members, pki: &Pki) -> Image {
        let cli = format!("exec '{}' -h \"$POD_IP\" \"$@\"", REDIS.command("redis-cli").get_program().display());
        let image = Image::default()
            .with(&REDIS.command("redis-server"))
            .with(&shim("redis-cli", &cli))
            .with(&own_client("redis-client", 6379, "SERVER_PASSWORD"))
            .with(&own_client("sentinel-client", 26379, "SENTINEL_PASSWORD"))
            .env("SERVER_PASSWORD", self.password())
            .env("SENTINEL_PASSWORD", self.sentinel_password())
            .env("TLS", &if self.has_tls() { pki.path("") } else { String::new() });
        match self {
            Self::None => image.env("ANNOUNCE", "pod"),
            Self::RedisHa | Self::RedisHaWithTls => with_busybox(image).env("ANNOUNCE", "service"),
            Self::Bitnami => with_host_names(image, members).env("ANNOUNCE", "name"),
        }
    }
}

/// For the start-up script and the probes, which must not share the procedure's way to find a password.
fn own_client(name: &str, port: u16, password: &str) -> Command {
    let tls = r#"${TLS:+--tls --cacert "$TLS/ca.crt" --cert "$TLS/tls.crt" --key "$TLS/tls.key"}"#;
    shim(
        name,
        &format!(r#"exec redis-cli -e -p {port} --no-auth-warning ${{{password}:+-a "${password}"}} {tls} "$@""#),
    )
}

fn with_busybox(image: Image) -> Image {
    let busybox = BUSYBOX.command("busybox");
    let applet = |name| shim(name, &format!("exec '{}' {name} \"$@\"", busybox.get_program().display()));
    ["sh", "awk", "timeout", "sleep"].into_iter().fold(image, |image, name| image.with(&applet(name)))
}

/// There is no DNS here, so a library answers for the names from a file.
fn with_host_names(image: Image, members: &Members) -> Image {
    let line = |ordinal: usize| format!("{} {}.redis-headless\n", members.addresses[ordinal], members.name(ordinal));
    let hosts = scratch("dns").join("hosts");
    fs::write(&hosts, members.ordinals().map(line).collect::<String>()).unwrap();
    let library = NSS_WRAPPER.root().join(format!("usr/lib/{}-linux-gnu/libnss_wrapper.so", std::env::consts::ARCH));
    image
        .env("LD_PRELOAD", &library.to_string_lossy())
        .env("NSS_WRAPPER_HOSTS", &hosts.to_string_lossy())
        .env("NSS_WRAPPER_DISABLE_DEEPBIND", "1")
}
