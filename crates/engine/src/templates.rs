//! Runs a template's program, in one sandbox with no network for all its instances.

use std::time::{Duration, Instant};

use trialrun_core::{Error, Output, Result, Settings};
use trialrun_judge::Scene;
use trialrun_sandbox::Command;
use trialrun_templates::{Program, Runner, Template};

use crate::plan::{Plan, Purpose};
use crate::venue::Venue;
use crate::{BUILTIN, Engine, Observer, Request, load_agents};

const TIME_LIMIT: Duration = Duration::from_secs(300);
const WORKDIR: &str = "/template";
/// A sandbox mixes the two streams, so standard error is shown only after a failure.
const SCRIPT: &str =
    r#"sh -c "$1" 2>/tmp/stderr || { code=$?; tail -c 2000 /tmp/stderr; exit $code; }"#;

pub struct Programs<'a> {
    engine: &'a Engine,
    settings: Settings,
    observer: Observer<'a>,
    /// With the source of the template that it is for.
    current: Option<(String, Scene)>,
}

impl Engine {
    /// No sandbox starts until a template needs one.
    pub fn programs<'a>(&'a self, settings: Settings, observer: Observer<'a>) -> Programs<'a> {
        Programs { engine: self, settings, observer, current: None }
    }
}

impl Programs<'_> {
    /// The program's files are the environment of a task, so its image is made as any other.
    fn start(&mut self, template: &Template, program: &Program) -> Result<Scene> {
        let image =
            program.image.iter().map(|it| format!("trialrun.image = {}\n", serde_json::json!(it)));
        let settings = format!(
            "{}[environment]\nworkdir = '{WORKDIR}'\nnetwork_mode = 'no-network'\n\
             memory_mb = 4096\n",
            String::from_iter(image)
        );
        let paths = Vec::from_iter(program.files.iter().map(|it| format!("environment/{}", it.0)));
        let mut files: Vec<(&str, &[u8])> = vec![
            ("task.toml", settings.as_bytes()),
            ("instruction.md", b"-"),
            ("tests/test.sh", b":"),
        ];
        files.extend(paths.iter().zip(&program.files).map(|(path, it)| (&**path, &*it.1)));
        let store = &*self.engine.store;
        let task = trialrun_formats::load_embedded_task(&template.source, &files, store)
            .map_err(|mut errors| errors.remove(0))?;
        let request = Request {
            name: None,
            tasks: vec![task],
            agents: load_agents(&[format!("{BUILTIN}nop")], &[], store)?.0,
            attempts: 1,
            each: Vec::new(),
            seed: 0,
            settings: self.settings.clone(),
        };
        let (run, tasks) = request.into_run("generate".into())?;
        let plan = self.engine.stream(None, self.observer, |emitter| {
            Plan::new(self.engine, run, tasks, Purpose::Inspect, 0.0, emitter)
        })?;
        let venue = Venue::new(&plan, &plan.tasks[0], &plan.run.agents[0]);
        venue.scene_for(venue.agent, None, &[]).map_err(|it| it.error.at(&template.source, None))
    }
}

impl Runner for Programs<'_> {
    fn run(&mut self, template: &Template, program: &Program, input: Vec<u8>) -> Result<String> {
        let kept = self.current.take().filter(|it| it.0 == template.source);
        let mut scene = kept.map_or_else(|| self.start(template, program), |it| Ok(it.1))?;
        let command =
            Command::new(["sh", "-c", SCRIPT, "sh", &program.command], &scene.env, WORKDIR);
        let began = Instant::now();
        let mut go_on = || !self.engine.is_cancelled() && began.elapsed() < TIME_LIMIT;
        let exit = scene.sandbox.run(&Command { stdin: input, ..command }, &mut go_on)?;
        self.current = Some((template.source.clone(), scene));
        let why = match exit.unstarted {
            _ if self.engine.is_cancelled() => return Err(Error::new("interrupted")),
            Some(why) => format!("did not start: {why}"),
            None if exit.stopped => format!("ran for over {} s", TIME_LIMIT.as_secs()),
            None if exit.code != 0 => {
                format!("exited with {}:\n{}", exit.code, exit.output.last_lines())
            }
            None if exit.output.size() > Output::CAP as u64 => "printed too much".into(),
            None => return Ok(exit.output.text()),
        };
        Err(Error::new(format!("the program {why}"))
            .at(&template.source, None)
            .hint("for inputs that it cannot take, have it print {\"refuse\": \"WHY\"}"))
    }

    fn is_cancelled(&self) -> bool {
        self.engine.is_cancelled()
    }
}
