use serde_json::{Value, json};
use trialrun_core::{Blobs, Digest};
use trialrun_gateway::*;
use trialrun_scripted::{Answer, Request};

use crate::rig::*;

fn replay(rig: &Rig, recorded: &Metered) -> (Session, Agent) {
    rig.open_with(Terms { replay: Some(rig.calls(recorded)), ..rig.terms() })
}

/// Text that does not compress to much under half.
fn noise(seed: usize, bytes: usize) -> String {
    (0..bytes / 64).map(|index| Digest::of_value(&(seed, index)).to_string()).collect()
}

#[test]
fn five_attempts_make_five_calls_and_each_replays_its_own_answer() {
    let rig = Rig::new(|request| Answer::text(format!("answer {}", request.number)));
    let attempts: Vec<_> = (every_form().take(5))
        .map(|(protocol, stream)| {
            let (session, agent) = rig.open();
            let (path, body) = request(protocol, stream, "same");
            (agent.post(path, &body), session.close(), path, body)
        })
        .collect();
    for (number, (answer, recorded, path, body)) in (1..).zip(attempts) {
        let (session, agent) = replay(&rig, &recorded);
        assert_eq!(agent.post(path, body), answer);
        let metered = session.close();
        assert_eq!(metered.last_message, Some(format!("answer {number}")));
        assert_eq!((metered.usage.cost_usd, metered.diverged), (Some(0.0), None));
    }
    assert_eq!(rig.server.ledger().calls, 5);
}

#[test]
fn a_replay_overlooks_noise_and_order_and_names_a_real_difference() {
    let rig = Rig::new(|request| Answer::text(format!("answer {}", request.number)));
    let (session, agent) = rig.open();
    let noisy = |agent: &Agent, rest: &str| format!("{} {rest}", agent.variables["TRIALRUN_TOKEN"]);
    agent.say(&noisy(
        &agent,
        "on 2026-01-02 at 09:15:00 (Friday, January 2, 2026) in /tmp/tmpab_cd9xz, 0.31s",
    ));
    agent.say("a title, please");
    agent.say("4 tests passed");
    let recorded = session.close();

    let (session, agent) = replay(&rig, &recorded);
    assert!(agent.say("a title, please").1.contains("answer 2"));
    let later = noisy(
        &agent,
        "on 2026-03-14 at 18:01:59 (Saturday, March 14, 2026) in /tmp/tmpqrstuvwx, 12s",
    );
    assert!(agent.say(&later).1.contains("answer 1"));
    assert!(!session.stopped());
    assert_eq!(agent.say("3 tests passed").0, 400);
    assert!(session.stopped());
    assert_eq!(
        session.close().diverged.unwrap(),
        r#"call 3 differs at request.messages[0].content: recorded "4 tests passed", now "3 tests passed""#
    );
    let unasked = replay(&rig, &recorded).0.close().diverged.unwrap();
    assert_eq!(unasked, "the agent ended without making call 1 of 3");
}

#[test]
fn a_replay_meets_the_same_budget() {
    let rig = Rig::new(|_| Answer::text("ok"));
    let budget = Budget { max_calls: Some(1), ..Budget::default() };
    let run = |(session, agent): (Session, Agent)| {
        assert_eq!([agent.say("a").0, agent.say("b").0], [200, 402]);
        session.close()
    };
    let recorded = run(rig.open_with(Terms { budget, ..rig.terms() }));
    let replayed = run(replay(&rig, &recorded));
    assert_eq!((replayed.over_budget, replayed.diverged), (Some(Exceeded::Trial), None));
}

