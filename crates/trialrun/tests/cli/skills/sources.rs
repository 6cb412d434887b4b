//! Folders, repositories and skills.sh, and what they may hold.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use serde_json::json;

use super::{each, page, read, url, with_cache};
use crate::from_git::repository::Repository;
use crate::support::{Project, needs, testbed};

#[test]
fn a_repository_is_read_at_a_ref_and_in_a_folder() {
    let project = with_cache(Project::new());
    let (repository, url) = (Repository::new(&project), url(&project));
    let (knots, sails) = (page("knots", "Old."), page("sails", "Trim."));
    repository
        .commit(
            "One",
            &[("skills/knots/SKILL.md", &knots), (".claude/skills/knots/SKILL.md", &knots)],
        )
        .git("tag v1")
        .git("rm -rq .claude")
        .commit(
            "Two",
            &[("skills/knots/SKILL.md", &page("knots", "New.")), ("deep/er/x/SKILL.md", &sails)],
        );

    assert_eq!(
        each(&project.json(&format!("skills search SAIL --in {url}"), 0), "name"),
        ["sails"]
    );
    project.run(&format!("skills add {url}")).expect(2).says("choose with --skill: knots, sails");
    project.run(&format!("skills add {url} -s nots")).expect(2).says("did you mean `knots`");
    project.run(&format!("skills add {url}#v1")).expect(0);
    project.run(&format!("skills add {url}#main:deep")).expect(0);
    let updated = project.json("skills update", 0);
    assert_eq!(each(&updated, "action"), ["unchanged"; 4]);
    assert!(each(&updated, "commit").iter().all(|it| it.len() == 40));
    assert_eq!(read(&project, ".agents/skills/knots/SKILL.md"), knots);
    assert_eq!(read(&project, ".claude/skills/sails/SKILL.md"), sails);
    let all = project.json(&format!("skills add {url} --all"), 0);
    assert_eq!(each(&all, "action"), ["updated", "unchanged", "updated", "unchanged"]);

    project.run(&format!("skills add {url}#--upload-pack=x")).expect(2).says("is not a branch");
    project.run(&format!("skills add {url}#main:../..")).expect(2).says("has no folder");
    project.run("skills add -- --upload-pack=x").expect(2).says("give a folder, a git URL");
}

#[test]
fn githubs_short_names_and_pages_are_fetched_with_git() {
    let project = with_cache(Project::new());
    let (knots, sails) = (page("knots", "Loop."), page("sails", "Trim."));
    Repository::new(&project)
        .commit("One", &[("a/knots/SKILL.md", &knots), ("a/sails/SKILL.md", &sails)]);
    project.run("skills add crew/shop@knots").expect(2).says("`offline` forbids");
    let standing_in =
        format!("[url \"{}\"]\ninsteadOf = https://github.com/crew/shop.git\n", url(&project));
    project.write("home/.gitconfig", standing_in);
    let project = project.env("TRIALRUN_OFFLINE", "0");
    project.run("skills add crew/shop@knots").expect(0);
    project.run("skills add https://github.com/crew/shop/tree/main/a/sails").expect(0);
    assert_eq!(
        each(&project.json("skills update", 0), "name"),
        ["knots", "sails", "knots", "sails"]
    );
}

#[test]
fn a_skill_is_read_as_people_save_it() {
    let (project, clean) = (Project::new(), page("knots", "Loop it."));
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for text in
        [windows, format!("\n{clean}\n\n"), clean.replace("---\n", "--- \n"), clean.trim().into()]
    {
        project.write("my knots/SKILL.md", text).write("my knots/.env", "KEY=1");
        let added = project.command("skills add").arg("my knots/SKILL.md").output().unwrap();
        project.finish(added).expect(0);
        assert_eq!(read(&project, ".claude/skills/knots/SKILL.md"), clean);
    }
    assert!(!project.path(".claude/skills/knots/.env").exists());
}

