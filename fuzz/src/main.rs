//! Every fuzz target, in one program, since linking is most of a build. `FUZZ_TARGET` chooses one;
//! without it, they are listed.

#![no_main]

mod archives;
// The binary is no library, so its file is compiled here too.
#[path = "../../crates/trialrun/src/dotenv.rs"]
mod dotenv;
mod faces;
mod folders;
mod input;
mod readers;
mod sandboxed;
mod texts;
mod worlds;

use std::sync::OnceLock;

/// What `dotenv` needs of the binary.
mod view {
    pub fn warn(_: &[trialrun_core::Error]) {}
}

type Target = fn(&[u8]);

/// The name, the sources under `crates/` whose strings make its dictionary, and the target.
const TARGETS: &[(&str, &str, Target)] = &[
    ("quantity", "reading/src/units reading/src/answer", readers::quantity),
    ("answer", "reading/src/answer.rs reading/src/answer", readers::answer),
    ("reward", "reading/src/reward.rs reading/src/printed.rs", readers::reward),
    ("test-report", "reading/src/report", readers::test_report),
    ("reply", "reading/src/claim reading/src/rubric.rs", readers::reply),
    ("name", "core/src/word.rs sandbox/src/alias.rs", texts::name),
    ("terminal", "words/src/untrusted.rs", texts::terminal),
    ("trajectory", "analysis/src/trajectory.rs analysis/src/trace", texts::trajectory),
    ("agent-text", "agents/src/template.rs agents/src/rlm/report.rs", texts::agent_text),
    ("skill", "formats/src/skill.rs", texts::skill),
    ("samples", "formats/src/samples", texts::samples),
    ("git", "engine/src/from_git", texts::git),
    ("hosts", "gateway/src/address.rs gateway/src/egress.rs", texts::hosts),
    ("model-request", "gateway/src/request.rs gateway/src/reach.rs", texts::model_request),
    ("model-answer", "gateway/src/answer.rs gateway/src/usage.rs", texts::model_answer),
    ("recording", "gateway/src/history.rs gateway/src/answer.rs", texts::recording),
    ("task", "formats/src", folders::task),
    ("dockerfile", "formats/src/dockerfile.rs formats/src/dockerfile", folders::dockerfile),
    ("compose", "formats/src/compose", folders::compose),
    ("agent", "formats/src/agent.rs formats/src/offer.rs formats/src/foreign", folders::agent),
    ("experiment", "formats/src/experiment formats/src/foreign/aec", folders::experiment),
    ("a3s", "formats/src/foreign/a3s", folders::tasks_on_disk),
    ("agent-bench", "formats/src/foreign/agent_bench", folders::tasks_on_disk),
    ("cae", "formats/src/foreign/cae", folders::tasks_on_disk),
    ("chamfer", "formats/src/foreign/chamfer formats/src/geometry.rs", folders::tasks_on_disk),
    ("harbor-job", "formats/src/harbor_job", folders::harbor_job),
    ("template", "templates/src/read templates/src/aec templates/src/suite.rs", folders::template),
    ("formula", "templates/src/formula", texts::formula),
    ("world-protocol", "worlds/src", worlds::protocol),
    ("world-log", "worlds/src core/src/world.rs", worlds::log),
    ("tar", "sandbox/src/tree", archives::tar),
    ("image-archive", "sandbox/src/oci", archives::image),
    ("shared-archive", "engine/src/keep formats/src/foreign/aec/bundle.rs", archives::shared),
    ("world-program", "worlds/src/program.rs worlds/src/position.rs", worlds::program),
    ("mcp-events", "gateway/src/bridge", trialrun_gateway::fuzz::events),
    ("account", "sandbox/src/native/inside/account.rs", sandboxed::account),
    ("steering", "judge/data/steering.toml judge/src/rules.rs", sandboxed::steering),
    ("stand-in", "judge/src/stand_in.rs", sandboxed::stand_in),
    ("edits", "lab/src/edits.rs", sandboxed::edits),
    ("web-request", "web/src/http web/src/pages", faces::request),
    ("web-path", "web/src/project.rs", faces::path),
    ("html", "web/src/ui", faces::html),
    ("markdown", "words/src/untrusted.rs", faces::markdown),
    ("dotenv", "trialrun/src/dotenv.rs", faces::dotenv),
];

static CHOSEN: OnceLock<Target> = OnceLock::new();

fn choose() -> Target {
    let Ok(wanted) = std::env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|(name, sources, _)| println!("{name} {sources}"));
        std::process::exit(0);
    };
    TARGETS.iter().find(|it| it.0 == wanted).expect("FUZZ_TARGET names a target").2
}

libfuzzer_sys::fuzz_target!(init: { CHOSEN.get_or_init(choose); }, |data: &[u8]| {
    CHOSEN.get_or_init(choose)(data);
});
