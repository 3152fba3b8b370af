//! A proxy on loopback between ondelete and the test's API server, which fails on request.

mod call;
mod server;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use call::Call;
use tokio::net::TcpListener;
use tokio::sync::watch::Sender;

pub(crate) use self::server::tls;
use crate::watch::Task;
use crate::{Identity, Operator, Scenario, until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The proxy answers with this code, and the API server sees nothing.
    Refuse(u16),
    /// The same with a 429 that asks for a pause of this many seconds.
    Throttle(u64),
    /// The request lands, and its reply comes this much later.
    Delay(Duration),
    /// The request lands, and the connection breaks in place of its reply.
    LoseReply,
    /// The request lands, and its reply waits for [`Proxy::heal`].
    HoldReply,
    /// The request lands, and is the last: it gets no reply, and no later one passes.
    Cut,
}

type Rule = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;

#[derive(Default)]
struct Shared {
    ledger: Mutex<Ledger>,
    /// The resources whose watches deliver nothing.
    frozen: Sender<BTreeSet<String>>,
    healed: Sender<()>,
    /// Ends each open watch with an error of this code.
    expired: Sender<u16>,
}

#[derive(Default)]
struct Ledger {
    rule: Option<Rule>,
    cut: bool,
    calls: Vec<Call>,
    faulted: Vec<Call>,
}

pub struct Proxy {
    /// Leads through the proxy.
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _server: Task,
}

impl Proxy {
    pub async fn start(t: &Scenario, identity: &Identity) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("https://{}", listener.local_addr().expect("an address"));
        let shared = Arc::<Shared>::default();
        let upstream = t.plane.api(&identity.token, &t.namespace).client;
        Self {
            kubeconfig: t.plane.kubeconfig(&url, &identity.token, &t.namespace),
            _server: Task::spawn(server::serve(listener, server::tls(&t.plane), upstream, shared.clone())),
            shared,
        }
    }

    /// Starts an operator behind the proxy, on the scenario's namespace, and waits until it is ready.
    pub async fn operator(&self, t: &Scenario, arguments: &[&str]) -> Operator {
        let operator = t.launch(&self.kubeconfig, &[&["--watch-namespace", &t.namespace], arguments].concat()).await;
        operator.wait_until_ready().await;
        operator
    }

    /// Asks `rule` about each request from now on. It replaces the last rule, and empties the records.
    pub fn inject(&self, rule: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        *self.shared.ledger.lock().unwrap() = Ledger { rule: Some(Box::new(rule)), ..Ledger::default() };
    }

    /// Fails one request: the `nth` that `counts`, from 1.
    pub fn inject_at(&self, nth: usize, fault: Fault, counts: impl Fn(&Call) -> bool + Send + 'static) {
        let mut seen = 0;
        self.inject(move |call| {
            counts(call).then_some(())?;
            seen += 1;
            (seen == nth).then_some(fault)
        });
    }

    /// Watches of this resource stay open, and keep their events back.
    pub fn freeze(&self, resource: &str) {
        self.shared.frozen.send_modify(|frozen| frozen.extend([resource.to_owned()]));
    }

    /// Ends each open watch with a 410. What it has kept back is lost.
    pub fn expire_watches(&self) {
        self.fail_watches(410);
    }

    /// The same with any code.
    pub fn fail_watches(&self, code: u16) {
        self.shared.expired.send_replace(code);
    }

    /// Ends every fault, and delivers what was kept back.
    pub fn heal(&self) {
        let mut ledger = self.shared.ledger.lock().unwrap();
        ledger.rule = None;
        ledger.cut = false;
        self.shared.frozen.send_modify(BTreeSet::clear);
        self.shared.healed.send_replace(());
    }

    /// The requests since the last injection.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.ledger.lock().unwrap().calls.clone()
    }

    /// Those that met a fault. One that was to land has done so.
    pub fn faulted(&self) -> Vec<Call> {
        self.shared.ledger.lock().unwrap().faulted.clone()
    }

    pub async fn wait_for_fault(&self) {
        until("a request to meet the fault", async || !self.faulted().is_empty()).await;
    }

    /// Whether a request meets the fault before `work` ends.
    pub async fn strikes_during<T>(&self, work: impl Future<Output = T>) -> bool {
        tokio::select! {
            () = self.wait_for_fault() => true,
            _ = work => {
                // The request's effect can show before its reply is back here.
                let mut ledger = self.shared.ledger.lock().unwrap();
                ledger.rule = None;
                ledger.cut || !ledger.faulted.is_empty()
            }
        }
    }
}
