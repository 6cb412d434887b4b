//! Worlds. For a built-in one, an input's first line is `WORLD PROFILE SEED`.

use std::io::{Cursor, sink};
use std::time::Duration;

use serde_json::Value;
use trialrun_core::Verdict;
use trialrun_core::world::{Scenario, Simulation};
use trialrun_worlds::{Host, InMemory, Opener, Process, Program, Wire, World, builtin, judge};

use crate::input::head;

fn scenario(name: &str, version: u32, profile: &str, seed: u64) -> Scenario {
    Scenario {
        simulation: Simulation::Builtin { name: name.into(), version },
        profile: Some(profile.into()),
        seed,
        max_actions: 20,
        conversations: 1,
        until: None,
        handovers: Vec::new(),
        opening: Vec::new(),
    }
}

fn with_world(data: &[u8], play: fn(&Scenario, Opener, &str)) -> Option<()> {
    let (first, rest) = head(str::from_utf8(data).ok()?);
    let [name, profile, seed] = Vec::from_iter(first.split(' '))[..] else { return None };
    let (world, seed) = (builtin(name).ok()?, seed.parse().ok()?);
    let scenario = scenario(name, world.version, profile, seed);
    play(&scenario, &|| (world.open)(profile, seed), rest);
    Some(())
}

/// Each line is `OPERATION BODY` over HTTP, or a line for the socket. `@` is the current decision.
pub fn protocol(data: &[u8]) {
    with_world(data, |scenario, open, lines| {
        let Ok(mut host) = Host::open(scenario, open, Vec::new(), Box::new(InMemory)) else {
            return;
        };
        host.begin().unwrap();
        for line in lines.lines() {
            let line = line.replace('@', host.observation()["decision_id"].as_str().unwrap());
            let mut wire = Wire { host: &mut host, token: "t" };
            let reply = match line.split_once(' ').filter(|_| !line.starts_with('{')) {
                Some((path, body)) => {
                    wire.http("POST", &format!("t/{path}"), Some(body.as_ref())).1
                }
                None => wire.line(Some(line.as_ref())),
            };
            assert!(reply.is_empty() || serde_json::from_str::<Value>(&reply).is_ok());
        }
        host.failure().unwrap();
        let replayed = judge(scenario, open, host.log()).unwrap();
        assert_eq!(replayed.verdict, host.judgement().unwrap().verdict);
    });
}

pub fn log(data: &[u8]) {
    with_world(data, |scenario, open, log| {
        let _ = trialrun_core::world::before_last_try(log.as_ref());
        if let Ok(judgement) = judge(scenario, open, log.as_ref()) {
            assert!(judgement.verdict.metrics.values().all(|it| it.is_finite()));
        }
    });
}

/// A world program's replies, a line each, to an agent that takes one action.
pub fn program(data: &[u8]) {
    let scenario = scenario("fuzz", 1, "standard", 1);
    let open: Opener = &|| {
        let process = Process {
            input: Box::new(sink()),
            output: Box::new(Cursor::new(data.to_vec())),
            last_words: Box::new(String::new),
            patience: Duration::from_secs(60),
            cancelled: Default::default(),
        };
        Program::open(process, &scenario).map(|it| Box::new(it) as Box<dyn World>)
    };
    let Ok(mut host) = Host::open(&scenario, open, Vec::new(), Box::new(InMemory)) else { return };
    host.begin().unwrap();
    let (decision, name) = (host.observation()["decision_id"].clone(), &host.actions()[0].name);
    let call = serde_json::json!({"decision_id": decision, "action_name": name, "arguments": {}});
    let mut wire = Wire { host: &mut host, token: "t" };
    let (_, reply) = wire.http("POST", "t/invoke", Some(call.to_string().as_bytes()));
    serde_json::from_str::<Value>(&reply).unwrap();
    let Ok(judgement) = host.judgement() else { return };
    assert!(judgement.verdict.metrics.values().all(|it| it.is_finite()));
    serde_json::from_slice::<Verdict>(&serde_json::to_vec(&judgement.verdict).unwrap()).unwrap();
    judgement.timeline.iter().for_each(trialrun_web::fuzz::timeline);
}
