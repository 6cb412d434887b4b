//! A judge: what it is handed, and how a Python one is called.

use globset::Glob;
use serde_json::json;
use trialrun_core::{
    Digest, Environment, Judge, Method, Network, Operation, Recipe, Result, Scoring, Separate,
};

use super::acl::Node;
use super::asset::Asset;
use super::imported::Imported;
use super::{Bundle, IMPORTED_WORKSPACE, WORKSPACE, metrics, steps};
use crate::folder::Folder;
use crate::pack::{Contents, Part};

const PYTHON_IMAGE: &str = "python:3.12-alpine";
const HIDDEN: &str = "private/bundle";
const MAX_SUBMISSION_BYTES: u64 = 512 << 20;
const DEFAULT_EXCLUDE: [&str; 3] = [".git", "node_modules", "target"];

pub const TAKE_SUBMISSION: (&str, &[u8]) =
    ("tests/submission.sh", include_bytes!("../../../data/a3s/submission.sh"));
const PYTHON_TESTS: [(&str, &[u8]); 3] = [
    ("tests/test.sh", include_bytes!("../../../data/a3s/python.sh")),
    ("tests/call_judge.py", include_bytes!("../../../data/a3s/call_judge.py")),
    TAKE_SUBMISSION,
];

impl Bundle<'_> {
    pub fn judge(&self, root: &Node, asset: &Node) -> Result<(Judge, Option<Imported>)> {
        if asset.word()?.starts_with("oci://") {
            let error = asset.error("a judge from a registry is not supported");
            return Err(error.hint("unpack it into private/judge, and name that folder"));
        }
        let (home, scoring) = (asset.relative()?, metrics::scoring(root)?);
        let real = self.folder.find(&home)?.map(|it| it.0);
        if real.as_ref().is_none_or(|it| it.starts_with("public/workspace")) {
            let error = asset.error(format!("there is no judge at `{home}`"));
            return Err(error.hint("name its folder, which must be outside public/workspace"));
        }
        let folder = Folder::on_disk(&self.folder.shown(&home))?;
        match folder.text("judge.source.json")? {
            Some(text) => {
                let source = Node::json(&text, &folder.shown("judge.source.json"))?;
                let (judge, imported) =
                    self.imported(&source, scoring, submission(root, IMPORTED_WORKSPACE)?)?;
                Ok((judge, Some(imported)))
            }
            None => Ok((
                self.python(&Asset::read(&folder)?, &home, scoring, submission(root, WORKSPACE)?)?,
                None,
            )),
        }
    }

    fn python(
        &self,
        asset: &Asset,
        home: &str,
        scoring: Scoring,
        mut separate: Separate,
    ) -> Result<Judge> {
        let entrypoint = asset.source()?.need("entrypoint")?;
        let path = entrypoint.relative()?;
        let (file, function) =
            path.split_once(':').ok_or_else(|| entrypoint.is_not("FILE.py:FUNCTION"))?;
        asset.check_file(file, entrypoint)?;
        let pack = |path| self.layable(&self.folder.shown(""), path, Part::Tests);
        let hidden = if self.folder.has(HIDDEN)? { pack(HIDDEN)? } else { self.lone_entry(None)? };
        let laid = [(pack(home)?, "/judge"), (hidden, "/hidden")];
        let laid = laid.map(|(files, at)| Operation::Lay { files, at: at.into() });
        separate.environment.image.steps = steps(entrypoint, laid);
        let ranges = scoring.metrics.iter().map(|(name, it)| (name.clone(), json!(it.range)));
        let call = json!({"file": file, "function": function, "ranges": serde_json::Map::from_iter(ranges)});
        Ok(Judge {
            files: Some(self.tests(&PYTHON_TESTS)?),
            env: [
                ("A3S_CALL".into(), call.to_string()),
                ("A3S_WORKSPACE".into(), WORKSPACE.into()),
            ]
            .into(),
            user: Some("0".into()),
            separate: Some(separate),
            scoring,
            ..Judge::new(Method::Script)
        })
    }

    pub fn tests(&self, files: &[(&str, &[u8])]) -> Result<Digest> {
        Contents::of(&Folder::in_memory("a3s", files), Part::Tests, &[], self.report)?
            .pack(self.blobs)
    }
}

/// On the image of Python judges.
fn submission(root: &Node, workspace: &str) -> Result<Separate> {
    let within = |path: &str| format!("{workspace}/{path}");
    let (include, mut exclude) = match root.get("submission") {
        None => (vec![workspace.into()], DEFAULT_EXCLUDE.map(within).into()),
        Some(block) => {
            block.only("include exclude")?;
            let globs = |key| {
                block
                    .need(key)?
                    .list()?
                    .iter()
                    .map(|it| glob(it, workspace))
                    .collect::<Result<Vec<_>>>()
            };
            (globs("include")?, globs("exclude")?)
        }
    };
    exclude.push(within(".a3s/bench"));
    let environment =
        Environment { network: Network::None, ..Environment::on(Recipe::named(PYTHON_IMAGE)) };
    Ok(Separate { environment, include, exclude, max_bytes: MAX_SUBMISSION_BYTES })
}

fn glob(pattern: &Node, workspace: &str) -> Result<String> {
    let path = pattern.relative()?;
    let is_anywhere = path.contains(['*', '?', '[']) && !path.contains('/');
    let glob = match &*path.replace('{', "[{]").replace('}', "[}]") {
        "" | "**" => workspace.into(),
        path if is_anywhere => format!("{workspace}/**/{path}"),
        path => format!("{workspace}/{path}"),
    };
    Glob::new(&glob).map_err(|it| pattern.error(format!("`{path}`: {}", it.kind())))?;
    Ok(glob)
}
