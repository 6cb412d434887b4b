//! Each service's image.

use trialrun_core::{Env, MAIN, Recipe};

use super::node::Node;
use super::variables::MAIN_IMAGE;
use super::{Compose, Member, env, keys};
use crate::image::Build;

#[rustfmt::skip]
const BUILD_KEYS: &[&str] = &[
    "context", "dockerfile", "dockerfile_inline", "args", "target",
    // These have no effect.
    "labels", "tags", "platforms", "pull", "no_cache", "cache_from", "cache_to", "shm_size",
    "ulimits", "network",
];

impl Compose<'_> {
    pub fn choose_images(&self, members: &mut [Member]) {
        // On a service that is built, `image` is a tag by which others may use the result.
        let mut tagged = Vec::new();
        for Member { name, node, environment, .. } in members.iter_mut() {
            let tag = node.get("image").text();
            let image = match name == MAIN {
                true => self.main_image(node, tag.as_deref(), &environment.workdir),
                false => self.build(&node.get("build")),
            };
            let Some(image) = image else { continue };
            let tags = tag.into_iter().chain((name == MAIN).then(|| MAIN_IMAGE.into()));
            tagged.extend(tags.map(|tag| (with_tag(&tag), image.clone())));
            environment.image = image;
        }
        for Member { name, node, environment, .. } in members {
            if name == MAIN || node.get("build").exists() {
                continue;
            }
            let Some(image) = node.get("image").text().filter(|it| !it.is_empty()) else {
                node.error("this service has no image", "give it `image` or `build`");
                continue;
            };
            let built = tagged.iter().find(|(tag, _)| *tag == with_tag(&image));
            environment.image = built.map_or_else(|| Recipe::named(&image), |it| it.1.clone());
        }
    }

    fn main_image(
        &self,
        node: &Node,
        tag: Option<&str>,
        workdir: &Option<String>,
    ) -> Option<Recipe> {
        let (reader, build) = (self.reader, node.get("build"));
        let has_dockerfile = reader.has(&format!("{}/Dockerfile", self.home()));
        let (ours, prebuilt) = (reader.our_image(self.part), reader.prebuilt_image(self.part));
        // Harbor's base file gives `main` the prebuilt image or a build, and this file overrides.
        let named = match (ours, tag.filter(|it| Some(*it) != prebuilt)) {
            (Some(ours), _) => return Some(Recipe::named(ours)),
            (None, None) if prebuilt.is_some() => prebuilt,
            _ if build.exists() => return self.build(&build),
            (None, Some(tag)) if tag != MAIN_IMAGE && (prebuilt.is_some() || !has_dockerfile) => {
                return Some(Recipe::named(tag));
            }
            _ => prebuilt,
        };
        match named {
            // With a compose file, Harbor does not copy the folder into a named image.
            Some(name) if !has_dockerfile => Some(Recipe::named(name)),
            _ => node.ok(reader.image(self.part, workdir)),
        }
    }

    fn build(&self, node: &Node) -> Option<Recipe> {
        let mut build = Build::default();
        let context = match node.is_map() {
            true => node.get("context"),
            false => node.exists().then(|| node.clone())?,
        };
        let folder = if context.exists() { context.text()? } else { ".".into() };
        build.context = self.path(&context, &folder)?;
        if node.is_map() {
            keys::allow(node, BUILD_KEYS);
            let dockerfile = node.get("dockerfile");
            if let Some(name) = dockerfile.text() {
                let from_part =
                    if name.starts_with('/') { &name } else { &format!("{folder}/{name}") };
                self.path(&dockerfile, from_part)?;
                build.dockerfile = name;
            }
            build.inline = node.get("dockerfile_inline").text();
            build.target = node.get("target").text();
            build.arguments = arguments(&node.get("args"));
        }
        node.ok(self.reader.build(self.part, &build))
    }
}

/// One with no value keeps the Dockerfile's default, unless the task has a variable of its name.
fn arguments(node: &Node) -> Env {
    let variables = &node.file.variables;
    let filled = |(name, value, node): (String, Option<&str>, Node)| {
        let value = match value {
            Some(value) => node.ok(variables.fill(value))?,
            None => variables.fill(&format!("${{{name}}}")).ok()?,
        };
        Some((name, value))
    };
    env::assignments(node).into_iter().filter_map(filled).collect()
}

fn with_tag(image: &str) -> String {
    let has_tag = image.rsplit('/').next().is_some_and(|name| name.contains(':'));
    if has_tag { image.into() } else { format!("{image}:latest") }
}
