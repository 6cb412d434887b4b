//! A worker's secrets stay on it.

use std::fs;

use data_encoding::BASE64;
use serde_json::Value;
use trialrun_scripted::{Answer, Server};

use super::{Servers, Worker, machine, submitter, task};
use crate::runs::{column, solving};

const KEY: &str = "sk-not-a-key-5f1c9a7e3b";
const VARIABLE: &str = "a-workers-own-d41d8cd98f";

/// The bytes, and all that can be had from them as JSON, base64 or zstd, at any depth.
fn unpack(bytes: Vec<u8>, found: &mut Vec<u8>) {
    fn strings(value: Value, found: &mut Vec<u8>) {
        match value {
            Value::String(text) => {
                BASE64.decode(text.as_bytes()).into_iter().for_each(|it| unpack(it, found))
            }
            Value::Array(items) => items.into_iter().for_each(|it| strings(it, found)),
            Value::Object(fields) => fields.into_iter().for_each(|it| strings(it.1, found)),
            _ => {}
        }
    }
    let frames = bytes.windows(4).enumerate().filter(|it| it.1 == [0x28, 0xb5, 0x2f, 0xfd]);
    for (start, _) in frames {
        let mut inner = Vec::new();
        // Whatever follows a frame is an error, and what came before it is kept.
        let _ = zstd::stream::copy_decode(&bytes[start..], &mut inner);
        unpack(inner, found);
    }
    serde_json::from_slice(&bytes).into_iter().for_each(|it| strings(it, found));
    found.extend(bytes);
}

#[test]
fn no_key_is_in_the_workflows_history_or_the_bucket() {
    let Some(servers) = Servers::start() else { return };
    let project = submitter(&servers);
    task(&project, "t").set("environment.env = { MINE = '${MINE}' }");
    // As some providers do, it repeats a key that it refuses.
    let model = Server::start(|request| match (&*request.model, request.tool_results.len()) {
        ("refusing", _) => {
            Answer::error(401, &[], format!("Wrong key: {}", request.headers["authorization"]))
        }
        (_, 0) => Answer::shell(request, "echo 42 >/app/out.txt; env; echo printed-$((6 * 7))"),
        _ => solving(request),
    });
    let machine = machine(&servers).env("TRIALRUN_BASE_URL", model.url());
    let machine = machine.env("OPENAI_API_KEY", KEY).env("MINE", VARIABLE);
    let machine = machine.env("TRIALRUN_ALLOW_ENV", "MINE");
    let _a = Worker::start(&machine, "a", 2);
    // The submitter needs neither, but often has them.
    let project = project.env("OPENAI_API_KEY", KEY).env("MINE", VARIABLE);
    let line = "run tasks -a tool-loop -m openai/m -m openai/refusing --allow-env MINE -r 0";
    let results = project.json(&format!("{line} --name a-named-run"), 3);
    assert_eq!(column(&results, "status"), ["scored", "fault"]);
    let requests = model.requests();
    assert!(requests.iter().all(|it| it.headers["authorization"].ends_with(KEY)));
    assert!(requests.iter().any(|it| it.tool_results.concat().contains("MINE=")));

    servers.wait_until_idle();
    let (mut history, mut bucket) = (Vec::new(), Vec::new());
    servers.histories().iter().for_each(|it| unpack(it.to_string().into(), &mut history));
    servers.keys().iter().for_each(|it| unpack(servers.get(it), &mut bucket));
    // Heartbeats are in no history.
    let database = fs::read(servers.folder.join("temporal.db")).unwrap();
    let places = [
        (history, &["a-named-run"][..]),
        (database, &["a-named-run"]),
        (bucket, &["printed-42", "Wrong key", "MINE="]),
    ];
    for (bytes, expected) in places {
        let text = String::from_utf8_lossy(&bytes);
        expected.iter().for_each(|it| assert!(text.contains(it), "the dump lacks `{it}`"));
        for secret in [KEY, VARIABLE, &servers.env["AWS_SECRET_ACCESS_KEY"]] {
            assert!(!text.contains(secret), "{secret} is beside {expected:?}");
        }
    }
}
