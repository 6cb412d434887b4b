use trialrun_scripted::{Answer, Server};

use super::rig::{self, SOLUTION};

/// Repeats are not one answer copied, and each is replayed with its own.
#[test]
fn each_attempt_has_its_own_answers_and_a_replay_needs_no_key() {
    let server = Server::start(|request| Answer::text((39 + request.number).to_string()));
    let project = rig::project(&server);
    project.task("plain").set("trialrun.reply_file = '/app/out.txt'");
    project.run("run tasks -a direct -m openai/gpt-4o -k 5 -n 1 --name live").expect(0);
    std::fs::remove_file(project.path(".env")).unwrap();
    project.run("replay live --name again").expect(0).says("5 of 5 replayed as recorded");
    for number in 1..=5 {
        let trial = rig::trial(&project, "again", number);
        assert_eq!(
            (trial.last_message, trial.usage.cost_usd),
            (Some((39 + number).to_string()), Some(0.0))
        );
    }
    insta::assert_snapshot!(format!("{:#}", project.json("replay live/3 --name one", 0)), @r#"
    {
      "replay_of": "live/3",
      "run": "one",
      "trials": [
        {
          "diverged": null,
          "id": "one/1",
          "recorded_score": 1.0,
          "replay_of": "live/3",
          "score": 1.0
        }
      ]
    }
    "#);
    let settings = rig::store(&project).run(Some("again")).unwrap().settings;
    assert_eq!((settings.replay_of.as_deref(), server.ledger().calls), (Some("live"), 5));
    project.run("replay live/6").expect(2).says("has no trial 6");
}

#[test]
fn a_replay_says_where_it_diverges() {
    let server = Server::start(|request| rig::commands(request, &["echo $FRUIT", SOLUTION]));
    let project = rig::project(&server).env("FRUIT", "fig");
    project.task("plain").set("environment.env.FRUIT = '${FRUIT}'");
    project.run("run tasks -a tool-loop -m anthropic/m --allow-env FRUIT --name live").expect(0);
    let ran = project.env("FRUIT", "yam").run("replay live --name again").expect(1);
    insta::assert_snapshot!(ran.stdout, @r#"
    live/1 diverged: call 2 differs at request.messages[2].content[0].content: recorded "fig\n[exit code 0]", now "yam\n[exit code 0]"; score was 1.00, now 0.00
    0 of 1 replayed as recorded, in run again
    "#);
}
