//! `docker-compose.yaml`, as Harbor lays it over its own definition of `main`.

mod env;
mod images;
mod keys;
mod node;
mod service;
mod variables;
mod volumes;
mod wiring;

use trialrun_core::{Environment, MAIN, Recipe, Result, Sidecar};

use self::node::{File, Node};
pub use self::variables::LOGS;
use self::variables::Variables;
use crate::environment::Place;
use crate::folder::is_misnamed;
use crate::pack::Part;
use crate::task::Reader;

const NAME: &str = "docker-compose.yaml";
const OTHER_NAMES: [&str; 4] = [NAME, "docker-compose.yml", "compose.yaml", "compose.yml"];
const MAX_SERVICES: usize = 16;

struct Compose<'a> {
    reader: &'a Reader<'a>,
    part: Part,
    root: Node<'a>,
}

/// A service that is started.
struct Member<'a> {
    name: String,
    node: Node<'a>,
    environment: Environment,
    is_sealed: bool,
}

impl Reader<'_> {
    /// It warns of a file that is nearly one.
    pub fn has_compose(&self, part: Part) -> bool {
        if self.has(&format!("{}/{NAME}", self.folder.home(part))) {
            return true;
        }
        let found = self.folder.find(self.folder.home(part)).ok().flatten();
        let listing = found.and_then(|(real, _)| self.folder.list(&real).ok()).unwrap_or_default();
        for name in listing.keys().filter_map(|it| it.to_str()) {
            if OTHER_NAMES.iter().any(|wanted| is_misnamed(name, wanted)) {
                let path = format!("{}/{name}", self.folder.home(part));
                let warning = self.folder.error(path, "no service is started from this file");
                self.report.warn(warning.hint(format!("if that is meant to be, name it {NAME}")));
            }
        }
        false
    }

    /// `main` holds the settings of `task.toml`.
    pub fn compose(&self, part: Part, main: &Environment) -> Result<Option<Place>> {
        let mut variables = Variables::of(main, self.prebuilt_image(part));
        let path = format!("{}/.env", self.folder.home(part));
        if let Some(text) = self.folder.text(&path)? {
            let mut known = env::parse(&text, &self.folder.shown(path), &variables)?;
            known.append(&mut variables.known);
            variables.known = known;
        }
        let path = format!("{}/{NAME}", self.folder.home(part));
        let text = self.folder.required_text(&path, "add it")?;
        let file = File::parse(self.folder.shown(path), &text, variables, self.report)?;
        Ok(Compose { reader: self, part, root: file.root() }.place(main))
    }
}

impl<'a> Compose<'a> {
    /// The folder of the compose file.
    fn home(&self) -> String {
        self.reader.folder.home(self.part)
    }

    fn place(&self, main: &Environment) -> Option<Place> {
        keys::allow(&self.root, &["services", "networks", "volumes", "version", "name"]);
        self.check_networks();
        let started = self.started()?.into_iter();
        let mut members: Vec<_> = started.map(|it| self.member(it.0, it.1, main)).collect();
        wiring::link(&mut members);
        self.choose_images(&mut members);
        self.mount(&mut members);
        let Member { mut environment, is_sealed, .. } = members.remove(0);
        let sidecar = |it: Member| Sidecar { name: it.name, environment: it.environment };
        environment.sidecars = members.into_iter().map(sidecar).collect();
        Some(Place { environment, is_sealed })
    }

    /// `main`, and then the others by name.
    fn started(&self) -> Option<Vec<(String, Node<'a>)>> {
        let services = self.root.get("services");
        let active = services.file.variables.fill("${COMPOSE_PROFILES:-}").unwrap_or_default();
        let is_on =
            |profile: String| active.split(',').any(|it| [&profile, "*"].contains(&it.trim()));
        let mut started = vec![(MAIN.to_owned(), services.get(MAIN))];
        for (name, node) in services.entries().into_iter().filter(|it| it.0 != MAIN) {
            let profiles = node.get("profiles").items();
            if profiles.is_empty() || profiles.iter().filter_map(Node::text).any(is_on) {
                started.extend(keys::name(name, &node).map(|name| (name, node)));
            }
        }
        if let Some((_, node)) = started.get(MAX_SERVICES) {
            let message =
                format!("there are {} services, over the limit of {MAX_SERVICES}", started.len());
            node.error(message, "run several programs in one service");
            return None;
        }
        started[1..].sort_by(|one, other| one.0.cmp(&other.0));
        Some(started)
    }

    fn member(&self, name: String, node: Node<'a>, main: &Environment) -> Member<'a> {
        keys::check_service(&node, name == MAIN);
        let mut environment = match name == MAIN {
            true => main.clone(),
            false => Environment {
                build_timeout_sec: main.build_timeout_sec,
                network: main.network.clone(),
                ..Environment::on(Recipe::named(""))
            },
        };
        environment.env = self.env(&node).into_iter().chain(environment.env).collect();
        service::read(&node, &mut environment);
        let mut member = Member { name, node, environment, is_sealed: false };
        self.join_networks(&mut member);
        member
    }

    /// `written` without `.` and `..`, if it stays in the folder of the compose file.
    fn path(&self, node: &Node, written: &str) -> Option<String> {
        let is_elsewhere = written.starts_with(['/', '~']) || written.contains([':', '\\']);
        let mut parts = Vec::new();
        let stays = written.split('/').all(|part| match part {
            "" | "." => true,
            ".." => parts.pop().is_some(),
            _ => (parts.push(part), true).1,
        });
        if is_elsewhere || !stays {
            let folder = self.home();
            let hint = match written.ends_with("docker.sock") {
                true => "remove it; no service gets the host's container engine".into(),
                false => format!("move the files into {folder}/, and write a path like ./data"),
            };
            node.error(format!("{written} is outside {folder}/"), hint);
            return None;
        }
        Some(if parts.is_empty() { ".".into() } else { parts.join("/") })
    }
}
