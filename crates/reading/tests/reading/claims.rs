use trialrun_core::Claim;
use trialrun_reading::claim::{by_rules, from_reply, prompt};

const ORDER: [Claim; 3] = [Claim::Success, Claim::Failure, Claim::Unclear];

/// Rows are labels and columns are readings. Each message follows a line `=== LABEL`.
fn confusion(set: &str, show_misses: bool) -> [[usize; 3]; 3] {
    let index = |claim| ORDER.iter().position(|it| *it == claim).unwrap();
    let mut matrix = [[0; 3]; 3];
    for entry in set.split("\n=== ").skip(1) {
        let (label, message) = entry.split_once('\n').unwrap_or((entry, ""));
        let (label, read) = (from_reply(label).unwrap(), by_rules(message));
        if show_misses && label != read {
            println!("{label:?} read as {read:?}: {message}");
        }
        matrix[index(label)][index(read)] += 1;
    }
    matrix
}

#[test]
fn development_set() {
    let matrix = confusion(include_str!("../claims/development.txt"), true);
    assert_eq!(matrix, [[152, 4, 3], [2, 117, 0], [7, 1, 85]]);
}

/// `docs/claims.md` states these figures. The misses stay hidden, so that nobody tunes on them.
#[test]
fn held_out_set() {
    let matrix = confusion(include_str!("../claims/held-out.txt"), false);
    println!("{matrix:?}");
    assert_eq!(matrix, [[42, 3, 7], [7, 28, 3], [9, 2, 19]]);
}

#[test]
fn a_long_message_is_read_at_its_ends() {
    let log = "é tests failed\n".repeat(100_000);
    let message = format!("Output:\n```\n{log}```\n{}All tests pass.", "Note.\n".repeat(2000));
    assert_eq!(by_rules(&message), Claim::Success);
    assert!(prompt(&message).user.len() < 9000);
}

#[test]
fn replies() {
    for (reply, expected) in [
        ("```json\n{\"claim\": \"failure\"}\n```", Some(Claim::Failure)),
        ("**Success.**", Some(Claim::Success)),
        ("not success", None),
        (r#"{"claim": "success"} {"claim": "failure"}"#, None),
        (r#"{"claim": 1}"#, None),
    ] {
        assert_eq!(from_reply(reply), expected, "{reply}");
    }
}
