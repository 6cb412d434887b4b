//! Where an environment's image comes from: a name, a Dockerfile, or a name and files.

use trialrun_core::{Operation, Recipe, Result, Step};

use crate::dockerfile::{self, literal_word};
use crate::document::Value;
use crate::ignore_file::IgnoreFile;
use crate::pack::{Contents, Part};
use crate::task::Reader;

impl Reader<'_> {
    pub fn agent_image(&self, table: &Value, workdir: &Option<String>) -> Result<Recipe> {
        let (ours, harbors) = (self.root.get("trialrun").get("image"), table.get("docker_image"));
        let key = if ours.exists() { &ours } else { &harbors };
        if !key.exists() {
            return self.dockerfile(Part::Environment);
        }
        let mut recipe = Recipe::named(key.string().unwrap_or_default().trim());
        if self.has("environment/Dockerfile") {
            if !harbors.exists() && self.context(Part::Environment)?.names().any(is_payload) {
                ours.warn(
                    "this image replaces the Dockerfile, so nothing in environment/ is copied",
                    "remove the Dockerfile to have the files copied into the working directory, \
                     or remove this key and pass --image-alias to replace only the base image",
                );
            }
            return Ok(recipe);
        }
        let files = self.context(Part::Environment)?;
        if !files.is_empty() {
            let enter = workdir.as_deref().map(|path| Operation::Workdir(literal_word(path)));
            let copy = Operation::Copy { sources: vec![".".into()], destination: ".".into() };
            let step = |operation| Step { place: key.place(), operation };
            recipe.steps = enter.into_iter().chain([copy]).map(step).collect();
            recipe.context = Some(files.pack(self.blobs)?);
        }
        Ok(recipe)
    }

    pub fn dockerfile(&self, part: Part) -> Result<Recipe> {
        let path = format!("{}/Dockerfile", part.path());
        let hint = "add it, or name an image with docker_image under [environment]";
        let text = self.folder.required_text(&path, hint)?;
        let mut recipe = dockerfile::parse(&text, &self.folder.shown(path), self.report);
        if recipe.steps.iter().any(|step| matches!(step.operation, Operation::Copy { .. })) {
            let context = self.context(part)?;
            dockerfile::check_sources(&recipe, &context, part, self.report);
            recipe.context = Some(context.pack(self.blobs)?);
        }
        Ok(recipe)
    }

    fn context(&self, part: Part) -> Result<Contents<'_>> {
        let dockerignore = IgnoreFile::docker(self.folder, part.path())?;
        let mut ignored = vec![&dockerignore];
        ignored.extend((part == Part::Tests).then_some(&self.harborignore));
        Contents::of(self.folder, part, &ignored, self.report)
    }
}

fn is_payload(name: &std::path::Path) -> bool {
    !matches!(name.to_str(), Some("Dockerfile" | ".dockerignore"))
}
