use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{DEBIAN, Engine, TaskFolder, User, needs, testbed};

/// All that is taken from the environment that the tests run in.
const INHERITED: [&str; 8] = [
    "PATH",
    "SSL_CERT_FILE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// An empty folder to run the binary in, with a home of its own and no keys.
pub struct Project {
    pub engine: Option<Engine>,
    folder: TempDir,
    binary: PathBuf,
    user: User,
    env: Vec<(String, String)>,
}

impl Project {
    pub fn new() -> Self {
        let (folder, binary) =
            (tempfile::tempdir().unwrap(), env!("CARGO_BIN_EXE_trialrun").into());
        Self { engine: None, folder, binary, user: User::current(), env: Vec::new() }
    }

    pub fn of(user: User) -> Self {
        let project = Self::new();
        // The build folder may be closed to that user. Another process copies, since a file that
        // one of our threads has open for writing cannot be run.
        let binary = project.path("trialrun");
        assert!(Command::new("cp").args([&project.binary, &binary]).status().unwrap().success());
        chown(project.path(""), Some(user.uid), Some(user.gid)).unwrap();
        Self { binary, user, ..project }
    }

    /// Runs trials in an engine of its own: `docker` or `podman`.
    pub fn on(program: &'static str) -> Option<Self> {
        let engine = Engine::start(program)?;
        let env = engine.env.clone();
        Some(Self { engine: Some(engine), env, ..Self::new() }.env("TRIALRUN_SANDBOX", program))
    }

    /// All that a sandbox sends outside goes to a server of the test's own.
    pub fn with_outside(self) -> Self {
        let url = super::server::outside();
        self.env("http_proxy", &url).env("https_proxy", url)
    }

    /// Makes sure that [`DEBIAN`] is in the cache. Nothing, if the test must be skipped.
    pub fn with_debian(self) -> Option<Self> {
        let rootfs = testbed().join("rootfs.tar");
        let rootfs = needs("a Debian root filesystem", rootfs.exists().then_some(rootfs))?;
        if let Some(engine) = &self.engine {
            engine.run(&[
                "import",
                rootfs.to_str().unwrap(),
                &format!("docker.io/library/{DEBIAN}"),
            ]);
            return Some(self);
        }
        let lock = File::create(self.cache().with_extension("lock")).unwrap();
        lock.lock().unwrap();
        if !self.run("image list").stdout.contains(DEBIAN) {
            fs::copy(rootfs, self.path("rootfs.tar")).unwrap();
            self.run(&format!("image import rootfs.tar {DEBIAN}")).expect(0);
        }
        Some(self)
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.push((name.into(), value.to_string()));
        self
    }

    /// Shared by all tests and kept between runs, so that images are made once. It is outside the
    /// build folder because only the sandbox's users can delete what is in it.
    pub fn cache(&self) -> PathBuf {
        format!("/var/tmp/trialrun-tests-{}-{}", User::current().uid, self.user.uid).into()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Writes `tasks/NAME`.
    pub fn task(&self, name: &str) -> TaskFolder<'_> {
        TaskFolder::new(self, name)
    }

    /// Writes an agent, in a folder of its name, that runs this bash script.
    pub fn agent(&self, name: &str, script: &str) -> &Self {
        self.write(format!("{name}/agent.toml"), "command = 'bash /agent/main.sh'\n")
            .write(format!("{name}/main.sh"), script)
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(line.split_whitespace()).current_dir(self.path("")).stdin(Stdio::null());
        command
            .env_clear()
            .env("TRIALRUN_OFFLINE", "1")
            .envs(INHERITED.iter().filter_map(|it| Some((it, std::env::var_os(it)?))));
        command
            .env("HOME", self.path("home"))
            .env("TRIALRUN_CACHE", self.cache())
            .envs(self.env.clone());
        if self.user.uid != User::current().uid {
            command.uid(self.user.uid).gid(self.user.gid);
        }
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.finish(self.command(line).output().unwrap())
    }

    /// The project's folder appears as `[PROJECT]`.
    pub fn finish(&self, output: std::process::Output) -> Ran {
        let text = |bytes| {
            String::from_utf8(bytes)
                .unwrap()
                .replace(self.folder.path().to_str().unwrap(), "[PROJECT]")
        };
        Ran {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// What the command prints with `--json`. It must exit with `code`.
    #[track_caller]
    pub fn json(&self, line: &str, code: i32) -> Value {
        self.run(&format!("{line} --json")).expect(code).json()
    }

    /// Of the first trial of the run `r`.
    pub fn agent_output(&self) -> String {
        self.json("show r/1", 0)["agent_output"].as_str().unwrap().into()
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// Either stream must hold the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no `{text}` in\n{self}");
        self
    }
}

/// For snapshots.
impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit {}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
