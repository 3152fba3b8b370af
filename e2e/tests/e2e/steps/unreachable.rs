//! `pods: Any` tries the next pod if nothing was delivered to this one, and only then.

use std::net::SocketAddr;
use std::time::Duration;

use ondelete_e2e::proxy::{Fault, Proxy};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::*;

/// A port whose queue is full, so that the kernel drops each further connection without an answer.
struct BlackHole {
    listener: TcpListener,
    _queued: Vec<TcpStream>,
}

impl BlackHole {
    async fn at(address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        until("the port to be free", async || socket.bind(address).is_ok()).await;
        let listener = socket.listen(1).unwrap();
        let address = listener.local_addr().unwrap();
        let mut queued = Vec::new();
        while let Ok(stream) = tokio::time::timeout(Duration::from_millis(500), TcpStream::connect(address)).await {
            queued.push(stream.unwrap());
        }
        Self { listener, _queued: queued }
    }
}

fn first_of_any(action: Value) -> Value {
    json!({"hooks": {"beforeRollout": [merged(action, json!({"name": "open", "pods": "Any", "timeout": "3s"}))]}})
}

fn command() -> Value {
    first_of_any(json!({"exec": {"command": ["open"]}}))
}

#[test]
fn a_pod_that_drops_connections_is_passed_over_for_the_next() {
    scenario(async |t| {
        let mut db = members(t, "db", 2, first_of_any(plain("open"))).await;
        db.close("db-0");
        let ip = t.get(POD, "db-0").await.text("/status/podIP").parse().unwrap();
        let _hole = BlackHole::at(SocketAddr::new(ip, PORT)).await;
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        assert_eq!(db.pods_asked("open"), ["db-1"]);
    });
}

#[test]
fn a_pod_that_may_have_got_the_request_is_not_passed_over() {
    scenario(async |t| {
        let db = members(t, "db", 2, first_of_any(plain("open"))).await;
        db.answer("open", Answer::Hang);
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "HookRunning", "db-0: no answer within 3s").await;
        db.answer("open", Answer::HangUp);
        t.wait_for_message("db", "HookRunning", "db-0: no proper reply").await;
        assert!(db.pods_asked("open").iter().all(|pod| pod == "db-0"));
    });
}

#[test]
fn a_command_whose_start_went_unanswered_is_not_sent_to_the_next_pod() {
    scenario(async |t| {
        let _db = members(t, "db", 2, command()).await;
        let proxy = Proxy::start(t, &t.identity("operator", &rules_for_steps()).await).await;
        proxy.inject(|call| (call.resource == "pods/exec").then_some(Fault::LoseReply));
        proxy.operator(t, &ALLOW_ALL).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "HookRunning", "db-0: exec failed").await;
        assert!(proxy.faulted().iter().all(|call| call.name == "db-0"));
    });
}

/// The kubelet of db-0 refuses connections, and that of db-1 drops them, for as long as the result is kept.
async fn with_two_kubelets_away(t: &Scenario) -> (TcpSocket, BlackHole, Members) {
    let loopback = SocketAddr::from(([127, 0, 0, 1], 0));
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(loopback).unwrap();
    let hole = BlackHole::at(loopback).await;
    for (pod, address) in [("db-0", closed.local_addr()), ("db-1", hole.listener.local_addr())] {
        let node = t.add_node(pod, json!({})).await;
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": address.unwrap().port()}},
        });
        t.patch(NODE, &format!("{node}/status"), json!({"status": status})).await;
        t.kubelet.place(pod, &node);
    }
    (closed, hole, members(t, "db", 3, command()).await)
}

#[test]
fn a_pod_whose_kubelet_is_away_is_passed_over_for_the_next() {
    scenario(async |t| {
        t.kubelet.on_exec(async |call| {
            assert_eq!(call.pod, "db-2");
            Output { code: Some(0), stdout: String::new(), stderr: String::new() }
        });
        let _away = with_two_kubelets_away(t).await;
        operator(t, &ALLOW_ALL).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
    });
}

#[test]
fn it_is_also_passed_over_where_the_api_server_accepts_the_stream_first() {
    scenario_on(Cluster::Private, async |t| {
        let _away = with_two_kubelets_away(t).await;
        t.set_image("db", "app:2").await;
        t.plane.translate_exec_streams().await;
        operator(t, &ALLOW_ALL).await;
        // The last pod's command fails too, since the stand-in kubelet speaks no SPDY.
        t.wait_for_message("db", "HookRunning", "db-2: exec").await;
    });
}
