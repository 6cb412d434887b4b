use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trialrun_core::Rule;
use trialrun_reading::{answer, claim, report, reward, rubric};

/// Fragments of every format, separated by `|`.
const PIECES: &str = "1|0|10|234|.|,|-|−|e|×|^|**|²|⁻|(|)|[|]|{|}|/|·| | |\u{202f}|\n|\r\n|    |kN|°C|\
    é|完|\"|`|```|#|\\|ok|not ok|1..|---|...|# Subtest: |Bail out!|<testsuite>|<testcase name='|'>|\
    </testcase>|<error>|&|;|\"score\":|not|done|?|\u{feff}|\0";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn readers_survive_any_text(
        pieces in prop::collection::vec(prop::sample::select(PIECES.split('|').collect::<Vec<_>>()), 0..24),
    ) {
        let text = pieces.concat();
        let bytes = text.as_bytes();
        for metrics in [reward::metrics(Some(bytes), None), reward::metrics(None, Some(bytes))] {
            prop_assert!(metrics.unwrap_or_default().values().all(|value| value.is_finite()));
        }
        for (name, start) in [("a.tap", ""), ("a.json", ""), ("a.xml", "<testsuite>")] {
            report::checks(name, format!("{start}{text}").as_bytes());
        }
        let rule = |expected: &str| Rule::Number {
            file: "a".into(),
            key: None,
            expected: expected.into(),
            rel_tol: None,
            abs_tol: None,
        };
        prop_assert_eq!(answer::judge(&rule("77 kN"), Some(bytes)).unwrap().score, 0.0);
        prop_assert_eq!(answer::validate(&rule(&text)).is_ok(), answer::judge(&rule(&text), None).is_ok());
        prop_assert!(rubric::grade(&text).map_or(true, |grade| (0.0..=1.0).contains(&grade.score)));
        claim::by_rules(&text);
    }
}
