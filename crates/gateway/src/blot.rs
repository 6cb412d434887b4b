//! Keeps secrets that the agent was given out of the recording.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::answer::event_of;

/// Replaces each secret in a text by as many bytes of ASCII.
pub type Blot = Arc<dyn Fn(String) -> String + Send + Sync>;

/// A model streams its words in pieces, so the strings at each place in the events are joined,
/// blotted and cut apart again. Events that hold no part of a secret stay as they came.
pub(crate) fn blot_events(stream: String, blot: &Blot) -> String {
    let stream = blot(stream);
    let lines: Vec<_> = stream.split_inclusive('\n').collect();
    let mut events: Vec<_> = lines.iter().map(|line| event_of(line)).collect();
    let mut changed = vec![false; lines.len()];
    let mut places = BTreeMap::new();
    for (line, event) in events.iter_mut().enumerate() {
        event.iter_mut().for_each(|event| gather(event, String::new(), line, &mut places));
    }
    for pieces in places.into_values() {
        let whole = blot(pieces.iter().map(|piece| piece.1.as_str()).collect());
        let mut start = 0;
        for (line, piece) in pieces {
            let blotted = whole.get(start..start + piece.len()).unwrap_or_default();
            start += piece.len();
            changed[line] |= blotted != piece;
            *piece = blotted.to_owned();
        }
    }
    let rewritten = events.iter().zip(changed).zip(lines).map(|((event, changed), line)| {
        event.as_ref().filter(|_| changed).map_or_else(|| line.into(), |it| format!("data: {it}\n"))
    });
    rewritten.collect()
}

type Places<'a> = BTreeMap<String, Vec<(usize, &'a mut String)>>;

fn gather<'a>(value: &'a mut Value, place: String, line: usize, places: &mut Places<'a>) {
    match value {
        Value::String(text) => places.entry(place).or_default().push((line, text)),
        Value::Array(items) => {
            items.iter_mut().for_each(|it| gather(it, place.clone(), line, places))
        }
        Value::Object(fields) => {
            fields
                .iter_mut()
                .for_each(|(key, it)| gather(it, format!("{place}.{key}"), line, places));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_spans_events_is_blotted_out() {
        let blot: Blot = Arc::new(|text| text.replace("hunter2", "*******"));
        let stream = |pieces: [&str; 3]| {
            pieces.map(|it| format!("event: a\ndata: {{\"delta\":\"{it}\"}}\n\n")).concat()
        };
        let blotted = blot_events(stream(["é hun", "te", "r2 hunt"]), &blot);
        assert_eq!(blotted, stream(["é ***", "**", "** hunt"]));
    }
}
