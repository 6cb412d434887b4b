//! A small project in bash, whose tests print TAP.

use std::process::Command;

use crate::support::{Project, Ran};

const RUNNER: &str = r#"for file in lib/*.sh; do . "$file"; done
is() { if [[ $2 == "$3" ]]; then echo "ok - $1"; else echo "not ok - $1"; fi; }
for file in tests/*.t; do . "$file"; done
"#;

pub const TEST: &str = "bash tests/run.sh";
pub const DOUBLE: &str = "function double() {\n    echo $(($1 + $1 + 0))\n}\n";

pub struct Repository<'a>(pub &'a Project);

impl<'a> Repository<'a> {
    /// Makes `shop`, with one commit.
    pub fn new(project: &'a Project) -> Self {
        let repository = Self(project);
        project.write("shop/.gitignore", "*.log\n");
        repository.git("init -q -b main");
        repository.commit(
            "Begin",
            &[
                ("tests/run.sh", RUNNER),
                ("tests/one.t", "is one $(one) 1\n"),
                ("lib/one.sh", "one() { echo 1; }\n"),
                ("deps.lock", "1\n"),
            ],
        );
        repository
    }

    /// `line` goes to bash.
    pub fn git(&self, line: &str) -> &Self {
        let git = format!("git -c user.name=T -c user.email=t@localhost {line}");
        let mut bash = Command::new("bash");
        bash.args(["-c", &git]).current_dir(self.0.path("shop")).env("HOME", self.0.path("home"));
        for name in ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"] {
            bash.env(name, "2020-01-01T00:00:00Z");
        }
        self.0.finish(bash.output().unwrap()).expect(0);
        self
    }

    pub fn commit(&self, message: &str, files: &[(&str, &str)]) -> &Self {
        for (path, text) in files {
            self.0.write(format!("shop/{path}"), text);
        }
        self.0.write("message", message);
        self.git("add --ignore-removal .").git("commit -q -F ../message")
    }

    pub fn add_double(&self, message: &str) -> &Self {
        self.commit(
            message,
            &[("lib/double.sh", DOUBLE), ("tests/double.t", "is double $(double 4) 8\n")],
        )
    }

    /// Writes to `tasks`. `flags` is split at spaces.
    pub fn generate(&self, test: &str, flags: &str) -> Ran {
        let mut command = self.0.command(&format!("generate --from-git shop -o tasks {flags}"));
        self.0.finish(command.args(["--test", test]).output().unwrap())
    }

    /// A file of the only task.
    pub fn read(&self, path: &str) -> String {
        let task = std::fs::read_dir(self.0.path("tasks")).unwrap().next().unwrap().unwrap();
        std::fs::read_to_string(task.path().join(path)).unwrap()
    }

    /// The mean score of an agent that runs this script.
    pub fn score(&self, script: &str, flags: &str) -> f64 {
        let run = self.0.agent("mine", script).json(&format!("run tasks -a mine {flags}"), 0);
        run["summary"][0]["mean"].as_f64().unwrap()
    }
}
