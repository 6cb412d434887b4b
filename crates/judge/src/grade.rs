//! One run of the judge, taken at its word.

use std::io::{self, Read, Seek};
use std::time::{Duration, Instant};

use trialrun_core::{
    Attachment, Basis, Cause, Check, Context, Env, Error, Fault, Method, Metrics, Output, Result,
    Separate,
};
use trialrun_reading::{report, reward};
use trialrun_sandbox::{Command, Exit, JudgeRules, Judged, Selection, Side, UNTRUSTED, Writes};

use crate::{Case, Scene};

pub const ENTRY: &str = "/tests/test.sh";

/// Where Python keeps compiled modules while a process of the agent's could be writing the usual ones.
const PRIVATE_CACHE: &str = "/tests/__pycache__";

pub struct Grade {
    /// The error says why the judge gave no verdict.
    pub metrics: Result<Metrics>,
    pub checks: Vec<Check>,
    pub notes: Vec<String>,
    pub attachments: Vec<Attachment>,
    pub output: Output,
    pub basis: Basis,
    pub judged: Judged,
    /// A signal ended the judge's script.
    pub killed: bool,
}

impl Default for Grade {
    fn default() -> Self {
        let (checks, notes, attachments, output, basis, judged, killed) = Default::default();
        Self {
            metrics: Ok(Metrics::new()),
            checks,
            notes,
            attachments,
            output,
            basis,
            judged,
            killed,
        }
    }
}

/// The judge's side of a scene, while its time lasts.
pub struct Sitting<'a> {
    pub case: &'a Case<'a>,
    pub scene: &'a mut Scene,
    env: Env,
    began: Instant,
}

impl Sitting<'_> {
    pub fn run(&mut self, argv: &[&str]) -> Result<Exit> {
        let (judge, court) = (&self.case.task.judge, self.case.court);
        let user = judge.user.clone().or_else(|| self.scene.user.clone());
        let command = Command {
            user,
            side: Side::Judge,
            ..Command::new(argv, &self.env, &self.scene.workdir)
        };
        let limit = Duration::try_from_secs_f64(judge.timeout_sec).unwrap_or(Duration::MAX);
        self.scene.sandbox.run(&command, &mut || court.go_on() && self.began.elapsed() < limit)
    }
}