#[test]
fn a_bad_skill_is_refused_with_its_cause() {
    let project = Project::new();
    for (text, cause) in [
        ("Loop it.".into(), "SKILL.md:1: this skill has no front matter"),
        ("---\nname: a\n---\n".into(), "has no `description`"),
        (
            "---\nname: a\ndescription: Use when: wet\n---\n".into(),
            "SKILL.md:3: cannot read the front",
        ),
        ("---\nname: a\ndescription: \x1b[1mWet\x1b[0m\n---\n".into(), "terminal's colour codes"),
        (page("a", "").replace("---", "\x1b[1m---\x1b[0m"), "terminal's colour codes"),
        (page("../../out", ""), "is not a skill's name"),
        (page("-rf", ""), "is not a skill's name"),
        (page("Big Knots", ""), "lower-case letters"),
    ] {
        project.write("bad/SKILL.md", text).run("skills add bad").expect(2).says(cause);
    }
    project.write("bad/SKILL.md", page("bad", "")).write("bad/.env", "KEY=1").write("secret", "1");
    for target in ["../secret", ".env", ".", "nowhere"] {
        symlink(target, project.path("bad/notes")).unwrap();
        project
            .run("skills add bad")
            .expect(2)
            .says("bad/notes: this is neither a file nor a link");
        fs::remove_file(project.path("bad/notes")).unwrap();
    }
    fs::File::create(project.path("bad/big")).unwrap().set_len(1 << 30).unwrap();
    project.run("skills add bad").expect(2).says("over 32 MiB");
    assert!(!project.path(".claude").exists());
}

/// Answers as skills.sh does to a search, and as a site that publishes one skill. Gives its URL.
fn stand_in() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = |path: &str| {
        match path {
        "/api/search?q=rope+work" => Some(
            json!({"skills": [
                {"id": "crew/shop/sails", "name": "sails\x1b[2J", "source": "crew/shop", "installs": 0},
                {"id": "crew/shop/knots", "name": "knots", "source": "crew/shop", "installs": 1234},
            ]})
            .to_string(),
        ),
        "/.well-known/agent-skills/index.json" => Some(
            json!({"skills": [{"name": "knots", "description": "Knots", "files": ["SKILL.md", "ends.md"]}]})
                .to_string(),
        ),
        "/.well-known/agent-skills/knots/SKILL.md" => Some(page("knots", "Loop it.")),
        "/.well-known/agent-skills/knots/ends.md" => Some("Whip them.\n".into()),
        _ => None,
    }
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|it| !it.is_empty()).collect();
            let body = head.first().and_then(|it| answer(it.split(' ').nth(1)?));
            let status = if body.is_some() { "200 OK" } else { "404 Not Found" };
            let _ = write!(&stream, "HTTP/1.0 {status}\r\n\r\n{}", body.unwrap_or_default());
        }
    });
    url
}

#[test]
fn the_real_tool_of_skills_sh_searches_and_downloads() {
    let tool = testbed().join("skills/bin/skills");
    let Some(tool) = needs("`scripts/skills-tool`", tool.exists().then_some(tool)) else { return };
    let site = stand_in();
    let path = format!("{}:/usr/bin:/bin", tool.with_file_name("").display());
    let project = Project::new()
        .env("TRIALRUN_SKILLS_TOOL", tool.display())
        .env("SKILLS_API_URL", &site)
        .env("PATH", path);
    project.run("skills search rope").expect(2).says("`offline` forbids");
    let project = project.env("TRIALRUN_OFFLINE", "0");
    assert_snapshot!(project.run("skills search rope work").expect(0).stdout, @r"
    skill  source           installs
    sails  crew/shop@sails
    knots  crew/shop@knots  1.2K
    Next: trialrun skills add SOURCE --skill SKILL -a AGENT
    ");
    project.run("skills search tar").expect(0).says("or skills.sh could not be reached");
    project.run("skills search -- --owner").expect(2).says("no hyphen");

    project.run(&format!("skills add skills.sh:{site} -a mine --from codex")).expect(0);
    assert_eq!(read(&project, "mine/skills/knots/ends.md"), "Whip them.\n");
    assert_eq!(each(&project.json("skills update -a mine", 0), "action"), ["unchanged"]);
    for source in ["--global", "./mine", &format!("{site}/shop.git")] {
        project.run(&format!("skills add skills.sh:{source}")).expect(2).says("the URL of a site");
    }
    assert!(!project.path("home/.agents").exists() && !project.path("skills-lock.json").exists());
}
