use super::{DEBIAN, Project};

/// A test script that gives 1 if the shell condition holds, and else 0.
pub fn grade(condition: &str) -> String {
    format!("if {condition}; then r=1; else r=0; fi\necho $r >/logs/verifier/reward.txt")
}

/// A task on disk. It starts on the `host` image with no network, asking for 42 in /app/out.txt,
/// with a solution that passes; each method rewrites a part.
pub struct TaskFolder<'a> {
    project: &'a Project,
    name: String,
    settings: toml::Table,
}

impl<'a> TaskFolder<'a> {
    pub fn new(project: &'a Project, name: &str) -> Self {
        Self { project, name: name.into(), settings: toml::Table::new() }
            .set("environment = { docker_image = 'host', workdir = '/app', network_mode = 'no-network' }")
            .set("agent.timeout_sec = 120\nverifier.timeout_sec = 120")
            .file("instruction.md", "Write the answer to /app/out.txt.\n")
            .solve("echo 42 >/app/out.txt")
            .test(&grade("[ \"$(cat /app/out.txt)\" = 42 ]"))
    }

    /// Merges TOML into `task.toml`, key by key within each top table.
    pub fn set(mut self, toml: &str) -> Self {
        for (name, value) in toml.parse::<toml::Table>().unwrap() {
            match (self.settings.get_mut(&name), value) {
                (Some(toml::Value::Table(known)), toml::Value::Table(more)) => known.extend(more),
                (_, value) => drop(self.settings.insert(name, value)),
            }
        }
        let text = self.settings.to_string();
        self.file("task.toml", text)
    }

    /// Built from these steps on the Debian image.
    pub fn dockerfile(mut self, steps: &str) -> Self {
        self.settings["environment"].as_table_mut().unwrap().remove("docker_image");
        self.set("")
            .file("environment/Dockerfile", format!("FROM {DEBIAN}\nWORKDIR /app\n{steps}\n"))
    }

    pub fn solve(self, script: &str) -> Self {
        self.file("solution/solve.sh", format!("#!/bin/bash\n{script}\n"))
    }

    pub fn test(self, script: &str) -> Self {
        self.file("tests/test.sh", format!("#!/bin/bash\n{script}\n"))
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.project.write(format!("tasks/{}/{name}", self.name), content);
        self
    }
}
