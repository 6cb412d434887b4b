//! The kernels of a run, kept warm. Each has a sandbox of its own, and measures one part at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde::Deserialize;
use trialrun_core::{Cause, Context, Digest, Error, Fault, Result};
use trialrun_plumbing::tar_header;
use trialrun_sandbox::{Attached, Command};

use super::facts::Facts;
use crate::Scene;

const HOME: &str = "opt/measurer";
pub const MEASURER: [(&str, &str); 6] = [
    ("confine.py", include_str!("../../data/measurer/confine.py")),
    ("faces.py", include_str!("../../data/measurer/faces.py")),
    ("facts.py", include_str!("../../data/measurer/facts.py")),
    ("serve.py", include_str!("../../data/measurer/serve.py")),
    ("step.py", include_str!("../../data/measurer/step.py")),
    ("walls.py", include_str!("../../data/measurer/walls.py")),
];

const TICK: Duration = Duration::from_millis(50);

/// There is a kernel for each processor, and one more whenever none has come free for so long.
const PATIENCE: Duration = Duration::from_secs(5);

/// What a kernel may take to start, or to answer beyond the limit that it keeps itself.
const GRACE: Duration = Duration::from_secs(300);

/// The measurer's own limit on the time that passes, as a multiple of that on processor time.
const WALL_TIME: u32 = 10;

const MAX_COMPLAINT_BYTES: u64 = 16 << 10;

/// The facts, or why the part has none.
pub type Measured = Result<Arc<Facts>, String>;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Step(&'a [u8]),
    Script(&'a [u8]),
}

/// What measuring takes of a trial.
pub struct Workshop<'a> {
    pub kernels: &'a Kernels,
    pub image: Digest,
    /// Starts a sandbox on that image.
    pub start: &'a dyn Fn() -> Result<Scene, Fault>,
    pub go_on: &'a dyn Fn() -> bool,
    pub seconds: u32,
}

#[derive(Default)]
pub struct Kernels {
    pools: Mutex<HashMap<Digest, Pool>>,
    freed: Condvar,
    references: Mutex<HashMap<Digest, Arc<Mutex<Option<Measured>>>>>,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Kernel>,
    busy: usize,
    changed: Option<Instant>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

impl Workshop<'_> {
    pub fn measure(&self, source: Source) -> Result<Measured, Fault> {
        let kernel = self.take().map_or_else(|| Kernel::start(self), Ok);
        let used = kernel.and_then(|mut it| Ok((it.measure(source, self)?, it)));
        let mut pools = lock(&self.kernels.pools);
        let pool = pools.entry(self.image).or_default();
        (pool.busy, pool.changed) = (pool.busy - 1, Some(Instant::now()));
        self.kernels.freed.notify_all();
        // One that has failed is dropped.
        let (measured, kernel) = used?;
        pool.idle.push(kernel);
        Ok(measured)
    }

    /// Once in a run.
    pub fn measure_reference(&self, source: Source) -> Result<Measured, Fault> {
        let (Source::Step(bytes) | Source::Script(bytes)) = source;
        let key = Digest::of_value(&(self.image, Digest::of(bytes), self.seconds));
        let cell = lock(&self.kernels.references).entry(key).or_default().clone();
        let mut known = lock(&cell);
        let measured = known.take().map_or_else(|| self.measure(source), Ok)?;
        Ok(known.insert(measured).clone())
    }

    /// Nothing, if one is to be started.
    fn take(&self) -> Option<Kernel> {
        let processors = trialrun_plumbing::cores();
        let mut pools = lock(&self.kernels.pools);
        loop {
            let pool = pools.entry(self.image).or_default();
            let is_stalled = pool.changed.is_none_or(|it| it.elapsed() > PATIENCE);
            if !pool.idle.is_empty() || pool.busy < processors || is_stalled || !(self.go_on)() {
                (pool.busy, pool.changed) = (pool.busy + 1, Some(Instant::now()));
                return pool.idle.pop();
            }
            pools = self.kernels.freed.wait_timeout(pools, TICK).expect("as in `lock`").0;
        }
    }
}

struct Kernel {
    scene: Scene,
    input: File,
    output: BufReader<File>,
}

#[derive(Deserialize)]
struct Refusal {
    refusal: String,
}

