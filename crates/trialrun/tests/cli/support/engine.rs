//! A real container engine, with storage of its own.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::server::{Stopped, wait_until};
use super::{User, needs, testbed};

pub struct Engine {
    program: &'static str,
    pub env: Vec<(String, String)>,
    daemon: Option<Stopped>,
    folder: TempDir,
}

impl Engine {
    pub fn start(program: &'static str) -> Option<Self> {
        let docker = testbed().join("docker");
        let is_here = if program == "docker" {
            docker.exists()
        } else {
            Path::new("/usr/bin/podman").exists()
        };
        needs(
            &format!("root, and {program}"),
            (is_here && User::current().uid == 0).then_some(()),
        )?;
        let folder = tempfile::Builder::new().prefix("trialrun-engine").tempdir().unwrap();
        let (state, docker) = (folder.path().display().to_string(), docker.display());
        let storage =
            format!("[storage]\ndriver='overlay'\ngraphroot='{state}/data'\nrunroot='{state}/run'");
        let settings = format!(
            "[engine]\nruntime='runc'\ncgroup_manager='cgroupfs'\nevents_logger='none'\ntmp_dir='{state}/tmp'\n\
             [containers]\ndefault_ulimits=[]"
        );
        fs::write(folder.path().join("storage.conf"), storage).unwrap();
        fs::write(folder.path().join("containers.conf"), settings).unwrap();
        let path = std::env::var("PATH").unwrap();
        let env = [
            ("PATH", format!("{docker}/usr/bin:{docker}/usr/sbin:{path}")),
            ("DOCKER_HOST", format!("unix://{state}/docker.sock")),
            ("CONTAINERS_STORAGE_CONF", format!("{state}/storage.conf")),
            ("CONTAINERS_CONF", format!("{state}/containers.conf")),
            ("TRIALRUN_CACHE", format!("{state}/cache")),
        ];
        let env = env.map(|(name, value)| (name.into(), value)).into();
        let mut engine = Self { program, env, daemon: None, folder };
        if program == "docker" {
            let mut daemon = engine.command("setpriv");
            daemon.args(
                "--pdeathsig KILL unshare --net --mount --pid --mount-proc --kill-child".split(' '),
            );
            daemon.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../bench/private-dockerd"));
            let system = format!("{}-linux-gnu", std::env::consts::ARCH);
            daemon
                .env("LD_LIBRARY_PATH", format!("{docker}/lib/{system}:{docker}/usr/lib/{system}"));
            let log = File::create(engine.folder.path().join("log")).unwrap();
            daemon.args([&state, &engine.cgroup()]).stdout(Stdio::null()).stderr(log);
            engine.daemon = Some(Stopped(daemon.spawn().unwrap()));
            wait_until("Docker's start", || {
                engine.command(program).arg("info").output().unwrap().status.success()
            });
        }
        Some(engine)
    }

    /// What the engine's own command prints.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        let output = self.command(self.program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The file of Docker's network namespace.
    pub fn network(&self) -> String {
        format!("/proc/{}/ns/net", self.daemon.as_ref().unwrap().0.id())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.envs(self.env.clone()).stdin(Stdio::null());
        command
    }

    fn cgroup(&self) -> String {
        self.folder.path().file_name().unwrap().to_string_lossy().into()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.daemon = None;
        let mut find = Command::new("find");
        find.args(["/sys/fs/cgroup", "-maxdepth", "2", "-name", &self.cgroup(), "-delete"]);
        let mut unmount = Command::new("umount");
        unmount.arg("-R").arg(self.folder.path().join("data/overlay"));
        [find, unmount].into_iter().for_each(|mut it| drop(it.output()));
    }
}
