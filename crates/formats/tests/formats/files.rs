use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use trialrun_formats::load_embedded_task;

use crate::{Fixture, PLAIN, assert_one};

#[test]
fn disk_and_memory_give_the_same_digests() {
    let long = format!("tests/{}/a.txt", "deep/".repeat(30).trim_end_matches('/'));
    let mut files = vec![("tests/a/b", &b"1"[..]), ("tests/a.b", b"2"), (&long, b"3")];
    files.extend(PLAIN.iter().filter(|(name, _)| !name.ends_with("Dockerfile")));
    files.push(("environment/Dockerfile", b"FROM a\nCOPY . .\n"));
    let fixture = files.iter().fold(Fixture::empty(), |it, (name, bytes)| it.with(name, bytes));
    fs::set_permissions(fixture.root.join("tests/a.b"), Permissions::from_mode(0o600)).unwrap();
    let embedded = load_embedded_task("builtin:set/demo", &files, &fixture.blobs).unwrap();
    let on_disk = fixture.one();
    assert_eq!((&*embedded.name, &*embedded.source), ("demo", "builtin:set/demo"));
    assert_eq!(embedded.digest(), on_disk.digest());
    assert_eq!(embedded.judge.digest(), on_disk.judge.digest());
    assert_eq!(embedded.solution, on_disk.solution);
}

#[test]
fn a_task_saved_on_windows_is_the_same_task() {
    let windows = PLAIN.iter().fold(Fixture::empty(), |it, (name, bytes)| {
        it.with(name, format!("\u{feff}{}", str::from_utf8(bytes).unwrap().replace('\n', "\r\n")))
    });
    let (task, plain) = (windows.one(), Fixture::task("").one());
    assert_eq!(task.digest(), plain.digest());
    assert_eq!((task.judge, task.solution), (plain.judge, plain.solution));
    let with_data = windows.with("tests/expected.txt", "42\r\n");
    assert_one(&with_data.warnings(), "tests/expected.txt", "Windows line ends");
}

#[test]
fn only_scripts_are_changed() {
    let fixture = Fixture::task("")
        .with("tests/data.csv", "\u{feff}a\r\n")
        .with("tests/installer.sh", "#!/bin/sh\n\0\r\n")
        .with("tests/lib.rs", "#![no_std]\r\n")
        .with("tests/tool", "\u{feff}#!/bin/sh\r\n")
        .with("tests/test.sh", "a\n");
    let expected = [
        "data.csv 644 \u{feff}a\r\n",
        "installer.sh 755 #!/bin/sh\n\0\r\n",
        "lib.rs 644 #![no_std]\r\n",
        "test.sh 755 a\n",
        "tool 755 #!/bin/sh\n",
    ];
    assert_eq!(fixture.unpack(fixture.one().judge.files), expected);
}

#[test]
fn files_longer_than_the_sniffed_head_arrive_whole() {
    let text = "0123456789\r\n".repeat(2000);
    let fixture = Fixture::task("").with("tests/data", &text).with("tests/test.sh", &text);
    let expected = [format!("data 644 {text}"), format!("test.sh 755 {}", text.replace('\r', ""))];
    assert_eq!(fixture.unpack(fixture.one().judge.files), expected);
}

#[test]
fn a_script_that_cannot_grade_is_refused() {
    Fixture::task("").with("tests/test.sh", "\n").fails("tests/test.sh", "empty");
    Fixture::task("").with("tests/test.sh", b"\xff\xfe#\0!\0").fails("tests/test.sh:1", "UTF-8");
}

#[test]
fn bare_carriage_returns_are_named() {
    for (name, _) in PLAIN {
        let fixture = Fixture::task("").with(name, "# a\r# b\r");
        fixture.fails(&format!("{name}:1"), "carriage return");
    }
}

#[test]
fn solve_py_is_an_entry_point() {
    let fixture = Fixture::task("").without("solution/solve.sh").with("solution/solve.py", "1\r\n");
    let solution = fixture.one().solution.unwrap();
    assert_eq!(solution.entry, "solve.py");
    assert_eq!(fixture.unpack(Some(solution.files)), ["solve.py 755 1\n"]);
}

#[test]
fn clutter_and_ignored_files_stay_out() {
    let names = ["tests/.git/HEAD", "tests/__pycache__/a", "tests/.DS_Store", "tests/a/b.log"];
    let fixture = (names.iter().fold(Fixture::task(""), |it, name| it.with(name, "")))
        .with(".harborignore", "*.log\n/tests/notes/\n")
        .with("tests/notes/a", "")
        .with("environment/Dockerfile", "FROM a\nCOPY . .")
        .with("environment/repo/.git/HEAD", "")
        .with("environment/x.log", "");
    let task = fixture.one();
    assert_eq!(fixture.names(task.judge.files), ["a", "test.sh"]);
    let workspace = ["Dockerfile", "repo", "repo/.git", "repo/.git/HEAD", "x.log"];
    assert_eq!(fixture.names(task.environment.image.context), workspace);
    fixture.with(".harborignore", "*.sh").fails("tests/test.sh", ".harborignore");
}

#[test]
fn links_are_kept_inside_a_folder_and_copied_across_the_task() {
    let fixture = Fixture::task("")
        .with("environment/data/a", "1")
        .with("tests/run", "x")
        .without("tests/test.sh")
        .with_link("tests/test.sh", "run")
        .with_link("tests/alias", "./run")
        .with_link("tests/data", "../environment/data");
    let expected =
        ["alias 755 -> ./run", "data 755 ", "data/a 644 1", "run 644 x", "test.sh 755 x"];
    assert_eq!(fixture.unpack(fixture.one().judge.files), expected);
}

#[test]
fn links_lead_nowhere_outside() {
    let task = || Fixture::task("").with("../outside", "x");
    task().with_link("tests/a", "../../outside").fails("tests/a", "leads outside");
    task().with_link("tests/a", "../../missing").fails("tests/a", "leads nowhere");
    let chained = task().with_link("tests/here", ".").with_link("tests/a", "here/../../outside");
    chained.fails("tests/a", "leads outside");
    task().with_link("tests/up", "..").fails("tests/up", "another link");
    let instruction = task().without("instruction.md").with_link("instruction.md", "../outside");
    instruction.fails("instruction.md", "leads outside");
    let copying = task().with("environment/Dockerfile", "FROM a\nCOPY . .");
    copying.with_link("environment/a", "../tests").fails("environment/a", "show the agent");
}

#[test]
fn special_files_are_refused() {
    let fixture = Fixture::task("");
    let _socket = UnixListener::bind(fixture.root.join("tests/s")).unwrap();
    fixture.fails("tests/s", "socket");
}

#[test]
fn a_store_is_never_packed_whatever_its_name() {
    let fixture = Fixture::task("")
        .with("solution/results/ledger.sqlite", "")
        .with("solution/results/locks/run", "")
        .with("solution/books/ledger.sqlite", "");
    let packed = fixture.names(fixture.one().solution.map(|it| it.files));
    assert_eq!(packed, ["books", "books/ledger.sqlite", "solve.sh"]);
    let linked = fixture.with_link("tests/copy", "../solution/results/ledger.sqlite");
    linked.fails("tests/copy", "would show");
    let within = Fixture::task("").with("tests/ledger.sqlite", "").with("tests/blobs/a", "");
    within.fails("tests", "also a trialrun store");
}
