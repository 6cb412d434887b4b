//! A process in the sandbox that speaks JSON-RPC, a message to a line, as MCP and ACP do.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use trialrun_core::{Context, Output, Result};
use trialrun_sandbox::{Attached, Command, Sandbox};

use crate::Assignment;
use crate::state::HOME;

const MAX_LINE_BYTES: u64 = 32 << 20;
/// Messages that the process has yet to read. One that lets more pile up has stopped listening.
const MAX_UNREAD: usize = 256;
const TICK: Duration = Duration::from_millis(50);
/// How long a process has to end by itself, once its input is closed.
const GRACE: Duration = Duration::from_secs(2);

/// The process ids of every peer and MCP server that has been started, or their groups'.
pub const PIDS: &str = "/dev/task/home/peers.pids";

pub struct Peer {
    outgoing: SyncSender<Value>,
    incoming: Receiver<Value>,
    requests: u64,
    log: String,
    logged: usize,
}

pub enum Trouble {
    /// `go_on` said no.
    Stopped,
    Gone,
    Refused(String),
}

/// Hears the peer's own requests and notifications. Gives the result of a request that it knows.
pub type Listener<'a> = &'a mut dyn FnMut(&str, &Value) -> Option<Value>;

impl Peer {
    pub fn start(name: &str, mut command: Command, sandbox: &mut dyn Sandbox) -> Result<Self> {
        let log = format!("{HOME}/{name}.log");
        let prologue = format!(r#"echo $$ >>{PIDS}; exec 2>>"$0"; exec "$@""#);
        command.argv.splice(..0, ["bash", "-c", &prologue, &log].map(Into::into));
        let Attached { mut input, output } = sandbox.attach(&command, None)?;
        let ((outgoing, to_write), (heard, incoming)) =
            (mpsc::sync_channel::<Value>(MAX_UNREAD), mpsc::sync_channel(1));
        let write = move || {
            to_write.iter().try_for_each(|it| input.write_all(format!("{it}\n").as_bytes()))
        };
        let action = "cannot start a thread";
        std::thread::Builder::new().spawn(write).context(action)?;
        std::thread::Builder::new().spawn(move || read(output, &heard)).context(action)?;
        Ok(Self { outgoing, incoming, requests: 0, log, logged: 0 })
    }

    pub fn notify(&self, method: &str) {
        let _ = self.outgoing.try_send(json!({"jsonrpc": "2.0", "method": method}));
    }

    pub fn call(
        &mut self,
        method: &str,
        params: Value,
        listener: Listener,
        go_on: &dyn Fn() -> bool,
    ) -> Result<Value, Trouble> {
        self.requests += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params});
        self.outgoing.try_send(request).map_err(|_| Trouble::Gone)?;
        while go_on() {
            let mut message = match self.incoming.recv_timeout(TICK) {
                Ok(message) => message,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return Err(Trouble::Gone),
            };
            if let Some(method) = message["method"].as_str() {
                let result = listener(method, &message["params"]);
                let Some(id) = message.get("id") else { continue };
                let (key, value) = match result {
                    Some(result) => ("result", result),
                    None => ("error", json!({"code": -32601, "message": "Method not found"})),
                };
                let reply = json!({"jsonrpc": "2.0", "id": id, key: value});
                self.outgoing.try_send(reply).map_err(|_| Trouble::Gone)?;
            } else if message["id"] == self.requests {
                return match &message["error"] {
                    Value::Null => Ok(message["result"].take()),
                    error => Err(Trouble::Refused(refusal(error))),
                };
            }
        }
        Err(Trouble::Stopped)
    }

    /// What it has written to standard error since this was last asked.
    pub fn errors(&mut self, sandbox: &mut dyn Sandbox) -> Result<Output> {
        let bytes = sandbox.read(self.log.as_ref(), MAX_LINE_BYTES)?.unwrap_or_default();
        let mut output = Output::default();
        output.push(bytes.get(self.logged..).unwrap_or_default());
        self.logged = bytes.len();
        Ok(output)
    }

    /// Closes its input, and gives it a moment to end by itself. [`stop_all`] makes sure.
    pub fn hang_up(self, assignment: &Assignment) {
        drop(self.outgoing);
        let began = Instant::now();
        while began.elapsed() < GRACE
            && assignment.go_on()
            && self.incoming.recv_timeout(TICK) != Err(RecvTimeoutError::Disconnected)
        {}
    }
}

/// Ends the peers and servers, which would else count as the agent's services, and waits until
/// they are gone. What they have left running stays for the judge.
pub fn stop_all(sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<()> {
    let script = format!(
        "for pid in $(<{PIDS}); do while kill -KILL -- $pid; do sleep 0.01; done; done; : >{PIDS}"
    );
    let (command, began) = (assignment.command(["bash", "-c", &script]), Instant::now());
    sandbox.run(&command, &mut || began.elapsed() < 5 * GRACE).map(drop)
}

fn refusal(error: &Value) -> String {
    match (error["message"].as_str(), error.get("data")) {
        (Some(message), None) => format!("{message:.2000}"),
        _ => format!("{:.2000}", error.to_string()),
    }
}

/// Lines that are not JSON, such as a banner, are passed over.
fn read(output: File, heard: &SyncSender<Value>) {
    let mut output = BufReader::new(output);
    loop {
        let mut line = Vec::new();
        let _ = (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        if !line.ends_with(b"\n")
            || serde_json::from_slice(&line).is_ok_and(|message| heard.send(message).is_err())
        {
            return;
        }
    }
}
