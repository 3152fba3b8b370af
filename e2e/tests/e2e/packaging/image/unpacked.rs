//! An unpacked image, whose entry point runs as much like a container's as this user may.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use nix::unistd::geteuid;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Confinement {
    /// Root changes to the image's root and user.
    Chroot,
    /// Anyone else does the same in a user namespace.
    UserNamespace,
    /// Where those are forbidden, the entry point runs as the developer, and sees the machine's files.
    None,
}

pub fn confinement() -> Confinement {
    static CHOICE: LazyLock<Confinement> = LazyLock::new(|| {
        if geteuid().is_root() {
            return Confinement::Chroot;
        }
        let probe = ["--map-user=65532", "--map-group=65532", "--root=/", "true"];
        let Err(refusal) = run_blocking(Command::new("unshare").args(probe)) else {
            return Confinement::UserNamespace;
        };
        let note = format!("the image's entry point runs as you, outside its root, since {refusal}");
        // Unlike eprintln, this also shows when the test passes.
        std::io::stderr().write_all(note.as_bytes()).unwrap();
        Confinement::None
    });
    *CHOICE
}

pub struct Unpacked {
    pub root: PathBuf,
    /// The part of the image's configuration that says how to run it.
    pub config: Value,
}

impl Unpacked {
    pub fn new(archive: &Path) -> Self {
        let config = config_of(archive)["config"].take();
        let folder = scratch("unpacked");
        let image = format!("{}/layout:image", folder.display());
        skopeo(&["copy", &reference(archive), &format!("oci:{image}")]);
        let bundle = folder.join("bundle");
        run_blocking(PACKAGES.command("umoci").args(["unpack", "--rootless", "--image", &image]).arg(&bundle)).unwrap();
        Self { root: bundle.join("rootfs"), config }
    }

    /// Where a path of the image is on this machine.
    pub fn file(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    /// Adds a file that any user may read, as a kubelet would mount it.
    pub fn mount(&self, path: &str, content: &str) {
        let file = self.file(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        for part in file.ancestors().take_while(|part| *part != self.root) {
            fs::set_permissions(part, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    pub fn entry_point(&self) -> Command {
        let words: Vec<String> = serde_json::from_value(self.config["Entrypoint"].clone()).unwrap();
        let (program, arguments) = words.split_first().unwrap();
        let (user, group) = self.config.text("/User").split_once(':').unwrap();
        let mut command = match confinement() {
            Confinement::Chroot => {
                let mut chroot = Command::new("chroot");
                chroot.arg(format!("--userspec={user}:{group}")).arg(&self.root).arg(program);
                chroot
            }
            Confinement::UserNamespace => {
                let mut unshare = Command::new("unshare");
                unshare.args(["--map-user", user, "--map-group", group, "--root"]).arg(&self.root).arg(program);
                unshare
            }
            Confinement::None => Command::new(self.file(program)),
        };
        command.args(arguments);
        // A pod has none of the developer's settings.
        for key in
            ["KUBECONFIG", "SSL_CERT_DIR", "SSL_CERT_FILE", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"]
        {
            command.env_remove(key);
        }
        command
    }
}
