//! Adding, updating and removing, and what becomes of edits.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use insta::assert_snapshot;
use serde_json::json;
use trialrun_scripted::Server;

use super::{agent_digest, each, page, read, url};
use crate::agents::{real, rig};
use crate::from_git::repository::Repository;
use crate::support::Project;

const KNOTS: &str = "mine/skills/knots/SKILL.md";

fn with_knots() -> Project {
    let project = Project::new();
    project.write("shelf/knots/SKILL.md", page("knots", "Loop it."));
    project.run("skills add shelf/knots -a mine --from tool-loop").expect(0);
    project
}

#[test]
fn a_skill_from_git_reaches_a_real_agent_and_changes_its_digest() {
    let (server, true) =
        (Server::start(|it| rig::commands(it, &[rig::SOLUTION])), real::has_installer())
    else {
        return;
    };
    let project = rig::project(&server);
    let repository = Repository::new(&project);
    let publish = |about: &str| {
        let text = format!("---\nname: knots\ndescription: {about}\n---\nLoop it.\n");
        repository.commit("Publish", &[("skills/knots/SKILL.md", &text)]);
    };
    let run = |name: &str| {
        let line = format!("run tasks -a ./mine -m anthropic/claude-opus-5-6 --name {name}");
        assert_eq!(project.json(&line, 0)["trials"][0]["score"], 1.0);
        let sent = server.requests().into_iter().rfind(|it| !it.tools.is_empty()).unwrap();
        let digest = rig::store(&project).run(Some(name)).unwrap().agents[0].digest();
        (sent.body.to_string(), digest)
    };
    project.run("init").expect(0);
    publish("Ties a bowline.");
    project.run(&format!("skills add {} -a mine --from claude-code", url(&project))).expect(0);
    let (sent, first) = run("first");
    assert!(sent.contains("Ties a bowline.") && !sent.contains("trialrun-hardening-pass"));

    publish("Ties a sheet bend.");
    project.run("skills update -a mine").expect(0).says("+description: Ties a sheet bend.");
    let (sent, second) = run("second");
    assert!(sent.contains("Ties a sheet bend.") && !sent.contains("bowline"));
    assert_ne!(first, second);
}

