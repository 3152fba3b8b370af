//! `cargo install`, from the packaged crate and from a git URL.

use super::replicas::roll_with_chart;
use super::*;

fn cargo(folder: &Path, arguments: &[&str]) -> Command {
    let mut cargo = Command::new(product::cargo());
    product::forget_this_package(&mut cargo);
    cargo.args(arguments).current_dir(folder);
    cargo
}

fn package() -> Command {
    cargo(&repository(""), &["package", "--package", "ondelete", "--locked", "--allow-dirty"])
}

/// The files that the compiler read, from the list that cargo keeps beside the binary.
fn compiled_files() -> Vec<PathBuf> {
    product::build(&[]).unwrap();
    let metadata = run_blocking(&cargo(&repository(""), &["metadata", "--no-deps", "--format-version=1"])).unwrap();
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let rule = fs::read_to_string(Path::new(metadata.text("/target_directory")).join("debug/ondelete.d")).unwrap();
    // It is a Makefile rule, which escapes the spaces in a path.
    let sources = rule.split_once(": ").unwrap().1.replace("\\ ", "\0");
    sources.split_whitespace().map(|source| fs::canonicalize(source.replace('\0', " ")).unwrap()).collect()
}

#[test]
fn the_package_has_every_file_that_is_compiled_in() {
    let checkout = fs::canonicalize(repository("")).unwrap();
    let listed = run_blocking(package().arg("--list")).unwrap();
    let packaged: Vec<PathBuf> = listed.lines().map(|file| checkout.join(file)).collect();
    let compiled = compiled_files();
    assert!(compiled.contains(&checkout.join("procedures/etcd.yaml")), "{compiled:?}");
    let missing: Vec<&PathBuf> = compiled.iter().filter(|file| !packaged.contains(file)).collect();
    assert!(missing.is_empty(), "add these to `include` in Cargo.toml: {missing:#?}");
}

/// Gives the folder of the crate, which is outside the checkout.
fn unpacked_crate() -> PathBuf {
    let target = scratch("package");
    run_blocking(package().arg("--no-verify").arg("--target-dir").arg(&target)).unwrap();
    let mut files = fs::read_dir(target.join("package")).unwrap().map(|entry| entry.unwrap().path());
    let archive = files.find(|file| file.extension().is_some_and(|extension| extension == "crate")).unwrap();
    let folder = scratch("crate");
    run_blocking(Command::new("tar").args(["--strip-components=1", "-xf"]).arg(archive).current_dir(&folder)).unwrap();
    folder
}

/// Gives the installed program.
fn install(source: &[&str], target: &Path) -> PathBuf {
    let root = scratch("root");
    let mut install = cargo(&root, &["install", "--locked", "--debug", "--root", "."]);
    run_blocking(install.args(source).arg("--target-dir").arg(target)).unwrap();
    assert_eq!(fs::read_dir(root.join("bin")).unwrap().count(), 1, "ondelete is the only program");
    root.join("bin/ondelete")
}

#[test]
#[ignore = "it compiles every dependency again; the Installs workflow runs it"]
fn from_the_package_and_from_git_it_has_its_procedures_and_rolls_a_set() {
    let target = scratch("target");
    let folder = unpacked_crate();
    let packaged = install(&["--path", folder.to_str().unwrap()], &target);
    // A binary that read its procedures from the source would now fail.
    fs::remove_dir_all(folder).unwrap();
    // This installs the last commit, without any edits since.
    let cloned = install(&["--git", &format!("file://{}", path("")), "ondelete"], &target);

    for program in [packaged, cloned] {
        assert_has_the_procedures(|| Command::new(&program));
        scenario(async |t| roll_with_chart(t, program.as_path()).await);
    }
}
