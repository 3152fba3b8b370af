//! The README's first command.

use std::process::Command;

use ondelete_e2e::product::binary;
use ondelete_e2e::*;

#[test]
fn the_demo_shows_the_stale_field_and_leaves_nothing_behind() {
    let demo = Process::spawn(Command::new(env!("CARGO_BIN_EXE_demo")).arg("--keep").env("ONDELETE_BIN", binary()));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        until("the demo to stay up", async || demo.stdout().contains("--watch") || !demo.is_running()).await;
        let shown = demo.stdout();
        assert_eq!(shown.matches("<- stale").count(), 1, "{shown}{}", demo.stderr());
        assert!(shown.contains("replacing db-1") && shown.contains("UpToDate"), "{shown}");
        assert!(shown.contains("store-0 hands over to store-1") && shown.contains("drained, after"), "{shown}");

        let kubeconfig = shown.split_once("KUBECONFIG=").unwrap().1.split(' ').next().unwrap();
        let config = std::fs::read_to_string(kubeconfig).unwrap();
        let server = config.split_once("https://").unwrap().1.split(['"', '\n']).next().unwrap();
        assert!(std::net::TcpStream::connect(server).is_ok());

        demo.signal(Signal::SIGKILL);
        until("its API server to end", async || std::net::TcpStream::connect(server).is_err()).await;
        until("its files to go", async || !std::path::Path::new(kubeconfig).exists()).await;
    });
}
