//! The harness leaves nothing behind, trusts no download, and keeps its watches over a restart.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use ondelete_e2e::process::{run_blocking, scratch};
use ondelete_e2e::tools::Release;
use ondelete_e2e::*;

#[tokio::test]
async fn no_process_or_folder_survives_the_harness() {
    // The test runs itself as the harness that is to end.
    if let Some(cue) = env::var_os("ONDELETE_E2E_PANIC_CUE") {
        let family = Process::spawn(Command::new("sh").args(["-c", "sleep 600 & echo $$ $!; wait"]));
        until("the grandchild", async || family.stdout().ends_with('\n')).await;
        eprintln!("{} {}", family.stdout().trim(), scratch("left").display());
        std::mem::forget(family);
        until("the cue", async || Path::new(&cue).exists()).await;
        panic!("as asked");
    }
    for signal in [Some(Signal::SIGKILL), Some(Signal::SIGINT), None] {
        let cue = scratch("cue").join("now");
        let mut again = Command::new(env::current_exe().unwrap());
        again.args(["--exact", "harness::no_process_or_folder_survives_the_harness", "--nocapture"]);
        let harness = Process::spawn(again.env("ONDELETE_E2E_PANIC_CUE", &cue));
        let report =
            eventually("its report", async || Some(harness.stderr()).filter(|text| text.ends_with('\n'))).await;
        let [child, grandchild, folder] = report.trim().splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{report}")
        };
        let lives = |id: &str| fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
        let remains = || [lives(child), lives(grandchild), Path::new(folder).parent().unwrap().exists()];
        assert_eq!(remains(), [true; 3]);

        match signal {
            Some(signal) => harness.signal(signal),
            None => fs::write(cue, "").unwrap(),
        }
        until("all of it to go", async || remains() == [false; 3]).await;
    }
}

#[tokio::test]
async fn a_child_dies_of_the_signals_that_the_harness_was_told_to_ignore() {
    const NAME: &str = "harness::a_child_dies_of_the_signals_that_the_harness_was_told_to_ignore";
    // The test runs itself as a shell would in the background.
    if env::var_os("ONDELETE_E2E_IN_BACKGROUND").is_none() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "\"$@\" & wait $!", "sh"]).arg(env::current_exe().unwrap()).args(["--exact", NAME]);
        let report = process::run(shell.env("ONDELETE_E2E_IN_BACKGROUND", "yes")).await.success();
        assert!(report.contains("1 passed"), "{report}");
        return;
    }
    for signal in [Signal::SIGINT, Signal::SIGQUIT] {
        let child = Process::spawn(Command::new("sh").args(["-c", "ulimit -c 0; exec sleep 600"]));
        let name = format!("/proc/{}/comm", child.id());
        until("the child to sleep", async || fs::read_to_string(&name).unwrap() == "sleep\n").await;
        child.signal(signal);
        assert_eq!(child.finish().await.code, None, "{signal}");
        // The harness itself is still deaf to it.
        nix::sys::signal::raise(signal).unwrap();
    }
}

/// Serves a folder on loopback, and gives its URL.
fn serve(folder: &Path) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = folder.to_owned();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let answer = match fs::read(folder.join(&head[0].split(' ').nth(1).unwrap()[1..])) {
                Ok(body) => [b"HTTP/1.0 200 OK\r\n\r\n", &body[..]].concat(),
                Err(_) => b"HTTP/1.0 404 Not Found\r\n\r\n".to_vec(),
            };
            stream.write_all(&answer).unwrap();
        }
    });
    url
}

#[test]
fn a_download_is_installed_only_if_it_has_the_published_checksum() {
    let site = scratch("site");
    let cache = scratch("cache");
    let publish = "printf '#!/bin/sh\\necho works\\n' > tool; mkdir v1; cp tool v1; tar -czf v1.tar.gz v1
                   sha256sum tool v1.tar.gz > SHA256SUMS; sha256sum < tool | cut -c-64 > tool.sha256";
    run_blocking(Command::new("sh").args(["-ec", publish]).current_dir(&site)).unwrap();
    let url = serve(&site);
    let install = |file: &str, sums: &str, member: Option<&str>, folder: &str| {
        let release =
            Release { url: format!("{url}/{file}"), sums: format!("{url}/{sums}"), member: member.map(Into::into) };
        release.install(&cache.join(folder)).and_then(|program| run_blocking(&Command::new(program)))
    };
    assert_eq!(install("tool", "tool.sha256", None, "bare").unwrap(), "works\n");
    assert_eq!(install("v1.tar.gz", "SHA256SUMS", Some("v1/tool"), "packed").unwrap(), "works\n");
    assert!(install("tool", "absent.sha256", None, "unsummed").unwrap_err().to_string().contains("404"));

    fs::write(site.join("tool"), "#!/bin/sh\necho changed\n").unwrap();
    assert_eq!(install("tool", "tool.sha256", None, "bare").unwrap(), "works\n", "the cache is used");
    for _ in 0..2 {
        assert!(install("tool", "tool.sha256", None, "changed").unwrap_err().to_string().contains("has the checksum"));
    }
}

#[test]
fn the_kubelet_and_the_audit_outlast_a_restart_of_the_api_server() {
    scenario_on(Cluster::PrivateWithoutCrd, async |t| {
        t.create_set("db", 2, json!({})).await;
        t.plane.restart_api_server().await;
        let old = t.get(POD, "db-1").await;
        let new = t.replace_pod("db-1").await;
        assert_ne!(new["status"]["podIP"], old["status"]["podIP"]);
        assert!(t.audit.evidence().await.pods.deletion_of(old.uid()).is_some());
    });
}
