//! Who reaches whom, by which names, and who waits for whom.

use trialrun_core::{MAIN, Network};

use super::node::Node;
use super::{Compose, Member, keys};
use crate::document::suggestion;

const DEFAULT: &str = "default";

impl Compose<'_> {
    pub fn check_networks(&self) {
        for (_, network) in self.root.get("networks").entries() {
            let known = ["internal", "driver", "name", "labels", "attachable", "ipam"];
            keys::allow(&network, &[&known[..], &["enable_ipv4", "enable_ipv6"]].concat());
            let driver = network.get("driver");
            if let Some(name) = driver.text().filter(|it| it != "bridge") {
                driver.error(format!("{name} is not supported"), "use bridge");
            }
        }
    }

    pub fn join_networks(&self, member: &mut Member) {
        let Member { node, environment, is_sealed, .. } = member;
        let service = &mut environment.service;
        let mut aliases = vec![node.get("hostname"), node.get("container_name")];
        let (declared, mode) = (self.root.get("networks"), node.get("network_mode"));
        let declared_names: Vec<_> = declared.entries().iter().map(|it| it.0).collect();
        for (name, settings) in node.get("networks").named() {
            if name != DEFAULT && !declared_names.contains(&&*name) {
                let hint = "declare it under `networks` at the top level";
                settings.error(format!("there is no network `{name}`"), hint);
            }
            keys::allow(&settings, &["aliases", "priority", "gw_priority"]);
            aliases.extend(settings.get("aliases").items());
            service.networks.push(name);
        }
        match mode.text().as_deref() {
            None if service.networks.is_empty() => service.networks.push(DEFAULT.into()),
            None => {}
            Some(_) if !service.networks.is_empty() => {
                mode.error("this cannot go with `networks`", "remove one of them");
            }
            Some("none") => {}
            Some(name @ ("bridge" | DEFAULT)) => service.networks.push(name.into()),
            Some(other) => mode.error(format!("{other} is not supported"), keys::BY_NAME),
        }
        service.aliases = aliases.iter().filter_map(|it| keys::name(&it.text()?, it)).collect();
        let is_internal = |name: &String| declared.get(name).get("internal").flag() == Some(true);
        *is_sealed = service.networks.iter().all(is_internal);
        if *is_sealed {
            environment.network = Network::None;
        }
    }
}

/// Reads `depends_on` and `links`, which change the services that they name.
pub fn link(members: &mut [Member]) {
    for index in 0..members.len() {
        let service = members[index].node.clone();
        let mut after = Vec::new();
        for (name, node) in service.get("depends_on").named() {
            after.extend(depend(members, &name, &node));
        }
        for node in service.get("links").items() {
            let Some(text) = node.text() else { continue };
            let (name, alias) = text.split_once(':').unwrap_or((&text, &text));
            if let Some(other) = find(members, name, &node) {
                other.environment.service.aliases.extend(keys::name(alias, &node));
                after.push(name.into());
            }
        }
        members[index].environment.service.after = after;
    }
    for Member { name, environment, .. } in members.iter_mut() {
        let service = &mut environment.service;
        service.aliases.retain(|alias| alias != name);
        for names in [&mut service.aliases, &mut service.after, &mut service.networks] {
            names.sort();
            names.dedup();
        }
    }
    check_order(members);
}

fn depend(members: &mut [Member], name: &str, node: &Node) -> Option<String> {
    keys::allow(node, &["condition", "required", "restart"]);
    if node.get("required").flag() == Some(false) && members.iter().all(|it| it.name != name) {
        return None;
    }
    let other = find(members, name, node)?;
    let condition = node.get("condition");
    let known = ["service_started", "service_healthy", "service_completed_successfully"];
    match condition.text().as_deref() {
        Some(word) if !known.contains(&word) => {
            condition.error(format!("{word} is not known"), suggestion(word, known.into_iter()));
        }
        Some("service_completed_successfully") if name == MAIN => {
            condition.error("`main` runs until the trial ends", "use [[verifier.collect]]");
        }
        Some("service_completed_successfully") => other.environment.service.runs_once = true,
        _ => {}
    }
    Some(name.into())
}

fn find<'a, 'b>(
    members: &'a mut [Member<'b>],
    name: &str,
    node: &Node,
) -> Option<&'a mut Member<'b>> {
    let found = members.iter().position(|it| it.name == name);
    if found.is_none() {
        let hint = suggestion(name, members.iter().map(|it| it.name.as_str()));
        node.error(format!("no service named `{name}` is started"), hint);
    }
    members.get_mut(found?)
}

fn check_order(members: &[Member]) {
    let waits_for =
        |one: &Member, other: &Member| one.environment.service.after.contains(&other.name);
    let mut stuck: Vec<_> = members.iter().collect();
    while let Some(free) = stuck.iter().position(|one| {
        !stuck.iter().any(|other| waits_for(one, other))
            || !stuck.iter().any(|other| waits_for(other, one))
    }) {
        stuck.remove(free);
    }
    if let Some(first) = stuck.first() {
        let names: Vec<_> = stuck.iter().map(|it| it.name.as_str()).collect();
        let message = format!("these wait for each other in a cycle: {}", names.join(", "));
        first.node.error(message, "remove one of their `depends_on` or `links`");
    }
}
