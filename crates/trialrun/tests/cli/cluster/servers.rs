//! The servers of `scripts/cluster`, and views into them that do not go through trialrun.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::runs::eventually;
use crate::support::{needs, testbed};

pub struct Servers {
    pub temporal: u16,
    pub s3: u16,
    /// Names the cluster, the bucket and its keys.
    pub env: BTreeMap<String, String>,
    pub folder: PathBuf,
    script: Child,
}

impl Servers {
    pub fn start() -> Option<Self> {
        needs("Temporal and SeaweedFS", testbed().join("cluster/bin/weed").exists().then_some(()))?;
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "TERM"]);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/cluster"));
        command.args(["--workers", "0", "--json"]).stdout(Stdio::piped());
        let (mut script, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(script.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let said: Value = line.parse().expect("the servers start");
        let port = |name: &str| said["ports"][name].as_u64().unwrap() as u16;
        Some(Self {
            temporal: port("temporal"),
            s3: port("s3"),
            env: serde_json::from_value(said["env"].clone()).unwrap(),
            folder: said["folder"].as_str().unwrap().into(),
            script,
        })
    }

    /// The script starts it again, on the same database.
    pub fn kill_temporal(&self) {
        let pid = fs::read_to_string(self.folder.join("temporal.pid")).unwrap();
        kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    }

    pub fn temporal_starts(&self) -> usize {
        let log = fs::read_to_string(self.folder.join("temporal.log")).unwrap();
        log.matches("Temporal Server:").count()
    }

    /// Through Temporal's own command line.
    fn temporal(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(testbed().join("cluster/bin/temporal"));
        command.env_clear().env("HOME", &self.folder).args(arguments);
        command.args(["--address", &format!("127.0.0.1:{}", self.temporal)]);
        command
    }

    fn ask(&self, arguments: &[&str]) -> Value {
        serde_json::from_slice(&printed(self.temporal(arguments).args(["-o", "json"]))).unwrap()
    }

    fn workflows(&self) -> Vec<Value> {
        serde_json::from_value(self.ask(&["workflow", "list"])).unwrap()
    }

    pub fn terminate_runs(&self) {
        for run in self.workflows().iter().filter(|it| it["type"]["name"] == "trialrun.Run") {
            let id = run["execution"]["workflowId"].as_str().unwrap();
            printed(&mut self.temporal(&["workflow", "terminate", "-w", id]));
        }
    }

    /// Until there has been a workflow, and none is running.
    pub fn wait_until_idle(&self) {
        eventually("the cluster is idle", || {
            std::thread::sleep(Duration::from_millis(500));
            self.is_idle()
        });
    }

    pub fn is_idle(&self) -> bool {
        let all = self.workflows();
        !all.is_empty() && all.iter().all(|it| !it["closeTime"].is_null())
    }

    /// Of every workflow. Payloads are in base64.
    pub fn histories(&self) -> Vec<Value> {
        let history = |workflow: Value| {
            let id = |name: &str| workflow["execution"][name].as_str().unwrap();
            self.ask(&["workflow", "show", "-w", id("workflowId"), "-r", id("runId")])
        };
        self.workflows().into_iter().map(history).collect()
    }

    fn curl(&self, path: &str) -> Command {
        let setting = |name: &str| &self.env[&format!("AWS_{name}")];
        let user = format!("{}:{}", setting("ACCESS_KEY_ID"), setting("SECRET_ACCESS_KEY"));
        let mut command = Command::new("curl");
        command.args(["-sSf", "--noproxy", "*", "--user", &user]);
        command.args(["--aws-sigv4", &format!("aws:amz:{}:s3", setting("REGION"))]);
        command.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        command.arg(format!("http://127.0.0.1:{}/trialrun{path}", self.s3));
        command
    }

    /// Of all objects in the bucket.
    pub fn keys(&self) -> Vec<String> {
        let listing = String::from_utf8(printed(&mut self.curl(""))).unwrap();
        assert!(listing.contains("<IsTruncated>false"), "{listing}");
        listing.split("<Key>").skip(1).map(|it| it.split('<').next().unwrap().into()).collect()
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        printed(&mut self.curl(&format!("/{key}")))
    }

    pub fn delete(&self, key: &str) {
        printed(self.curl(&format!("/{key}")).args(["-X", "DELETE"]));
    }

    pub fn put(&self, key: &str, content: &[u8]) {
        let file = self.folder.join("upload");
        fs::write(&file, content).unwrap();
        printed(self.curl(&format!("/{key}")).arg("--upload-file").arg(file));
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.script), Signal::TERM).unwrap();
        self.script.wait().unwrap();
    }
}

#[track_caller]
pub fn printed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