impl Case<'_> {
    /// Fails only for what no submission can have caused. A sandbox that breaks gives no verdict,
    /// and a control then says whose doing that was.
    pub(crate) fn grade(&self, scene: &mut Scene, deny: &[Writes]) -> Result<Grade, Fault> {
        let graded = match (&self.task.judge.method, &self.task.judge.separate) {
            (Method::Geometry(geometry), _) => self.grade_part(scene, geometry),
            (_, Some(separate)) => self.grade_apart(scene, separate, deny),
            (_, None) => self.grade_in(scene, deny),
        };
        match graded {
            _ if !self.court.go_on() => Err(Error::new("interrupted").into()),
            Err(Fault { cause: Cause::Harness, error }) => {
                Ok(Grade { metrics: Err(error), ..Grade::default() })
            }
            graded => graded,
        }
    }

    fn grade_apart(
        &self,
        scene: &mut Scene,
        separate: &Separate,
        deny: &[Writes],
    ) -> Result<Grade, Fault> {
        let Separate { include, exclude, max_bytes, .. } = separate.clone();
        let (files, mut submission) =
            (Selection { include, exclude, max_bytes }, tempfile::spooled_tempfile(1 << 20));
        scene.sandbox.kill_all()?;
        scene.sandbox.export(&files, &mut submission)?.map_err(|why| {
            Error::new(format!("the submission cannot be handed to the judge: {why}"))
                .hint("`max_mb` and `exclude` under [trialrun.submission] set the limit")
        })?;
        submission.rewind().context("cannot read a temporary file")?;
        let mut apart = self.court.separate(scene)?;
        apart.sandbox.import(&mut submission, &files.roots())?;
        self.grade_in(&mut apart, deny)
    }

    fn grade_in(&self, scene: &mut Scene, deny: &[Writes]) -> Result<Grade, Fault> {
        let judge = &self.task.judge;
        let mut env = scene.env.clone();
        env.extend(self.court.judge_env(scene)?);
        let (folder, name) = UNTRUSTED.rsplit_once('/').unwrap_or_default();
        env.entry("PATH".into()).or_default().push_str(&format!(":{folder}"));
        env.insert(name.to_uppercase(), UNTRUSTED.into());
        if self.captured.survivors > 0 {
            env.insert("PYTHONPYCACHEPREFIX".into(), PRIVATE_CACHE.into());
        }
        let rules =
            JudgeRules { deny: deny.to_vec(), private_env: judge.env.keys().cloned().collect() };
        scene.sandbox.open_judge(&mut self.tests()?, &rules)?;
        let mut sitting = Sitting { case: self, scene, env, began: Instant::now() };
        let mut grade = match &judge.method {
            Method::World(_) => return Err(Error::new("a world is judged by replay").into()),
            Method::Script => script(&mut sitting)?,
            Method::Geometry(_) => unreachable!("a part is measured in a kernel's sandbox"),
            Method::Printed(printed) => crate::printed::grade(&mut sitting, printed)?,
            Method::Criteria(criteria) => crate::criteria::grade(&mut sitting, criteria)?,
        };
        if judge.method != Method::Script {
            grade.judged = scene.sandbox.close_judge()?;
        }
        for (name, bytes) in std::mem::take(&mut grade.judged.files) {
            match bytes.map(|bytes| report::checks(&name, &bytes)) {
                Some(Some(Ok(checks))) => grade.checks.extend(checks),
                Some(Some(Err(error))) => {
                    grade.notes.push(format!("{name} could not be read: {error}"))
                }
                None if report::may_be_report(&name) => {
                    grade.notes.push(format!("{name} is too large to read"))
                }
                _ => {}
            }
        }
        Ok(grade)
    }

    /// The tests as a tar archive.
    pub(crate) fn tests(&self) -> Result<Box<dyn Read + Send>> {
        self.task
            .judge
            .files
            .map_or(Ok(Box::new(io::empty())), |files| self.court.blobs().open(files))
    }
}

fn script(sitting: &mut Sitting) -> Result<Grade> {
    let judge = &sitting.case.task.judge;
    let exit = match judge.files {
        Some(_) => sitting.run(&[ENTRY])?,
        None => {
            sitting.run(&["bash", "-c", &format!("chmod +x {ENTRY} 2>/dev/null; exec {ENTRY}")])?
        }
    };
    let judged = sitting.scene.sandbox.close_judge()?;
    let file = |name: &str| {
        let found = judged.files.iter().find(|it| it.0 == name);
        found
            .map(|it| it.1.as_deref().ok_or("it is too large"))
            .transpose()
            .context(format_args!("cannot read {name}"))
    };
    let metrics = match &exit.unstarted {
        Some(why) => Err(Error::new(format!("the judge could not start: {why}"))),
        None if exit.stopped => {
            Err(Error::new(format!("the judge was still running after {} s", judge.timeout_sec))
                .hint("raise `timeout_sec` under [verifier]"))
        }
        None => file("reward.json")
            .and_then(|json| reward::metrics(json, file("reward.txt")?))
            .and_then(|metrics| judge.scoring.require(&metrics).map(|()| metrics))
            .map_err(|mut error| {
                if exit.code != 0 {
                    error.message += &format!(" (the judge exited with {})", exit.code);
                }
                // A program is missing, and the shell has just said which.
                if let (127, Some(line)) = (exit.code, exit.output.text().trim_end().lines().last())
                {
                    error.message += &format!(": {line:.200}");
                }
                match exit.code {
                    137 => error.hint("it was killed, perhaps at the task's `memory_mb`"),
                    _ => error,
                }
            }),
    };
    Ok(Grade { metrics, killed: exit.code > 128, output: exit.output, judged, ..Grade::default() })
}
