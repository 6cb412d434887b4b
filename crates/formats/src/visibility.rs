//! Whether a task is held out. A slip must not pass for a label of no meaning.

use crate::document::Value;

/// `holdout` or `public`, if the task says.
pub fn visibility(root: &Value) -> Option<&'static str> {
    let mut first = None;
    for table in [root.clone(), root.get("task"), root.get("metadata")] {
        for (_, value) in
            table.entries().iter().filter(|it| it.0.eq_ignore_ascii_case("visibility"))
        {
            let Some(meant) = read(value) else { continue };
            let (other, name) = first.get_or_insert((meant, value.name.clone()));
            if *other != meant {
                value.error(format!("`{}` and `{name}` disagree", value.name), "keep only one");
            }
        }
    }
    first.map(|(meant, _)| meant)
}

fn read(value: &Value) -> Option<&'static str> {
    let letters = value.string()?.replace(|it: char| !it.is_alphabetic(), "");
    let meant = match &*letters.to_lowercase() {
        "holdout" | "heldout" => Some("holdout"),
        "public" => Some("public"),
        _ => None,
    };
    value.expect(meant, "\"holdout\" or \"public\"", "visibility = \"holdout\"")
}
