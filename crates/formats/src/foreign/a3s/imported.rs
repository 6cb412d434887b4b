//! `judge.source.json`: a judge that is an image, with a command to run or a game to serve.

use trialrun_core::{
    Artifact, Axis, Curve, Direction, Environment, Health, Judge, Method, Metric, Printed, Recipe,
    Result, Scoring, Separate, Service, Sidecar, Task, Wording,
};

use super::acl::Node;
use super::judge::TAKE_SUBMISSION;
use super::workspace::script;
use super::{Bundle, IMPORTED_WORKSPACE, steps};
use crate::printed::is_a_scale;

const BATCH_TESTS: [(&str, &[u8]); 2] =
    [("tests/test.sh", include_bytes!("../../../data/a3s/batch.sh")), TAKE_SUBMISSION];
const GAME_TESTS: [(&str, &[u8]); 1] =
    [("tests/test.sh", include_bytes!("../../../data/a3s/game.sh"))];
const GAME_SERVER: &str = include_str!("../../../data/a3s/game_server.py");
const GAME: &str = "game";

/// Start files from an image may well be over a Python judge's limit.
const MAX_SUBMISSION_BYTES: u64 = 4 << 30;

const CURVES: &str = "linear min_linear min_linear_positive compression_ratio_cropped_guarded \
    log_max log_min log1p_max log_anchor min_inverse_anchor piecewise_max piecewise_min \
    piecewise_log_min";

/// What such a judge adds to its task.
pub struct Imported {
    pub is_quarantined: bool,
    game: Option<Environment>,
}

impl Bundle<'_> {
    pub fn imported(
        &self,
        source: &Node,
        scoring: Scoring,
        mut separate: Separate,
    ) -> Result<(Judge, Imported)> {
        source.need("schema")?.one_of("a3s-bench/judge-source/v1")?;
        source
            .only("schema admission kind requirements image evaluation workspace source_result")?;
        source.choice("kind", "oci")?;
        let image = source.need("image")?.only("ref platform digest_resolution")?.need("ref")?;
        let evaluation = source.need("evaluation")?;
        evaluation.only("mode source_command source_game_server_command timeout_sec")?;
        let result = source.need("source_result")?;
        result.only("kind parser rescale_hint score_direction selection_hint target_metric")?;
        let requirements = source.get("requirements").map_or(Ok(&[][..]), Node::list)?;
        let needs_model = requirements.iter().any(|it| it.one_of("model_gateway").is_ok());

        let mut judge = Judge {
            timeout_sec: evaluation.need("timeout_sec")?.seconds()?,
            user: Some("0".into()),
            ..Judge::new(Method::Script)
        };
        separate.environment.image = Recipe::named(image.word()?);
        let (mut form, mut game) = (structured(), None);
        if evaluation.need("mode")?.one_of("batch game_server")? == "batch" {
            match result.need("parser")?.one_of("structured_json score_sum pytest_v")? {
                "score_sum" => form = Wording::After("TOTAL_SCORE".into()),
                "pytest_v" => form = Wording::PytestSummary,
                _ => {}
            }
            let workspace = source.need("workspace")?;
            workspace.only("source_path submission_paths submission_exclude")?;
            judge.env.extend([
                ("A3S_WORKSPACE".into(), IMPORTED_WORKSPACE.into()),
                ("A3S_COMMAND".into(), evaluation.need("source_command")?.word()?.into()),
                ("A3S_DESTINATION".into(), workspace.need("source_path")?.absolute()?),
            ]);
            judge.env.extend(
                needs_model.then(|| ("SFORGE_JUDGE_API_KEY".into(), "${OPENAI_API_KEY}".into())),
            );
            judge.files = Some(self.tests(&BATCH_TESTS)?);
            separate.max_bytes = MAX_SUBMISSION_BYTES;
        } else {
            game = Some(server(
                &separate.environment,
                evaluation.need("source_game_server_command")?,
            )?);
            judge.files = Some(self.tests(&GAME_TESTS)?);
            separate.include.clear();
        }
        // The curve has already made higher better, and such a judge gives no other metric.
        let metric = scoring.primary.unwrap_or_default();
        let is_unmet = |(name, it): (&String, &Metric)| {
            it.gate.is_some() && (*name != metric || it.direction == Direction::Minimize)
        };
        if scoring.metrics.iter().any(is_unmet) {
            let error = result.error("an imported judge gives one metric, and higher is better");
            return Err(error.hint("remove from task.acl each gate that needs anything else"));
        }
        let gate = scoring.metrics.get(&metric).and_then(|it| it.gate);
        let metrics = [(metric.clone(), Metric { gate, ..Metric::default() })].into();
        judge.scoring = Scoring { primary: Some(metric.clone()), metrics };
        let curve = curve(result.get("rescale_hint"))?;
        judge.method = Method::Printed(Printed { metric, form, curve, needs_model });
        judge.separate = Some(separate);
        let is_quarantined = source.choice("admission", "quarantined admitted")? == "quarantined";
        Ok((judge, Imported { is_quarantined, game }))
    }
}

