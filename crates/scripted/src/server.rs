use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use crate::answer::{Content, Wire};
use crate::render::Completion;
use crate::{Answer, Protocol, Request};

/// What the server has billed. An answer counts from the moment it is chosen, read or not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Ledger {
    /// Errors and token counting are left out.
    pub calls: u64,
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub reasoning_tokens: u64,
}

/// Listens on 127.0.0.1 until it is dropped.
pub struct Server {
    address: SocketAddr,
    state: Arc<State>,
}

struct State {
    script: Box<dyn Fn(&Request) -> Answer + Send + Sync>,
    history: Option<Mutex<Vec<Request>>>,
    ledger: Mutex<Ledger>,
    requests: AtomicUsize,
    connections: AtomicUsize,
    stopped: AtomicBool,
}

impl Server {
    pub fn start(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::listen(Box::new(script), Some(Mutex::default()))
    }

    /// Keeps no requests, so that memory stays flat under load.
    pub fn start_without_history(
        script: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self::listen(Box::new(script), None)
    }

    fn listen(
        script: Box<dyn Fn(&Request) -> Answer + Send + Sync>,
        history: Option<Mutex<Vec<Request>>>,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let address = listener.local_addr().expect("a bound socket has an address");
        let state = Arc::new(State {
            script,
            history,
            ledger: Mutex::default(),
            requests: 0.into(),
            connections: 0.into(),
            stopped: false.into(),
        });
        let server = Self { address, state: state.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if state.stopped.load(Ordering::SeqCst) {
                    return;
                }
                state.connections.fetch_add(1, Ordering::SeqCst);
                let state = state.clone();
                thread::spawn(move || state.converse(&stream));
            }
        });
        server
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn ledger(&self) -> Ledger {
        *self.state.ledger.lock().unwrap()
    }

    /// Every request that the script was asked about.
    pub fn requests(&self) -> Vec<Request> {
        self.state.history.as_ref().map_or_else(Vec::new, |all| all.lock().unwrap().clone())
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that is blocked in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

impl State {
    fn converse(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        loop {
            let head: Vec<String> = (&mut reader)
                .lines()
                .take_while(|line| !line.as_ref().is_ok_and(String::is_empty))
                .collect::<io::Result<_>>()?;
            let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                return Ok(());
            };
            let headers: BTreeMap<_, _> =
                (head[1..].iter().filter_map(|line| line.split_once(':')))
                    .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
                    .collect();
            if headers.contains_key("expect") {
                reader.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
            }
            let length = headers.get("content-length").and_then(|text| text.parse().ok());
            let closing = headers.get("connection").is_some_and(|value| value == "close");
            let mut body = vec![0; length.unwrap_or(0)];
            reader.read_exact(&mut body)?;
            if self.stopped.load(Ordering::SeqCst) {
                return Ok(());
            }
            let (wire, answer) = self.answer(path, headers, &body);
            send(stream, &wire, &answer)?;
            if closing || answer.cut_after.is_some() {
                return Ok(());
            }
        }
    }

    fn answer(&self, path: &str, headers: BTreeMap<String, String>, body: &[u8]) -> (Wire, Answer) {
        let plain = |status, body: serde_json::Value| {
            (Wire { status, headers: Vec::new(), chunks: vec![body.to_string()] }, Answer::text(""))
        };
        let refuse = |status, message: &str| plain(status, json!({"error": {"message": message}}));
        if ["/count_tokens", "/input_tokens", ":countTokens"].iter().any(|end| path.contains(end)) {
            let count = body.len() / 4;
            return plain(200, json!({"input_tokens": count, "totalTokens": count}));
        }
        let Some(protocol) = Protocol::of_path(path) else {
            return refuse(404, "no such endpoint");
        };
        let Ok(body) = serde_json::from_slice(body) else {
            return refuse(400, "the body is not JSON");
        };
        let number = self.requests.fetch_add(1, Ordering::SeqCst) + 1;
        let request = Request::new(number, protocol, path.to_owned(), headers, body);
        if let Some(history) = &self.history {
            history.lock().unwrap().push(request.clone());
        }
        let answer = (self.script)(&request);
        let wire = match &answer.content {
            Content::Raw(wire) => wire.clone(),
            Content::Model { text, calls } => {
                self.bill(protocol, &answer);
                Completion { request: &request, text, calls, tokens: answer.tokens }.wire()
            }
        };
        (wire, answer)
    }

    fn bill(&self, protocol: Protocol, answer: &Answer) {
        let tokens = answer.tokens.unwrap_or_default();
        let mut ledger = self.ledger.lock().unwrap();
        ledger.calls += 1;
        ledger.input_tokens += tokens.input;
        ledger.cached_tokens += tokens.cached;
        if protocol != Protocol::Gemini {
            ledger.cache_write_tokens += tokens.cache_write;
        }
        ledger.output_tokens += tokens.output;
        ledger.reasoning_tokens += tokens.reasoning;
    }
}

fn send(stream: &TcpStream, wire: &Wire, answer: &Answer) -> io::Result<()> {
    thread::sleep(answer.delay);
    let mut out = BufWriter::new(stream);
    write!(out, "HTTP/1.1 {} Scripted\r\n", wire.status)?;
    for (name, value) in &wire.headers {
        write!(out, "{name}: {value}\r\n")?;
    }
    if !wire.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
        write!(out, "content-type: application/json\r\n")?;
    }
    if let ([body], None) = (&wire.chunks[..], answer.cut_after) {
        write!(out, "content-length: {}\r\n\r\n{body}", body.len())?;
        return out.flush();
    }
    write!(out, "transfer-encoding: chunked\r\n\r\n")?;
    for chunk in wire.chunks.iter().take(answer.cut_after.unwrap_or(usize::MAX)) {
        write!(out, "{:x}\r\n{chunk}\r\n", chunk.len())?;
        out.flush()?;
        thread::sleep(answer.pace);
    }
    if answer.cut_after.is_none() {
        write!(out, "0\r\n\r\n")?;
    }
    out.flush()
}
