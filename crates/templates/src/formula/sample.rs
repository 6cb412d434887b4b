//! A formula worked out in a small scope, for the tests and for `fuzz/`.

use super::*;
use crate::template::Measure;

/// With `x`, an inexact 10 m, `n`, an exact 4, and a table `t`.
pub fn run(text: &str) -> Result<f64, String> {
    let unit = |text: &str| text.parse::<trialrun_reading::units::Unit>().unwrap();
    let column = |name: &str, text: &str, cells: [f64; 3]| Column {
        name: name.into(),
        measure: Measure { text: text.into(), unit: unit(text) },
        kind: Kind::Number(unit(text).dimension),
        cells: cells.into(),
    };
    let columns = vec![column("n", "1", [2., 4., 6.]), column("size", "m", [5., 12., 20.])];
    let tables = [Table { name: "t".into(), about: String::new(), columns, rows: vec![vec![]; 3] }];
    let variables = [
        ("x".into(), Type { kind: Kind::Number(unit("m").dimension), is_exact: false }),
        ("n".into(), Type { kind: Kind::PLAIN, is_exact: true }),
    ];
    let scope = Scope { variables: &variables, tables: &tables, words: &mut Words::default() };
    let formula = parse(text, scope).map_err(|it| it.message)?;
    let mut machine = Machine::new(&tables, vec![10.0, 4.0]);
    machine.margin = 0.01;
    machine.eval(&formula.node).map_err(|it| format!("{it:?}"))
}
