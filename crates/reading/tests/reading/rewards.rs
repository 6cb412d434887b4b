use trialrun_core::Metrics;
use trialrun_reading::reward::{MAX_BYTES, metrics};

#[test]
fn text_is_one_number_however_it_is_saved() {
    for text in ["0.5", "\u{feff}0.5\r\n", "  .5\n\n", "5e-1", "+0.50"] {
        let expected = Metrics::from([("reward".into(), 0.5)]);
        assert_eq!(metrics(None, Some(text.as_bytes())), Ok(expected), "{text:?}");
    }
}

#[test]
fn json_wins_even_when_broken_and_takes_booleans() {
    let json = "\u{feff}{\"a\": true,\r\n\"b\": false, \"ms\": -12}\r\n";
    let expected = Metrics::from([("a".into(), 1.0), ("b".into(), 0.0), ("ms".into(), -12.0)]);
    assert_eq!(metrics(Some(json.as_bytes()), Some(b"1")), Ok(expected));
    assert!(metrics(Some(b""), Some(b"1")).is_err());
}

#[test]
fn errors_name_the_cause_briefly() {
    let (long, huge) = ("\u{1b}x".repeat(9000), "1".repeat(MAX_BYTES + 1));
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    for (json, txt, cause) in [
        (None, None, "neither"),
        (None, Some(" \n"), "is empty"),
        (None, Some("nan"), "not finite"),
        (None, Some("-inf"), "not finite"),
        (None, Some("1e999"), "not finite"),
        (None, Some("0\n1"), "not one number"),
        (None, Some("0,5"), "not one number"),
        (None, Some(&*long), "more bytes"),
        (None, Some(&*huge), "over the limit"),
        (Some("1"), None, "not a JSON object"),
        (Some("{}"), None, "no metric"),
        (Some(r#"{"a": 1"#), None, "not valid JSON"),
        (Some(r#"{"a": 0}{"a": 1}"#), None, "trailing"),
        (Some(r#"{"a": NaN}"#), None, "NaN is not a finite"),
        (Some(r#"{"a": 1e999}"#), None, "out of range"),
        (Some(r#"{"a": 0, "\u0061": 1}"#), None, "`a` twice"),
        (Some(r#"{"a": {"b": 1}}"#), None, "not a number"),
        (Some(r#"{"a": "1"}"#), None, "not a number"),
        (Some(r#"{"a": null}"#), None, "not a number"),
        (Some(&*deep), None, "recursion"),
    ] {
        let error = metrics(json.map(str::as_bytes), txt.map(str::as_bytes)).unwrap_err();
        assert!(error.message.contains(cause), "{cause}: {error}");
        assert!(error.message.len() < 400 && !error.message.contains(char::is_control));
        assert!(error.hint.is_some());
    }
}
