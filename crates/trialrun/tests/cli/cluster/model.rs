//! A scripted model that can keep trials waiting, so that a test knows which are under way.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use trialrun_scripted::{Answer, Request, Server};

use crate::runs::solving;
use crate::support::Project;

pub const USD_A_CALL: f64 = 0.05;

/// Answers a trial's first call at once, and its second and last only when that is allowed.
pub struct Model {
    server: Server,
    gate: Arc<Mutex<Gate>>,
}

#[derive(Default)]
struct Gate {
    allowed: usize,
    /// Oldest first, each with its worker.
    held: Vec<(String, Sender<()>)>,
}

impl Model {
    pub fn holding() -> Self {
        let gate = Arc::<Mutex<Gate>>::default();
        let shared = gate.clone();
        let server = Server::start_without_history(move |request: &Request| {
            let (sender, permission) = channel();
            if request.tool_results.is_empty() {
                return solving(request);
            }
            let worker = request.headers["authorization"].rsplit('-').next().unwrap().into();
            let mut gate = shared.lock().unwrap();
            gate.held.push((worker, sender));
            gate.allow(0);
            drop(gate);
            match permission.recv() {
                Ok(()) => solving(request),
                Err(_) => Answer::error(500, &[], "not answered, and not billed"),
            }
        });
        Self { server, gate }
    }

    /// Each worker has a key of its own, by which the model knows it.
    pub fn serve(&self, machine: Project, worker: &str) -> Project {
        let machine = machine.env("OPENAI_API_KEY", format!("not-the-key-of-{worker}"));
        machine.env("TRIALRUN_BASE_URL", self.server.url())
    }

    pub fn allow(&self, calls: usize) {
        self.gate.lock().unwrap().allow(calls);
    }

    pub fn allow_all(&self) {
        self.allow(u32::MAX as usize);
    }

    /// How many of this worker's calls are waiting.
    pub fn holds(&self, worker: &str) -> usize {
        self.gate.lock().unwrap().held.iter().filter(|it| it.0 == worker).count()
    }

    /// Only this worker's waiting calls.
    pub fn answer(&self, worker: &str) {
        let mut gate = self.gate.lock().unwrap();
        gate.held.extract_if(.., |it| it.0 == worker).for_each(|it| it.1.send(()).unwrap());
    }

    /// The waiting calls of a worker that no longer listens.
    pub fn forget(&self, worker: &str) {
        self.gate.lock().unwrap().held.retain(|it| it.0 != worker);
    }

    /// By the server's own count.
    pub fn calls(&self) -> u64 {
        self.server.ledger().calls
    }
}

impl Gate {
    fn allow(&mut self, calls: usize) {
        self.allowed += calls;
        let now = self.allowed.min(self.held.len());
        self.allowed -= now;
        self.held.drain(..now).for_each(|it| it.1.send(()).unwrap());
    }
}
