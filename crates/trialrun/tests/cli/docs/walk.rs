//! Takes a page's steps in one shell, as a reader would. Only the model is scripted.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde::Deserialize;
use trialrun_scripted::{Answer, Request, Server};

use super::steps::{Action, Step};
use crate::support::Project;

/// A page that names another program must say why it is not run, so that no test installs,
/// deploys or downloads by accident.
const PROGRAMS: [&str; 9] =
    ["trialrun", "cat", "cd", "echo", "export", "git", "mkdir", "printf", "rm"];

/// The first rule whose texts are all in a request answers it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    when: Vec<String>,
    /// A shell command, for the first turn.
    run: Option<String>,
    say: Option<String>,
}

fn answer(rules: &[Rule], request: &Request) -> Answer {
    let body = request.body.to_string();
    match rules.iter().find(|rule| rule.when.iter().all(|it| body.contains(it))) {
        Some(Rule { run: Some(command), .. })
            if request.tool_results.is_empty() && request.tools.iter().any(|it| it == "bash") =>
        {
            Answer::shell(request, command)
        }
        Some(Rule { say: Some(text), .. }) => Answer::text(text),
        _ => Answer::text("Done."),
    }
}

/// What goes wrong, after the script `given` has made what the page takes for granted.
pub fn walk(given: &str, steps: &[Step], model: &[Rule]) -> Vec<String> {
    let strangers: Vec<_> = steps.iter().filter_map(stranger).collect();
    if !strangers.is_empty() || !steps.iter().any(Step::is_command) {
        return strangers;
    }
    let (project, rules) = (Project::new(), model.to_vec());
    let server = Server::start(move |request| answer(&rules, request));
    project.write("given.sh", given).write("walk.sh", script(&project, steps));
    let ran = project.finish(shell(&project, &server).output().unwrap());
    if ran.code != 0 {
        return vec![format!("the walk broke off: {ran}")];
    }
    let left = |step: &Step, kind| {
        let file = project.path(format!("steps/{}.{kind}", step.lines.start));
        fs::read_to_string(file).unwrap_or_default()
    };
    let fault = |step: &Step| match &step.action {
        Action::Run(command) => {
            let (line, code) = (step.lines.start, left(step, "code"));
            let expected = command.split_once("# exits with ").map_or("0", |it| &it.1[..1]);
            (code != expected)
                .then(|| format!("line {line} exits with {code}: {command}\n{}", left(step, "out")))
        }
        Action::Read { block, shown } => {
            let before = steps.iter().filter(|it| block.contains(&it.lines.start));
            let printed: String = before.map(|it| left(it, "out")).collect();
            let missing = first_missing(shown, &printed)?;
            Some(format!("line {} does not print `{missing}`, but:\n{printed}", block.start))
        }
        Action::Write { .. } => None,
    };
    steps.iter().filter_map(fault).collect()
}

fn stranger(step: &Step) -> Option<String> {
    let Action::Run(command) = &step.action else { return None };
    let words = shlex::split(command.replace("\\\n", "").lines().next()?)?;
    let commands = words.split(|it| ["|", "&&", "||", ";"].contains(&it.as_str()));
    let mut programs = commands.filter_map(|words| words.iter().find(|it| !it.contains('=')));
    let program = programs.find(|it| !PROGRAMS.contains(&it.as_str()))?;
    Some(format!(
        "line {}: `{program}` is not among the programs that are run; see pages.toml",
        step.lines.start
    ))
}

fn script(project: &Project, steps: &[Step]) -> String {
    let mut script = "set -o pipefail; mkdir -p \"$TOP/steps\" \"$HOME\" work; cd work\n\
                      bash -e \"$TOP/given.sh\" || exit\n"
        .to_owned();
    for Step { lines, action } in steps {
        let name = format!("steps/{}", lines.start);
        script += &match action {
            Action::Run(command) => format!(
                "{{ {command}\n}} >\"$TOP/{name}.out\" 2>&1; printf $? >\"$TOP/{name}.code\"\n"
            ),
            Action::Write { path, text } => {
                project.write(&name, text);
                format!("install -D \"$TOP/{name}\" {path} || exit\n")
            }
            Action::Read { .. } => continue,
        };
    }
    script
}

fn shell(project: &Project, server: &Server) -> Command {
    let trialrun = project.command("");
    fs::create_dir(project.path("bin")).unwrap();
    symlink(trialrun.get_program(), project.path("bin/trialrun")).unwrap();
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    // A command that serves would never end.
    let mut shell = Command::new("timeout");
    shell.args(["600", "bash", "walk.sh"]).current_dir(project.path("")).env_clear();
    shell.envs(trialrun.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("PATH", path).env("USER", "reader");
    shell.env("TOP", project.path("")).env("CHECKOUT", super::checkout());
    for provider in ["OPENAI", "ANTHROPIC"] {
        shell.env(format!("{provider}_BASE_URL"), server.url());
        shell.env(format!("{provider}_API_KEY"), "sk-test-0123456789");
    }
    shell
}

/// Shown lines must be printed in their order, with any others between. `...` stands for any text.
fn first_missing<'a>(shown: &'a str, printed: &str) -> Option<&'a str> {
    let mut printed = printed.lines();
    let mut lines = shown.lines().filter(|it| !["", "..."].contains(&it.trim()));
    lines.find(|line| !printed.any(|it| fits(line, it.trim_end())))
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else { return pattern == text };
    text.strip_prefix(start).is_some_and(|text| {
        (0..=text.len()).filter_map(|at| text.get(at..)).any(|tail| fits(rest, tail))
    })
}
