use std::thread;

use serde_json::json;
use trialrun_core::Usage;
use trialrun_gateway::*;
use trialrun_scripted::{Answer, Tokens};

use crate::rig::*;

fn calls_until_refused(agent: &Agent) -> usize {
    let statuses: Vec<_> = (0..1000).map(|_| agent.say("hi").0).take_while(|&s| s != 402).collect();
    assert!(statuses.iter().all(|&status| status == 200));
    statuses.len()
}

#[test]
fn each_cap_refuses_the_call_after_it_is_reached_and_counts_earlier_tries() {
    let earlier =
        Usage { calls: 2, input_tokens: 200_000, cost_usd: Some(0.2), ..Usage::default() };
    let none = Budget::default();
    for budget in [
        Budget { max_calls: Some(10), ..none },
        Budget { max_tokens: Some(950_000), ..none },
        Budget { max_cost_usd: Some(1.0), ..none },
    ] {
        for (spent, allowed) in
            [(Usage::default(), 10), (earlier, 8), (Usage { cost_usd: None, ..earlier }, 8)]
        {
            let rig = Rig::new(|_| Answer::text("ok").usage(Tokens::new(100_000, 0)));
            let (session, agent) = rig.open_with(Terms { budget, spent, ..rig.terms() });
            assert_eq!(calls_until_refused(&agent), allowed, "{budget:?}");
            assert!(session.stopped());
            assert_eq!(session.call(Protocol::Chat, json!({}), None), Err(CallError::Budget));
            let metered = session.close();
            assert_eq!((metered.over_budget, metered.failure), (Some(Exceeded::Trial), None));
            rig.assert_ledger(metered.usage);
        }
    }
}

#[test]
fn an_agent_that_ends_on_the_call_that_crosses_the_cap_is_not_stopped() {
    let rig = Rig::new(|_| Answer::text("done"));
    let budget = Budget { max_tokens: Some(1), ..Budget::default() };
    let (session, agent) = rig.open_with(Terms { budget, ..rig.terms() });
    assert_eq!(agent.say("hi").0, 200);
    assert_eq!(session.close().over_budget, None);
}

#[test]
fn a_cap_binds_a_server_that_reports_no_usage() {
    let rig = Rig::new(|_| Answer::text("ok").without_usage());
    let budget = Budget { max_tokens: Some(1000), ..Budget::default() };
    let (_session, agent) = rig.open_with(Terms { budget, ..rig.terms() });
    assert!((5..20).contains(&calls_until_refused(&agent)));
}

#[test]
fn a_run_of_32_at_once_overshoots_its_budget_by_less_than_one_call() {
    let rig = Rig::with(
        |_| Answer::text("ok").usage(Tokens::new(0, 6000)).delay(ms(10)),
        |config| (config.run_budget_usd, config.already_spent_usd) = (Some(1.25), 0.25),
    );
    let mut usage = Usage::default();
    thread::scope(|scope| {
        let trial = || {
            let (session, agent) = rig.open();
            calls_until_refused(&agent);
            session.close()
        };
        for trial in (0..32).map(|_| scope.spawn(trial)).collect::<Vec<_>>() {
            let metered = trial.join().unwrap();
            assert_eq!(metered.over_budget, Some(Exceeded::Run));
            usage += metered.usage;
        }
    });
    rig.assert_ledger(usage);
    assert_usd(usage.cost_usd, 34.0 * 0.03);
    assert_usd(Some(rig.gateway.spent_usd()), 1.27);
    assert!(rig.gateway.budget_spent());
}

#[test]
fn a_cost_cap_needs_a_price() {
    let rig = Rig::with(|_| Answer::text("ok"), |config| config.prices.clear());
    let budget = Budget { max_cost_usd: Some(1.0), ..Budget::default() };
    let error = rig.gateway.session(Terms { budget, ..rig.terms() }).err().unwrap();
    assert!(error.hint.unwrap().contains("[prices.\"openai/m\"]"));
    let rig = Rig::with(|_| Answer::text("ok"), |config| config.run_budget_usd = Some(1.0));
    assert!(rig.gateway.check(&"openai/unpriced".parse().unwrap()).is_err());
}