impl Kernel {
    fn start(workshop: &Workshop) -> Result<Self, Fault> {
        let mut scene = (workshop.start)().map_err(|it| broken(it.error))?;
        let started = launch(&mut scene).map_err(broken)?;
        let mut kernel =
            Self { scene, input: started.input, output: BufReader::new(started.output) };
        kernel.exchange(&[], GRACE, workshop.go_on)?;
        Ok(kernel)
    }

    fn measure(&mut self, source: Source, workshop: &Workshop) -> Result<Measured, Fault> {
        let (kind, bytes) = match source {
            Source::Step(bytes) => ("step", bytes),
            Source::Script(bytes) => ("script", bytes),
        };
        let (seconds, size) = (workshop.seconds, bytes.len());
        let (header, limit) =
            (format!("{kind} {size} {seconds}\n"), Duration::from_secs(seconds.into()));
        let (status, json) =
            self.exchange(&[header.as_bytes(), bytes], limit * WALL_TIME + GRACE, workshop.go_on)?;
        Ok(match &*status {
            "slow" => Err(format!("it takes more than {seconds} s to measure")),
            "done" => match serde_json::from_slice::<Facts>(&json) {
                Ok(facts) => facts.settled().map(Arc::new),
                Err(error) => Err(match serde_json::from_slice(&json) {
                    Ok(Refusal { refusal }) => format!("{refusal:.500}"),
                    Err(_) => format!("its measurements are malformed: {:.200}", error.to_string()),
                }),
            },
            _ => Err("the kernel crashes on it, or runs out of memory".into()),
        })
    }

    /// Gives the reply's status and body.
    fn exchange(
        &mut self,
        request: &[&[u8]],
        limit: Duration,
        go_on: &dyn Fn() -> bool,
    ) -> Result<(String, Vec<u8>), Fault> {
        let (Self { scene, input, output }, began) = (self, Instant::now());
        let (sender, reply) = mpsc::channel();
        std::thread::scope(|scope| {
            let sent = |input: &mut File| request.iter().try_for_each(|it| input.write_all(it));
            scope.spawn(move || sender.send(sent(input).and_then(|()| hear(output))));
            while go_on() && began.elapsed() < limit {
                match reply.recv_timeout(TICK) {
                    Ok(heard) => return heard.map_err(Error::new),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
            // This closes the pipes, and so ends the thread.
            scene.sandbox.kill_all()?;
            Err(Error::new("it does not answer"))
        })
        .map_err(broken)
    }
}

fn broken(error: Error) -> Fault {
    Cause::Judge.fault(error.during("the geometry kernel is broken"))
}

fn launch(scene: &mut Scene) -> Result<Attached> {
    let mut files = tar::Builder::new(Vec::new());
    for (name, text) in MEASURER {
        let mut header = tar_header::of_root(tar::EntryType::Regular, 0o644, text.len() as u64);
        let added = files.append_data(&mut header, format!("{HOME}/{name}"), text.as_bytes());
        added.context("cannot pack the measurer")?;
    }
    scene.sandbox.import(&mut &files.into_inner().context("cannot pack the measurer")?[..], &[])?;
    let mut env = scene.env.clone();
    // A process with threads cannot safely fork.
    env.extend(
        [("OPENBLAS_NUM_THREADS", "1"), ("PYTHONHASHSEED", "0")]
            .map(|it| (it.0.into(), it.1.into())),
    );
    let argv = ["python3", "-W", "ignore", &format!("/{HOME}/serve.py")];
    scene.sandbox.attach(&Command::new(argv, &env, "/"), None)
}

/// Lines before the reply are what Python printed as it failed.
fn hear(output: &mut BufReader<File>) -> io::Result<(String, Vec<u8>)> {
    let mut last = "it ended".to_owned();
    for line in output.take(MAX_COMPLAINT_BYTES).lines() {
        last = line?;
        let header = last.split_once(' ').filter(|it| ["done", "slow", "crashed"].contains(&it.0));
        if let Some((status, Ok(size))) = header.map(|it| (it.0, it.1.parse())) {
            let mut body = vec![0; size];
            output.read_exact(&mut body)?;
            return Ok((status.into(), body));
        }
    }
    Err(io::Error::other(last))
}