impl Imported {
    pub fn add_game(self, task: &mut Task) {
        let Some(environment) = self.game else { return };
        task.environment.sidecars.push(Sidecar { name: GAME.into(), environment });
        task.environment.service.networks.push(GAME.into());
        task.environment.env.insert("GAME_SERVER_URL".into(), format!("http://{GAME}:8000"));
        let include = "/.a3s-game/result.json".into();
        task.collect.artifacts.push(Artifact {
            service: GAME.into(),
            include,
            exclude: Vec::new(),
        });
    }
}

fn structured() -> Wording {
    let mark = |word| format!(">>>>> {word} Structured Result");
    Wording::Json { start: mark("Start"), end: mark("End") }
}

fn server(judges: &Environment, command: &Node) -> Result<Environment> {
    let line = command.word()?.replace("/tmp/game_server_app.py", "/.a3s-game/server.py");
    let health = Health {
        argv: ["bash", "-c", ": </dev/tcp/127.0.0.1/8000"].map(String::from).into(),
        interval_sec: 0.5,
        timeout_sec: 10.0,
        start_period_sec: 0.0,
        retries: 120,
    };
    let service = Service {
        networks: vec![GAME.into()],
        command: Some(vec!["bash".into(), "-lc".into(), line]),
        user: Some("0".into()),
        health: Some(health),
        ..Service::default()
    };
    let mut environment = Environment { service, workdir: Some("/tmp".into()), ..judges.clone() };
    environment.image.steps = steps(command, [script("/.a3s-game", "server.py", GAME_SERVER)]);
    Ok(environment)
}

fn curve(hint: Option<&Node>) -> Result<Curve> {
    let Some(hint) = hint else {
        return Ok(Curve {
            axis: Axis::Linear,
            points: vec![(0.0, 0.0), (100.0, 1.0)],
            least: None,
        });
    };
    let (kind, at) = (hint.need("kind")?.one_of(CURVES)?, |key: &str| hint.need(key)?.number());
    let anchor = || Ok::<_, trialrun_core::Error>((at("anchor_raw")?, at("anchor_score")? / 100.0));
    let points = match kind {
        "linear" => vec![(at("lower")?, 0.0), (at("upper")?, 1.0)],
        "log1p_max" => vec![(0.0, 0.0), (at("upper")?, 1.0)],
        "log_anchor" => vec![(1.0, 0.0), anchor()?],
        "min_inverse_anchor" => anchor().map(|it| vec![(it.0 * 2.0, it.1 / 2.0), it])?,
        _ if kind.starts_with("piecewise") => vec![
            (at("baseline")?, 0.0),
            (at("rank30")?, 0.2),
            (at("rank1")?, 0.8),
            (at("super_anchor")?, 1.0),
        ],
        _ => vec![(at("baseline")?, 0.0), (at("expert")?, 1.0)],
    };
    let axis = match kind {
        "log1p_max" => Axis::Log { shift: at("baseline")? },
        "min_inverse_anchor" => Axis::Inverse,
        _ if kind.contains("log") => Axis::Log { shift: 0.0 },
        _ => Axis::Linear,
    };
    let least = match kind {
        "linear" | "min_linear" | "piecewise_max" => None,
        "compression_ratio_cropped_guarded" => Some(0.05),
        _ => Some(f64::MIN_POSITIVE),
    };
    let curve = Curve { axis, points, least };
    if !is_a_scale(&curve) {
        let error =
            hint.error(format!("these numbers give no `{kind}` scale, so all would score 0"));
        return Err(error.hint("they must differ, be in order, and be above 0 for a logarithm"));
    }
    Ok(curve)
}
