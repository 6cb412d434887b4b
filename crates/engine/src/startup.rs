//! Starts an environment's own programs in order, and waits until they are ready.

use std::time::{Duration, Instant};

use trialrun_core::{Cause, Environment, Error, Fault, Health, MAIN, Output, Result};
use trialrun_judge::Scene;
use trialrun_sandbox::{Command, Image, SLEEPER};

const TICK: Duration = Duration::from_millis(10);

/// A program with no health check is taken to be ready once it has been idle for so long, or for
/// the longer time if it shows no other sign. One that is never idle gets the longest.
const IDLE_WITH_SIGN: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_secs(2);
const BUSY: Duration = Duration::from_secs(15);

const LATE: &str = "raise `build_timeout_sec` under [environment]";

pub struct Starting<'a> {
    name: &'a str,
    environment: &'a Environment,
    argv: Vec<String>,
    probe: Option<Probe>,
    began: Option<Instant>,
    last_busy: Instant,
    is_ready: bool,
}

/// What runs in a service before any agent comes. It may be nothing.
pub fn program(name: &str, environment: &Environment, image: &Image) -> Vec<String> {
    let service = &environment.service;
    let entrypoint = service.entrypoint.as_ref().unwrap_or(&image.entrypoint);
    let command = match (&service.command, name) {
        (Some(command), _) => command.clone(),
        (None, MAIN) if !entrypoint.is_empty() => ["sh", "-c", SLEEPER].map(Into::into).into(),
        (None, _) if name == MAIN || service.entrypoint.is_some() => Vec::new(),
        (None, _) => image.command.clone(),
    };
    let argv = [&entrypoint[..], &command].concat();
    let only_sleeps = ["", "sh -c ", "bash -c "].map(|shell| format!("{shell}{SLEEPER}"));
    if only_sleeps.contains(&argv.join(" ")) { Vec::new() } else { argv }
}

/// `scenes` are in the order of `services`, with the main one first.
pub fn run(
    main: &Environment,
    mut services: Vec<Starting>,
    scenes: &mut [Scene],
    go_on: &dyn Fn() -> bool,
) -> Result<(), Fault> {
    let began = Instant::now();
    let go_on = || go_on() && began.elapsed().as_secs_f64() < main.build_timeout_sec;
    loop {
        for (index, scene) in scenes.iter_mut().enumerate() {
            let is_awaited = |it: &Starting| {
                !it.is_ready
                    && services[index].environment.service.after.iter().any(|name| name == it.name)
            };
            if !services[index].is_ready && !services.iter().any(is_awaited) {
                let service = &mut services[index];
                service.is_ready = service.advance(scene, &go_on).map_err(|error| {
                    Cause::Service.fault(error.during(format_args!("service `{}`", service.name)))
                })?;
            }
        }
        let Some(late) = services.iter().find(|it| !it.is_ready) else { break };
        if !go_on() {
            let message = format!("service `{}` was not ready in time", late.name);
            return Err(Cause::Service.fault(Error::new(message).hint(LATE)));
        }
        std::thread::sleep(TICK);
    }
    let gate = main.ready.iter().try_for_each(|it| wait_for(it, &mut scenes[0], &go_on));
    gate.map_err(|error| Cause::Service.fault(error))?;
    if !services[0].argv.is_empty() {
        scenes[0].sandbox.spare_present()?;
    }
    Ok(())
}

pub fn wait_for(health: &Health, scene: &mut Scene, go_on: &dyn Fn() -> bool) -> Result<()> {
    let mut probe = Probe::new(health);
    while !probe.passes(scene, go_on)? {
        if !go_on() {
            return Err(Error::new("the health check did not pass in time").hint(LATE));
        }
        std::thread::sleep(TICK);
    }
    Ok(())
}

impl<'a> Starting<'a> {
    pub fn new(name: &'a str, environment: &'a Environment, image: &Image) -> Self {
        let health = environment.service.health.as_ref().or(image.health.as_ref());
        let probe = health.filter(|it| !it.argv.is_empty()).map(Probe::new);
        let (argv, last_busy) = (program(name, environment, image), Instant::now());
        Self { name, environment, argv, probe, began: None, last_busy, is_ready: false }
    }

    /// Whether it is ready now.
    fn advance(&mut self, scene: &mut Scene, go_on: &dyn Fn() -> bool) -> Result<bool> {
        if self.argv.is_empty() {
            return self.probe.as_mut().map_or(Ok(true), |it| it.passes(scene, go_on));
        }
        let Some(began) = self.began else {
            scene
                .sandbox
                .settle(&command(scene, &self.argv), self.environment.service.open_input)?;
            (self.began, self.last_busy) = (Some(Instant::now()), Instant::now());
            return Ok(false);
        };
        let pulse = scene.sandbox.pulse()?;
        let told = |error: Error| quoting(error, &pulse.exit.output);
        if pulse.has_ended && pulse.exit.code != 0 {
            let message = format!("`{}` exited with {}", self.argv[0], pulse.exit.code);
            return Err(told(Error::new(message)));
        }
        if self.environment.service.runs_once {
            return Ok(pulse.has_ended);
        }
        if let Some(probe) = &mut self.probe {
            return probe.passes(scene, go_on).map_err(told);
        }
        if pulse.busy {
            self.last_busy = Instant::now();
        }
        let has_sign = pulse.has_ended || pulse.sleeps || pulse.listens && self.name != MAIN;
        let enough = if has_sign { IDLE_WITH_SIGN } else { IDLE };
        Ok(self.last_busy.elapsed() >= enough || began.elapsed() >= BUSY)
    }
}

/// Tries far more often than a health check asks, and gives up no sooner.
struct Probe {
    health: Health,
    began: Option<Instant>,
    next: Instant,
    failures: u32,
}

impl Probe {
    fn new(health: &Health) -> Self {
        Self { health: health.clone(), began: None, next: Instant::now(), failures: 0 }
    }

    fn passes(&mut self, scene: &mut Scene, go_on: &dyn Fn() -> bool) -> Result<bool> {
        let (health, now) = (&self.health, Instant::now());
        if now < self.next {
            return Ok(false);
        }
        let waited = self.began.get_or_insert(now).elapsed();
        let mut in_time = || go_on() && now.elapsed().as_secs_f64() < health.timeout_sec;
        let exit = scene.sandbox.run(&command(scene, &health.argv), &mut in_time)?;
        if exit.code == 0 {
            return Ok(true);
        }
        self.failures += u32::from(waited.as_secs_f64() >= health.start_period_sec);
        let patience = health.start_period_sec + f64::from(health.retries) * health.interval_sec;
        if self.failures >= health.retries && waited.as_secs_f64() >= patience {
            let shown = health.argv.join(" ");
            let message = format!("the health check `{shown:.200}` kept failing for {patience} s");
            return Err(quoting(Error::new(message), &exit.output));
        }
        self.next = Instant::now() + (waited / 4).clamp(5 * TICK, 100 * TICK);
        Ok(false)
    }
}

pub fn command(scene: &Scene, argv: &[String]) -> Command {
    Command { user: scene.user.clone(), ..Command::new(argv, &scene.env, &scene.workdir) }
}

pub fn quoting(error: Error, output: &Output) -> Error {
    Error { message: error.message + &output.last_lines(), ..error }
}
