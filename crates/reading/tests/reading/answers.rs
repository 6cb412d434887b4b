use trialrun_core::Rule;
use trialrun_reading::answer::{Outcome, judge, validate};

fn number(expected: &str, rel_tol: Option<f64>, abs_tol: Option<&str>) -> Rule {
    let (expected, abs_tol) = (expected.into(), abs_tol.map(Into::into));
    Rule::Number { file: "a".into(), key: None, expected, rel_tol, abs_tol }
}

fn outcome(rule: &Rule, answer: &str) -> Outcome {
    judge(rule, Some(answer.as_bytes())).unwrap()
}

fn assert_passes(rule: &Rule, answer: &str) {
    let outcome = outcome(rule, answer);
    assert_eq!(outcome.score, 1.0, "{answer}: {}", outcome.detail);
}

fn assert_fails(rule: &Rule, answer: &str, why: &str) {
    let outcome = outcome(rule, answer);
    assert!(outcome.score == 0.0 && outcome.detail.contains(why), "{answer}: {outcome:?}");
}

#[test]
fn one_force_written_many_ways() {
    let rule = number("12.5 kN", None, None);
    for answer in [
        "12.5",
        "\u{feff}12.5 kN\r\n",
        "12.5kN",
        "12,5 kN",
        "+12500 N",
        "12 500 N",
        "12\u{202f}500,0 N",
        "12,500.0 N",
        "12.500,0 N",
        "12,500,000 mN",
        ".0125 MN",
        "0,0125 MN",
        "1.25e4 N",
        "1.25E+04 N",
        "1.25×10^4 N",
        "1.25 x 10⁴ N",
        "1.25*10**4 N",
        "12500 kg·m·s⁻²",
        "12500 kg m s-2",
        "12500 (N)",
        "12.5\u{a0}kilonewtons",
        "The force F1 is 12.5 kN.",
        "**R_2 = 12.5 kN**",
        "12.5 kN (12500 N)",
        "12.5 kN = 12500 N",
        "\"12.5 kN\"",
    ] {
        assert_passes(&rule, answer);
    }
}

#[test]
fn wrong_or_unclear_forces_say_why() {
    let rule = number("12.5 kN", Some(0.01), None);
    for (answer, why) in [
        ("12.7", "off by 0.2 from `12.5 kN`, with 0.125 allowed"),
        ("12.5 N", "off by"),
        ("12.5 [N]", "off by"),
        ("12.5 (N)", "off by"),
        ("**12.5** N", "off by"),
        ("`12.5` N", "off by"),
        ("$12.5$ N", "off by"),
        ("12.5, N", "off by"),
        ("12.5\nN", "off by"),
        ("−12.5 kN", "off by 25"),
        ("12.5 kN·m", "dimension"),
        ("12.5 kN per metre", "dimension"),
        ("12.5 furlongs", "`furlongs` is not a known unit"),
        ("12,500 N", "ambiguous"),
        ("12.5.1", "not one number"),
        ("10\n12.5\n15", "3 numbers"),
        ("12.5, 13", "2 numbers"),
        ("12.5 or 13", "not a known unit"),
        ("12.5-13", "unit"),
        ("±12.5", "sign"),
        ("- 12.5", "sign"),
        ("NaN", "no finite number"),
        ("inf kN", "no finite number"),
        ("1e999", "finite"),
        ("1e308 GN", "off by inf"),
        ("12.5 m^99 m^99", "too large"),
        ("", "no finite number"),
        (&"12.5\n".repeat(1000), "limit"),
    ] {
        assert_fails(&rule, answer, why);
    }
    assert_eq!(judge(&rule, None).unwrap().detail, "a: the file is missing");
}

