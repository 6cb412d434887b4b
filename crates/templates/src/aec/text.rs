//! The instruction: its Jinja, and then whatever it takes to answer it.

use std::sync::LazyLock;

use minijinja::Environment;
use minijinja::value::Serde;
use regex::regex;
use serde_json::json;
use trialrun_core::{Error, Result};

use super::{ANSWER_FILE, Extras};
use crate::draw::Instance;
use crate::number::print;
use crate::random::Random;
use crate::template::Value;
use crate::text::table;

/// Ends a loop that would not.
const FUEL: u64 = 200_000;

static JINJA: LazyLock<Environment> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_fuel(Some(FUEL));
    jinja
});

fn mistake(error: minijinja::Error, file: &str) -> Error {
    let detail = error.detail().map(|it| format!(": {it}")).unwrap_or_default();
    Error::new(format!("{}{detail}", error.kind())).at(file, error.line()).hint("correct its Jinja")
}

/// The variables that it reads.
pub fn variables(text: &str, file: &str) -> Result<Vec<String>> {
    let template = JINJA.template_from_str(text).map_err(|it| mistake(it, file))?;
    Ok(template.undeclared_variables(false).into_iter().collect())
}

impl Extras {
    pub(super) fn instruction(&self, instance: &Instance, needed: &[String]) -> Result<String> {
        let (template, mut random) = (instance.template, Random::new(&instance.name()));
        let context = self.context(instance, &mut random);
        let render = |text: &str, file: &str| {
            let rendered = JINJA.render_str(text, Serde(&context));
            rendered.map_err(|it| mistake(it, &format!("{}/{file}", template.source)))
        };
        let own = render(&template.instruction, "instruction.md")?;
        let mut text = without_gaps_in_tables(&own);
        if !own.contains(ANSWER_FILE) {
            text += &format!("\nWrite your answer to `{ANSWER_FILE}`.\n");
        }
        if !needed.is_empty() {
            let replacement = render(&self.preset(instance).replacement, "params.toml")?;
            text += &self.site_data(instance, needed, &replacement, &mut random);
        }
        if regex!(r"(?i)\btool\b|_calc\.py").is_match(&own) {
            text += "\nNo calculation tool is supplied with this task.\n";
        }
        Ok(text)
    }

    fn context(&self, instance: &Instance, random: &mut Random) -> serde_json::Value {
        let (template, sites) = (instance.template, &self.sites[instance.archetype]);
        let archetype = &template.archetypes[instance.archetype];
        let site = sites.get(random.index(sites.len())).unwrap_or(&archetype.name);
        let outputs =
            template.outputs.iter().map(|it| json!({ "name": it.name, "description": it.about }));
        let mut context = json!({
            "outputs": Vec::from_iter(outputs),
            "standards": self.meta.get("standards").unwrap_or(&json!([])),
            "tool_mode": "no-tool",
            "tool_available": false,
            "archetype": { "description": archetype.about, "site_context": site },
            "archetype_description": archetype.about,
            "site_context": site,
            "meta": self.meta,
        });
        let mut visible = Vec::new();
        for (index, (param, given)) in template.params.iter().zip(&instance.givens).enumerate() {
            if !self.preset(instance).hidden.contains(&param.name) {
                let value = self.printed(index, &given.value);
                let (name, unit) = (&param.name, &param.measure.text);
                context[name] = json!(value);
                visible.push(json!({ "name": name, "value": value, "unit": unit, "description": param.about }));
            }
        }
        context["visible_params"] = visible.into();
        context
    }

    /// With every figure that the engine is given.
    fn printed(&self, param: usize, value: &Value) -> String {
        match value {
            Value::Word(word) => word.clone(),
            Value::Number(number) => match print(*number) {
                whole if self.kinds[param] == "float" && !whole.contains(['.', 'e']) => {
                    whole + ".0"
                }
                _ if self.kinds[param] == "int" => format!("{number}"),
                text => text,
            },
        }
    }

    /// The values that would have to be guessed, to be looked up among those of other archetypes.
    fn site_data(
        &self,
        instance: &Instance,
        needed: &[String],
        scene: &str,
        random: &mut Random,
    ) -> String {
        let (template, own) =
            (instance.template, &instance.template.archetypes[instance.archetype]);
        let mut cases = vec![own];
        for other in instance.level.archetypes.iter().map(|it| &template.archetypes[*it]) {
            cases.extend(cases.iter().all(|it| it.about != other.about).then_some(other));
        }
        random.shuffle(&mut cases);
        let params = template.params.iter().enumerate().filter(|it| needed.contains(&it.1.name));
        let rows = Vec::from_iter(params.map(|(index, param)| {
            let cells = cases.iter().map(|case| {
                let (values, given) = (&case.values[index], &instance.givens[index].value);
                let decoy = values.get(random.below(values.count()));
                let value = if case.about == own.about { given } else { &decoy };
                param.measure.after(&self.printed(index, value))
            });
            Vec::from_iter([param.about.clone()].into_iter().chain(cells))
        }));
        let head = ["Quantity".into()].into_iter().chain(cases.iter().map(|it| it.about.clone()));
        let scene = match scene.trim().trim_end_matches('.') {
            "" => String::new(),
            scene => format!("{scene}. "),
        };
        format!(
            "\n## Site data\n\n{scene}Take these values from the column \"{}\", in place of any \
             estimate.\n\n{}",
            own.about,
            table(head.collect(), rows)
        )
    }
}

/// A line that holds only a Jinja tag becomes a blank one, which would end a Markdown table.
fn without_gaps_in_tables(text: &str) -> String {
    let (mut kept, mut blanks, mut is_in_table) = (String::new(), 0, false);
    let mut lines = text.trim().lines().map(str::trim_end).peekable();
    while let Some(line) = lines.next() {
        if line.is_empty() {
            blanks += 1;
            continue;
        }
        let is_head = lines.peek().is_some_and(|it| it.contains("--") && it.starts_with('|'));
        let goes_on = is_in_table && line.starts_with('|') && !is_head;
        kept += &format!("{}{line}\n", if blanks > 0 && !goes_on { "\n" } else { "" });
        (blanks, is_in_table) = (0, line.starts_with('|'));
    }
    kept
}