#[test]
fn storage_grows_with_new_content_only() {
    let rig = Rig::new(|_| Answer::text("ok"));
    let (session, agent) = rig.open();
    let (system, mut histories, mut sent) =
        (noise(0, 20_000), [Vec::new(), Vec::new()], Vec::new());
    for turn in 1..=60 {
        let history = &mut histories[turn % 2];
        history.push(json!({"role": "user", "content": noise(turn, 2000)}));
        // As Claude Code does it: a moving cache mark, and the fixed parts after the history.
        let mut messages = history.clone();
        messages.last_mut().unwrap()["cache_control"] = json!({"type": "ephemeral"});
        sent.push(json!({"messages": messages, "model": "m", "system": system}).to_string());
        agent.post("/v1/messages", &sent[turn - 1]);
    }
    let metered = session.close();
    let requests: Vec<_> = rig.calls(&metered).into_iter().map(|call| call.request).collect();
    assert!(requests == sent);
    let blobs = recording_blobs(&*rig.blobs, metered.calls.unwrap()).unwrap();
    let stored: usize = blobs.into_iter().map(|blob| rig.blobs.get(blob).unwrap().len()).sum();
    let (new_content, allowance_per_call) = (20_000 + 60 * 2000, 500);
    assert!(stored < new_content + 60 * allowance_per_call, "{stored}");
}

#[test]
fn a_session_without_calls_stores_nothing_and_still_has_a_trajectory() {
    let rig = Rig::new(|_| Answer::text("ok"));
    assert_eq!(rig.open().0.close().calls, None);
    assert!(rig.blobs.0.lock().unwrap().is_empty());
    let steps = &trajectory(&[], "nop", "1", "t", "Do it.")["steps"];
    assert_eq!(steps, &json!([{"step_id": 1, "source": "user", "message": "Do it."}]));
}

fn shell_then_done(request: &Request) -> Answer {
    match (request.tools.len(), request.tool_results.len()) {
        (0, _) => Answer::text("A title"),
        (_, 0) => Answer::text("Looking.").and_tool_call("bash", json!({"command": "ls"})),
        _ => Answer::text("Done."),
    }
}

#[test]
fn a_trajectory_follows_the_main_conversation_on_every_protocol() {
    for protocol in Protocol::ALL {
        let rig = Rig::new(shell_then_done);
        let (session, agent) = rig.open();
        let bash = Tool { name: "bash".into(), description: String::new(), parameters: json!({}) };
        let mut talk = Conversation::new(protocol, Some("Be brief."), vec![bash]);
        agent.say("Name this.");
        talk.user("Do it.");
        let call = talk.ask(&session, None).unwrap().tool_calls.remove(0);
        talk.tool_results(vec![(call, "a.txt".into())]);
        talk.ask(&session, None).unwrap();
        talk.user("Again.");
        talk.ask(&session, None).unwrap();
        agent.say("Sum up.");
        let metered = session.close();
        assert_eq!(metered.last_message.as_deref(), Some("Done."));

        let atif = trajectory(&rig.calls(&metered), "agent", "1", "t", "Do it.");
        let line =
            |step: &Value| format!("{} {}", step["source"], step["message"]).replace('"', "");
        let lines: Vec<_> = atif["steps"].as_array().unwrap().iter().map(line).collect();
        let expected = [
            "system Be brief.",
            "user Do it.",
            "agent Looking.",
            "agent Done.",
            "user Again.",
            "agent Done.",
        ];
        assert_eq!(lines, expected, "{protocol}");
        let step = &atif["steps"][2];
        let result =
            json!({"source_call_id": step["tool_calls"][0]["tool_call_id"], "content": "a.txt"});
        assert_eq!(step["observation"]["results"], json!([result]));
        assert_eq!(atif["subagent_trajectories"].as_array().unwrap().len(), 2);
        assert_eq!(atif["final_metrics"]["total_prompt_tokens"], 500);
    }
}

#[test]
fn a_streamed_answer_gives_the_same_step_as_a_whole_one() {
    for (protocol, stream) in every_form() {
        let rig = Rig::new(|_| {
            Answer::text("Two calls.")
                .and_tool_call("a", json!({"x": 1}))
                .and_tool_call("b", json!({}))
        });
        let (session, agent) = rig.open();
        let (path, body) = request(protocol, stream, "hi");
        agent.post(path, body);
        let atif = trajectory(&rig.calls(&session.close()), "agent", "1", "t", "hi");
        let (step, calls) = (&atif["steps"][1], &atif["steps"][1]["tool_calls"]);
        let got =
            json!([step["message"], calls[0]["arguments"], calls[1]["function_name"], calls[2]]);
        assert_eq!(got, json!(["Two calls.", {"x": 1}, "b", null]), "{protocol} {stream}");
    }
}