#[test]
fn conversions_agree_with_known_values() {
    for (expected, answer) in [
        ("1 psi", "6894.757 Pa"),
        ("36 ksi", "248.2113 N/mm²"),
        ("1 kip*ft", "1.355818 kN·m"),
        ("1.355818 Nm", "1 ft-lb"),
        ("2 kNm", "2e6 Nmm"),
        ("1 lb/ft^3", "16.01846 kg/m3"),
        ("1 pcf", "157.0875 N/m³"),
        ("1 in^4", "41.62314 cm⁴"),
        ("1 hp", "745.6999 W"),
        ("1 kWh", "3412.142 Btu"),
        ("1 gpm", "0.0630902 L/s"),
        ("1 acre", "0.4046856 ha"),
        ("60 mph", "96.56064 km/h"),
        ("1 atm", "760 Torr"),
        ("1013.25 mbar", "1 atm"),
        ("1 slug", "14.5939 kg"),
        ("60 rpm", "6.283185 rad/s"),
        ("180°", "3.141593 rad"),
        ("50 Hz", "50 1/s"),
        ("0.25", "25%"),
        ("25 %", "25"),
        ("4.7 kΩ", "4700 V/A"),
        ("10 µF", "1e-5 F"),
        ("100 °C", "212 °F"),
        ("-40 degF", "−40 C"),
        ("20 degC", "293.15 K"),
        ("20 degC", "68 degrees Fahrenheit"),
        ("1 Btu/(h*ft*degF)", "1.730735 W/m·K"),
        ("12e-6 1/K", "12e-6 /°C"),
        ("1000", "10^3"),
        ("2 eV", "2eV"),
    ] {
        assert_passes(&number(expected, Some(1e-6), None), answer);
    }
    assert_fails(&number("1 Hz", None, None), "60 rpm", "dimension");
}

#[test]
fn the_larger_tolerance_counts_and_includes_its_edge() {
    for (rule, inside, outside) in [
        (number("1 m", Some(0.1), Some("1 mm")), "1.1", "1.1000001"),
        (number("0 m", Some(0.1), Some("1 mm")), "-0.001", "0.0011"),
        (number("-5 m", None, Some("0.5")), "-550 cm", "5"),
        (number("20 degC", None, Some("1.8 degF")), "294.15 K", "21.01"),
        (number("0 degC", None, None), "32 °F", "1e-9"),
        (number("1000000000000", None, None), "1e12", "1000000000001"),
    ] {
        assert_passes(&rule, inside);
        assert_fails(&rule, outside, "off by");
    }
}

#[test]
fn keys_pick_from_json() {
    let (file, key) = ("a".to_owned(), Some("b.1.m".to_owned()));
    let json = |value: &str| format!("\u{feff}{{\"b\": [0, {{\"m\": {value}}}]}}");
    let exact =
        |it: &str| Rule::Exact { file: file.clone(), key: key.clone(), expected: it.into() };
    assert_passes(&exact("yes"), &json("\" yes\""));
    assert_passes(&exact("[1, true]"), &json("[1,true]"));
    let rule = Rule::Number { file, key, expected: "2 m".into(), rel_tol: None, abs_tol: None };
    for value in ["2", "\"200 cm\"", r#"{"value": 2000, "unit": "mm"}"#] {
        assert_passes(&rule, &json(value));
    }
    assert_fails(&rule, &json("[2]"), "not a number");
    assert_fails(&rule, &json("NaN"), "not valid JSON");
    assert_fails(&rule, "{\"b\": []}", "no key `b.1.m`");
}

#[test]
fn text_is_compared_after_tidying() {
    let exact = Rule::Exact { file: "a".into(), key: None, expected: "a\nb\n".into() };
    let pattern = Rule::Pattern { file: "a".into(), key: None, regex: r"^a\n\w$".into() };
    for rule in [&exact, &pattern] {
        assert_passes(rule, "\u{feff} a\r\nb\r\n");
    }
    assert_fails(&exact, "a\nB", "found `B` on line 2, expected `b`");
    assert_fails(&pattern, "a\nbb", "does not match");
}

#[test]
fn a_faulty_rule_is_an_error_and_not_a_zero() {
    let pattern = |regex: &str| Rule::Pattern { file: "a".into(), key: None, regex: regex.into() };
    for rule in [
        number("nan", None, None),
        number("1,234", None, None),
        number("1 parsnip", None, None),
        number("1 N/m*s", None, None),
        number("1", Some(5.0), None),
        number("1", Some(f64::NAN), None),
        number("1 m", None, Some("1 s")),
        number("1 m", None, Some("-1")),
        number("12", None, Some("2%")),
        pattern("("),
        pattern(""),
        pattern("(a{1000}){1000}"),
    ] {
        assert!(validate(&rule).unwrap_err().hint.is_some(), "{rule:?}");
        assert!(judge(&rule, None).is_err());
    }
}
