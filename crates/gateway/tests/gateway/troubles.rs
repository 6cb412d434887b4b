use std::sync::OnceLock;
use std::thread;
use std::time::Instant;

use serde_json::json;
use trialrun_gateway::*;
use trialrun_scripted::Answer;

use crate::rig::*;

fn error(status: u16, message: &str) -> Answer {
    Answer::error(status, &[], json!({"error": {"message": message}}))
}

#[test]
fn parallel_calls_wait_out_a_rate_limit_off_the_agents_clock() {
    let first = OnceLock::new();
    let rig = Rig::new(move |_| match first.get_or_init(Instant::now).elapsed() < ms(2000) {
        true => Answer::error(429, &[("retry-after-ms", "200")], "slow down"),
        false => Answer::text("ok"),
    });
    let (session, _) = rig.open();
    let start = Instant::now();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| session.call(Protocol::Chat, json!({}), Some(ms(1000))).unwrap());
        }
        wait_until(|| session.waited() > ms(100));
    });
    let metered = session.close();
    assert!(ms(1000) < metered.waited && metered.waited <= start.elapsed());
    assert_eq!((metered.usage.calls, metered.failure), (3, None));
}

#[test]
fn one_trials_rate_limit_pauses_the_others_and_giving_up_is_a_fault() {
    let rig = Rig::new(|_| Answer::error(429, &[("retry-after", "100")], "slow down"));
    let mut waiting = Vec::new();
    for _ in 0..2 {
        let (session, agent) = rig.open();
        let stream = agent.send("/v1/messages", "", r#"{"model":"m"}"#);
        wait_until(|| session.waited() > ms(200));
        waiting.push((session, stream));
    }
    assert_eq!(rig.server.requests().len(), 1);
    assert!(waiting.into_iter().all(|(session, _stream)| session.close().failure.is_some()));
}

#[test]
fn passing_errors_never_reach_the_agent() {
    let overloaded =
        "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n";
    for trouble in [
        error(500, "oops"),
        error(529, "overloaded"),
        Answer::error(402, &[("retry-after", "0")], "too much in flight"),
        Answer::raw(200, &[("content-type", "text/event-stream")], &[": wait\n\n", overloaded]),
        Answer::raw(200, &[], &[r#"{"error": {"code": 502, "message": "upstream"}}"#]),
        Answer::raw(200, &[], &["{", "}"]).cut_after(1),
    ] {
        let rig = Rig::new(
            move |request| if request.number == 1 { trouble.clone() } else { Answer::text("ok") },
        );
        let (session, agent) = rig.open();
        assert_eq!(agent.say("hi").0, 200);
        let metered = session.close();
        assert_eq!((metered.last_message.as_deref(), metered.failure), (Some("ok"), None));
        rig.assert_ledger(metered.usage);
    }
}

#[test]
fn a_lasting_provider_error_is_a_failure() {
    for (status, message) in [
        (429, "slow down"),
        (429, "insufficient_quota"),
        (500, "oops"),
        (503, "overloaded"),
        (401, "bad key"),
        (402, "no credit"),
        (403, "not for you"),
        (404, "no such model"),
        (400, "API key not valid."),
        (400, "Your credit balance is too low"),
    ] {
        let rig = Rig::impatient(move |_| error(status, message));
        let (session, agent) = rig.open();
        assert_eq!(agent.say("hi").0, status);
        assert!(session.stopped());
        assert!(matches!(
            session.call(Protocol::Chat, json!({}), None),
            Err(CallError::Provider(_))
        ));
        let metered = session.close();
        let failure = metered.failure.unwrap();
        assert!(failure.message.contains(message) && failure.hint.is_some(), "{failure:?}");
        assert_eq!((metered.usage.calls, metered.over_budget), (0, None));
    }
}

#[test]
fn a_server_that_hangs_up_or_serves_a_page_is_a_failure() {
    for trouble in [
        Answer::raw(200, &[], &["{"]).cut_after(0),
        Answer::raw(200, &[], &["<html>"]),
        error(301, "moved"),
    ] {
        let rig = Rig::impatient(move |_| trouble.clone());
        let (session, agent) = rig.open();
        assert_eq!(agent.say("hi").0, 502);
        assert!(session.close().failure.is_some());
    }
}

#[test]
fn a_context_overflow_is_the_agents_outcome() {
    for (status, message) in [
        (400, "prompt is too long"),
        (413, "too big"),
        (429, "Request too large: Limit 2000000, Requested 9000000."),
    ] {
        let rig = Rig::new(move |_| error(status, message));
        let (session, _) = rig.open();
        assert_eq!(
            session.call(Protocol::Chat, json!({}), None),
            Err(CallError::Rejected(message.into()))
        );
        assert_eq!((rig.server.requests().len(), session.stopped()), (1, false));
        assert_eq!(session.close().failure, None);
    }
}

#[test]
fn an_error_that_only_the_agents_request_gets_is_no_failure_and_buys_no_time() {
    for status in [500, 401, 403, 404] {
        let rig = Rig::impatient(move |request| match request.last_user_text.as_str() {
            "malformed" => error(status, "no"),
            _ => Answer::text("OK"),
        });
        let (session, agent) = rig.open();
        assert_eq!(agent.say("malformed").0, status);
        let metered = session.close();
        assert_eq!((metered.failure, metered.waited, metered.refused.len()), (None, ms(0), 1));
        rig.assert_ledger(metered.usage);
    }
}

#[test]
fn a_stream_that_breaks_is_a_failure_unless_the_agent_recovers() {
    for recovers in [false, true] {
        let rig = Rig::new(|request| match request.number {
            1 => Answer::text("cut short").cut_after(3).pace(ms(5)),
            _ => Answer::text("whole"),
        });
        let (session, agent) = rig.open();
        let (path, body) = request(Protocol::Messages, true, "hi");
        for _ in 0..=u8::from(recovers) {
            agent.post(path, &body);
        }
        let Metered { failure, usage, .. } = session.close();
        assert_eq!((failure.is_none(), usage.unmetered_calls), (recovers, 1));
    }
}

#[test]
fn a_stream_that_ends_early_in_good_order_is_a_failure_and_a_whole_one_is_not() {
    for (protocol, _) in every_form().filter(|form| form.1) {
        let (path, body) = request(protocol, true, "hi");
        let whole = Rig::new(|_| Answer::text("one two three four"));
        let (session, agent) = whole.open();
        agent.post(path, &body);
        let metered = session.close();
        assert_eq!(metered.failure, None);
        let start =
            whole.calls(&metered)[0].answer.split_inclusive("\n\n").next().unwrap().to_owned();
        let start = start.split_inclusive("\r\n\r\n").next().unwrap().to_owned();
        let rig = Rig::new(move |_| {
            Answer::raw(200, &[("content-type", "text/event-stream")], &[&start])
        });
        let (session, agent) = rig.open();
        agent.post(path, &body);
        let failure = session.close().failure;
        assert!(failure.is_some_and(|it| it.message.contains("ended partway")), "{protocol}");
    }
}

#[test]
fn a_fitting_request_that_is_over_the_accounts_limit_is_a_failure() {
    let rig = Rig::new(|_| error(429, "Request too large for m: Limit 30000, Requested 45000."));
    let (session, agent) = rig.open();
    agent.say("hi");
    assert!(session.close().failure.is_some_and(|it| it.message.contains("Limit 30000")));
}

#[test]
fn an_error_after_the_agents_deadline_is_no_failure() {
    let rig = Rig::new(|_| error(429, "slow down").delay(ms(500)));
    let (session, _) = rig.open();
    assert_eq!(session.call(Protocol::Chat, json!({}), Some(ms(50))), Err(CallError::OutOfTime));
    assert_eq!(session.close().failure, None);
}
