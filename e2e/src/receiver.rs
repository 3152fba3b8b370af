//! A receiver of notifications on loopback, which misbehaves on request.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::watch::Task;
use crate::{Object, until};

/// The path stands for the secret part of a chat's URL.
pub const TOKEN: &str = "T0k3n-0f-th3-ch4t";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Behaviour {
    #[default]
    Accept,
    /// It answers 503.
    Fail,
    /// It closes the connection without an answer.
    HangUp,
    /// It never answers.
    Hang,
    /// To another path of its own.
    Redirect,
    /// It accepts, with a body that has no end.
    Endless,
}

#[derive(Clone, Debug)]
pub struct Post {
    pub path: String,
    pub body: Value,
    pub met: Behaviour,
}

#[derive(Default)]
struct Ledger {
    behaviour: Behaviour,
    posts: Vec<Post>,
}

pub struct Receiver {
    pub url: String,
    ledger: Arc<Mutex<Ledger>>,
    _server: Task,
}

impl Receiver {
    pub async fn start(behaviour: Behaviour) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}/hooks/{TOKEN}?team=data", listener.local_addr().expect("an address"));
        let ledger = Arc::new(Mutex::new(Ledger { behaviour, posts: Vec::new() }));
        let shared = ledger.clone();
        let server = Task::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(answer(stream, shared.clone()));
            }
        });
        Self { url, ledger, _server: server }
    }

    pub fn behave(&self, behaviour: Behaviour) {
        self.ledger.lock().unwrap().behaviour = behaviour;
    }

    /// Every try, whatever came of it.
    pub fn posts(&self) -> Vec<Post> {
        self.ledger.lock().unwrap().posts.clone()
    }

    /// What it has accepted of one policy, with each id once.
    pub fn accepted(&self, policy: &str) -> Vec<Value> {
        let mut accepted: Vec<Value> = Vec::new();
        for post in self.posts().into_iter().filter(|post| matches!(post.met, Behaviour::Accept | Behaviour::Endless)) {
            if post.body["policy"] == policy && accepted.iter().all(|known| known["id"] != post.body["id"]) {
                accepted.push(post.body);
            }
        }
        accepted
    }

    pub fn events(&self, policy: &str) -> Vec<String> {
        self.accepted(policy).iter().map(|body| body.text("/event").to_owned()).collect()
    }

    pub async fn wait_for_event(&self, policy: &str, event: &str) {
        until(&format!("{event} of {policy}"), async || self.events(policy).iter().any(|got| got == event)).await;
    }
}

async fn answer(stream: TcpStream, ledger: Arc<Mutex<Ledger>>) -> anyhow::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        anyhow::ensure!(stream.read_line(&mut head).await? > 0, "the request has ended early");
    }
    let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or_default()];
    stream.read_exact(&mut body).await?;

    let met = ledger.lock().unwrap().behaviour;
    let path = head.split(' ').nth(1).unwrap_or_default().to_owned();
    ledger.lock().unwrap().posts.push(Post { path, body: serde_json::from_slice(&body).unwrap_or_default(), met });
    match met {
        Behaviour::Accept => stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").await?,
        Behaviour::Fail => stream.write_all(b"HTTP/1.1 503 Unavailable\r\ncontent-length: 0\r\n\r\n").await?,
        Behaviour::HangUp => {}
        Behaviour::Hang => std::future::pending().await,
        Behaviour::Redirect => {
            stream.write_all(b"HTTP/1.1 307 Moved\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n").await?;
        }
        Behaviour::Endless => {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            loop {
                stream.write_all(&[b'x'; 4096]).await?;
            }
        }
    }
    Ok(())
}
