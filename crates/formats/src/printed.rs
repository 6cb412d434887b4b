//! `[trialrun.printed]`: a script whose score is in its output.

use trialrun_core::{Curve, Printed};

use crate::document::Value;

const HINT: &str = "docs/formats/convert.md shows this table";

pub fn printed(table: &Value) -> Option<Printed> {
    table.allow_only(&["metric", "form", "curve", "needs_model"]);
    table.get("curve").allow_only(&["axis", "points", "least"]);
    let read = serde_json::from_value::<Printed>(table.json_table().into());
    let printed =
        read.map_err(|error| table.error(format!("`{}`: {error}", table.name), HINT)).ok()?;
    if !is_a_scale(&printed.curve) {
        let hint = "give two or more, in order, and above 0 for a logarithm";
        table.get("curve").get("points").error("these points give no scale", hint);
    }
    Some(printed)
}

pub fn is_a_scale(Curve { axis, points, .. }: &Curve) -> bool {
    let strides: Vec<_> =
        points.windows(2).map(|it| axis.place(it[1].0) - axis.place(it[0].0)).collect();
    !strides.is_empty()
        && strides.iter().all(|it| it.is_normal() && it.signum() == strides[0].signum())
}
