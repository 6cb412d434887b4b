use super::sample::run;

#[test]
fn formulas_give_known_values_in_si_units() {
    for (text, expected) in [
        ("1 + 2 * 3 - 4 / 2", 5.0),
        ("-2^2 + 2^3^2 + 2**-1", 508.5),
        ("x + 500[mm] - 1[ft]", 10.1952),
        ("-5[degC]", 268.15),
        ("20[degC] - 5[degC]", 15.0),
        ("5[%] * x", 0.5),
        ("0.6[MPa^0.5] * sqrt(25[MPa]) + 1[MPa]", 4e6),
        ("(8[m])^(2/3) / 0.01[s/m^(1/3)] + 1[m/s]", 401.0),
        ("10[dB] * log10(2 * 10^(80[dB] / 10[dB]))", 83.0103),
        ("sin(30[deg]) + atan2(x, x) / 45[deg]", 1.5),
        ("cos(90[deg])", 0.0),
        ("0.1 + 0.2 - 0.3", 0.0),
        ("max(x - 12[m], 0) + clamp(x, 1[m], 3[m]) + hypot(3[m], 4[m])", 8.0),
        ("if(n < 4, 1, n <= 4 and not x > 20[m], 2, 3)", 2.0),
        ("if(n > 4 or x < 5[m], 1, 0)", 0.0),
        ("ceil(x, 3[m]) + floor(x, 3[m]) + round(x, 3[m])", 30.0),
        ("ceil(2.1 / 0.3) + round(2.5)", 10.0),
        ("lookup(t.size, n)", 12.0),
        ("pick(t.n, t.size >= x)", 4.0),
        ("pick(t.n, t.size > lookup(t.size, n))", 6.0),
        ("interpolate(t.size, t.n, 5) + interpolate(t.size, t.n, 4, t.n != 4)", 28.5),
        ("total(t.n * t.size, t.n > 2)", 168.0),
        ("sum(i, 1, n, i * x)", 100.0),
        ("solve(y, 0, x, y^2 == 2[m^2])", std::f64::consts::SQRT_2),
        ("solve(a, 0, 9, a == solve(b, 0, 9, 2 * b == 3 + a))", 3.0),
    ] {
        let found = run(text).unwrap_or_else(|why| panic!("{text}: {why}"));
        assert!((found - expected).abs() <= 1e-6 * f64::abs(expected), "{text} is {found}");
    }
}

#[test]
fn mistakes_and_knife_edges_are_named() {
    for (text, why) in [
        ("x + n * 2[s]", "`x` is in m, but `n * 2[s]` is in s"),
        ("x^(1/3) + 1", "`x^(1/3)` is in m^(1/3), but `1` is a plain number"),
        ("ln(x)", "`x` is in m, where a plain number is needed"),
        ("exp(30[deg])", "is in rad"),
        ("x^n", "its power varies"),
        ("ceil(x)", "a plain number is needed"),
        ("if(x, 1, 2)", "a condition is needed"),
        ("if(n > 1, 1)", "cannot take these arguments"),
        ("'a' == 'b'", "is never 'b'"),
        ("2 x", "an operator is missing before `x`"),
        ("(1 + ", "a value is missing at the end"),
        ("2[furlong]", "not a known unit"),
        ("xx", "not a parameter"),
        ("t.size", "which row"),
        ("1 # é", "has no meaning"),
        (&"(".repeat(100), "too deeply"),
        (&"-".repeat(100), "too deeply"),
        ("sqrt(1 - n)", "has no value"),
        ("max(sqrt(1 - n), 1)", "has no value"),
        ("lookup(t.size, 5)", "finds no row"),
        ("interpolate(t.size, t.n, 7)", "falls outside"),
        ("solve(y, 2, 3, y == 1)", "no root"),
        ("solve(y, -3, 3, y^2 == 1)", "more than one root"),
        ("solve(y, 0, 3, if(y < 1, 0, 2) == 1)", "a jump"),
        ("sum(i, 1, 1e15, i)", "operations"),
        ("if(x > 9.95[m], 1, 2)", "knife edge"),
        ("if(x >= 10[m], 1, 2)", "knife edge"),
        ("pick(t.n, t.size >= 1.195 * x)", "knife edge"),
        ("ceil(x, 4.98[m])", "knife edge"),
    ] {
        let found = run(text).expect_err(text);
        assert!(found.contains(why), "{text}: {found}");
    }
}