#[test]
fn an_update_shows_what_changed_and_loses_no_edit() {
    let project = with_knots();
    project.write("shelf/knots/SKILL.md", page("knots", "Pull it.\x1b[2J"));
    project.write("shelf/knots/ends.md", "Whip them.\n");
    let dry = project.run("skills update -a mine --dry-run").expect(0).stdout;
    assert_snapshot!(dry.split_once('\n').unwrap().1, @r"
      --- a/SKILL.md
      +++ b/SKILL.md
      @@ -2,4 +2,4 @@
       name: knots
       description: All about knots.
       ---
      -Loop it.
      +Pull it.\u{1b}[2J
      --- /dev/null
      +++ b/ends.md
      @@ -0,0 +1 @@
      +Whip them.
    This was a dry run: nothing was written
    ");
    assert!(read(&project, KNOTS).contains("Loop it."));

    project.write("mine/skills/knots/.env", "MINE=1\n");
    for line in ["update", "add shelf/knots", "remove knots"] {
        let ran = project.json(&format!("skills {line} -a mine"), 1);
        assert_eq!(
            (each(&ran, "action"), &ran["skills"][0]["edited"]),
            (vec!["kept"], &json!([".env"]))
        );
    }
    assert!(read(&project, KNOTS).contains("Loop it."));
    project.run("skills update knots -a mine --force").expect(0).says("discarding your .env");
    assert_eq!(each(&project.json("skills update -a mine", 0), "action"), ["unchanged"]);
    assert!(read(&project, KNOTS).contains("Pull it."));
}

#[test]
fn drift_is_noticed_but_line_ends_are_none() {
    let project = with_knots();
    let pinned = agent_digest(&project, "./mine");
    project.write(KNOTS, format!("\u{feff}{}", page("knots", "Loop it.").replace('\n', "\r\n")));
    assert_eq!(each(&project.json("skills list -a mine --check", 0), "state"), ["pinned"]);
    assert_eq!(agent_digest(&project, "./mine"), pinned);

    project.write(KNOTS, page("knots", "My way."));
    assert_eq!(each(&project.json("skills list -a mine --check", 1), "state"), ["edited"]);
    assert_eq!(each(&project.json("skills update -a mine", 0), "action"), ["edited"]);
    let dry_run = || project.run("run builtin:smoke -a ./mine -m openai/m --dry-run");
    dry_run().says("skill `knots` differs from its pin: SKILL.md");
    let edited = agent_digest(&project, "./mine");
    assert_ne!(edited, pinned);

    project.run("skills remove knots -a mine --keep-files").expect(0);
    assert!(!dry_run().to_string().contains("its pin"));
    assert_eq!(agent_digest(&project, "./mine"), edited, "pins are no part of an agent");
}

#[test]
fn an_agent_is_as_before_once_its_last_skill_is_removed() {
    let project = with_knots();
    let toml = "# Mine\ncommand = 'cat $TRIALRUN_SKILLS/*/SKILL.md'\nsupports = ['skills']\n\n[env]\nA = 'b'\n";
    project.write("own/agent.toml", toml).agent("deaf", "true").task("plain");
    let bare = agent_digest(&project, "./own");
    project.run("skills add shelf -a own").expect(0);
    project.run("run tasks -a ./own --name r").expect(0);
    project.run("show r/1").says("Loop it.");
    project.run("skills remove knots -a own").expect(0);
    assert_eq!(
        (read(&project, "own/agent.toml"), agent_digest(&project, "./own")),
        (toml.into(), bare)
    );

    project.run("skills add shelf -a deaf").expect(2).says("`deaf` cannot honour `skills`");
    project.run("skills add shelf -a new --from direct").expect(2).says("cannot honour");
    project.run("skills add shelf -a codex").expect(2).says("-a ./FOLDER --from codex");
    assert!(!project.path("deaf/skills").exists() && !project.path("new").exists());
}

#[test]
fn pins_hold_in_a_clone_and_restore_what_is_missing() {
    let project = with_knots();
    assert!(
        !read(&project, "mine/skills/.trialrun-pins.json")
            .contains(project.path("").to_str().unwrap())
    );
    fs::remove_dir_all(project.path("mine/skills/knots")).unwrap();
    let listed = project.json("skills list -a mine --check", 1);
    assert_eq!(
        (each(&listed, "state"), each(&listed, "source")),
        (vec!["missing"], vec!["./shelf/knots"])
    );
    assert_eq!(each(&project.json("skills update -a mine", 0), "action"), ["added"]);
}

#[test]
fn a_skill_is_never_its_own_source() {
    let (project, own) = (Project::new(), ".claude/skills/own/SKILL.md");
    project.write(own, page("own", "Mine.")).run("skills add .claude/skills/own").expect(0);
    assert_eq!(each(&project.json("skills remove own", 1), "action"), ["kept", "removed"]);
    assert!(read(&project, own).contains("Mine."));

    project.write("SKILL.md", page("whole", "")).write("mine/agent.toml", "from = 'tool-loop'");
    project.run("skills add . -a mine").expect(2).says("this skill's folder holds mine/skills");
    project.run("skills add .").expect(2).says("a folder of its own");
    assert!(!project.path("mine/skills").exists());
}

#[test]
fn an_update_brings_a_file_that_has_become_a_program() {
    let project = with_knots();
    project.write("shelf/knots/tie", "").run("skills update -a mine").expect(0);
    fs::set_permissions(project.path("shelf/knots/tie"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(each(&project.json("skills update -a mine", 0), "action"), ["updated"]);
    let mode = project.path("mine/skills/knots/tie").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o100, 0o100);
}

#[test]
fn names_and_links_lead_nowhere_outside() {
    let project = with_knots();
    project.run("skills remove ../../shelf -a mine --force").expect(2).says("there is no skill");
    project.write(".claude/skills/knots", "A file, in the way.");
    symlink(project.path("shelf/knots"), project.path(".claude/skills/linked")).unwrap();
    project.run("skills add shelf").expect(1).says("Kept .claude/skills/knots");
    project.run("skills remove linked --force").expect(0);
    let pins = json!({"../../shelf": {"source": "x", "files": {}}});
    project.write("mine/skills/.trialrun-pins.json", pins.to_string());
    project.run("skills update -a mine --force").expect(2).says("is not a skill's name");
    assert!(project.path("shelf/knots/SKILL.md").exists());
}
