//! The image that deploy/image/build makes. No test starts a container runtime.

mod bad_input;
mod contents;
mod pushing;
mod running;
mod unpacked;

use std::sync::LazyLock;

use ondelete_e2e::tools::Debian;

use super::*;

const PROGRAMS: &[&str] = &["jq", "skopeo", "umoci"];
const PACKAGES: Debian = Debian(PROGRAMS);

fn script(name: &str) -> Command {
    let mut script = PACKAGES.script(&repository("deploy/image").join(name), PROGRAMS);
    product::forget_this_package(&mut script);
    script
}

/// The archive in `ONDELETE_IMAGE`, or else a quick build of the checkout. Ask for it before a scenario starts.
fn archive() -> &'static Path {
    static ARCHIVE: LazyLock<anyhow::Result<PathBuf>> = LazyLock::new(|| {
        if let Some(given) = std::env::var_os("ONDELETE_IMAGE") {
            return anyhow::Context::context(fs::canonicalize(given), "ONDELETE_IMAGE");
        }
        let archive = scratch("image").join("ondelete.tar");
        run_blocking(script("build").args(["--profile", "dev", "--output"]).arg(&archive))?;
        Ok(archive)
    });
    ARCHIVE.as_ref().unwrap_or_else(|error| panic!("no image: {error:#}"))
}

fn skopeo(arguments: &[&str]) -> String {
    // An unpacked skopeo has no policy for signatures in /etc, and these images have no signatures.
    run_blocking(PACKAGES.command("skopeo").arg("--insecure-policy").args(arguments)).unwrap()
}

/// How skopeo names an archive.
fn reference(archive: &Path) -> String {
    format!("oci-archive:{}", archive.display())
}

fn config_of(archive: &Path) -> Value {
    serde_json::from_str(&skopeo(&["inspect", "--config", &reference(archive)])).unwrap()
}

/// The ELF numbers of two processors.
const AMD64: u8 = 62;
const ARM64: u8 = 183;

/// A file that is just the header of a static program. It is quick to pack, and needs no cross compiler.
fn stand_in_program(processor: u8) -> PathBuf {
    let mut header = [0; 64];
    header[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    header[18] = processor;
    let file = scratch("program").join("ondelete");
    fs::write(&file, header).unwrap();
    file
}

/// Gives the archive of a stand-in program, and its digest.
fn stand_in_image(processor: u8) -> (PathBuf, String) {
    let archive = scratch("image").join("ondelete.tar");
    let digest = run_blocking(script("pack").arg(stand_in_program(processor)).arg(&archive)).unwrap();
    (archive, digest.trim().to_owned())
}
