//! What a call does to the work, as far as its tool's name or its command tells.

use regex::regex;
use serde::{Deserialize, Serialize};

use crate::ToolUse;

const EDITORS: &str = "write edit multiedit notebookedit write_file edit_file create_file replace \
    apply_patch patch str_replace_editor str_replace_based_edit_tool";
const READERS: &str = "read read_file read_many_files view view_image grep grep_search glob ls list \
    list_directory search_file_content";
const SHELLS: &str =
    "bash shell sh exec_command shell_command run_shell_command bash_command execute_bash terminal";
const REPLS: &str = "python ipython execute_ipython_cell";

/// Words that stand before a program's name.
const PREFIXES: &str = "sudo env time timeout nohup exec command xargs npx uv poetry run if then else do while ! bash sh";
const CHANGERS: &str = "tee cp mv rm touch patch apply_patch ln truncate install dd";
const LOOKERS: &str = "cat head tail less ls find grep rg wc stat file diff cmp jq od xxd sed awk \
    nl tree test [ [[ sha256sum md5sum git";
const IDLERS: &str = "cd echo printf export set pwd true false exit sleep mkdir chmod source . for \
    fi done which pip pip3 apt apt-get sort uniq tr cut";
const TESTERS: &str = "pytest py.test unittest tox nox jest vitest mocha rspec phpunit ctest bats";
const BUILDERS: &str = "cargo go npm pnpm yarn bun make mvn gradle gradlew dotnet swift deno node";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Act {
    Change,
    Look,
    Run,
    Test,
}

/// The most that an agent did after its last change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checked {
    /// No change was seen.
    #[default]
    Unknown,
    No,
    Looked,
    Ran,
    Tested,
}

impl Checked {
    pub(super) fn of(acts: &[Act]) -> Self {
        let Some(last) = acts.iter().rposition(|it| *it == Act::Change) else {
            return Self::Unknown;
        };
        let level = |act: &Act| match act {
            Act::Change => Self::No,
            Act::Look => Self::Looked,
            Act::Run => Self::Ran,
            Act::Test => Self::Tested,
        };
        acts[last..].iter().map(level).max().unwrap_or_default()
    }

    pub fn did(self) -> Option<bool> {
        (self != Self::Unknown).then_some(self != Self::No)
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

fn argument<'a>(call: &'a ToolUse, names: &str) -> Option<&'a str> {
    call.arguments.iter().find(|it| is_in(names, &it.0)).map(|it| &*it.1)
}

/// What it gives to a shell, if it does.
pub fn command(call: &ToolUse) -> Option<String> {
    let name = call.name.to_lowercase();
    if name == "exec" {
        // Codex's code mode: JavaScript that calls the shell tool.
        let found = regex!(r#"\bcmd"?\s*:\s*("(?:[^"\\]|\\.)*")"#);
        let found = found.captures_iter(argument(call, "input")?);
        let commands = found.filter_map(|it| serde_json::from_str::<String>(&it[1]).ok());
        return commands.reduce(|all, it| format!("{all}\n{it}"));
    }
    let text = argument(call, "command cmd keystrokes").filter(|_| is_in(SHELLS, &name))?;
    Some(match serde_json::from_str::<Vec<String>>(text).as_deref() {
        Ok([_, flag, script]) if flag.ends_with('c') => script.clone(),
        Ok(words) => words.join(" "),
        Err(_) => text.into(),
    })
}

/// In order. A tool that is not known does nothing that can be told.
pub fn of(call: &ToolUse) -> Vec<Act> {
    let name = call.name.to_lowercase();
    let patches =
        name == "exec" && argument(call, "input").is_some_and(|it| it.contains("apply_patch("));
    if let Some(command) = command(call) {
        return patches.then_some(Act::Change).into_iter().chain(of_script(&command)).collect();
    }
    if is_in(READERS, &name) || is_in(EDITORS, &name) && argument(call, "command") == Some("view") {
        vec![Act::Look]
    } else if is_in(EDITORS, &name) || patches {
        vec![Act::Change]
    } else if is_in(REPLS, &name) {
        let code = argument(call, "code").unwrap_or_default();
        // Giving the answer checks nothing.
        let runs = (!code.trim_start().starts_with("FINAL")).then_some(Act::Run);
        Vec::from_iter(if writes(code) { Some(Act::Change) } else { runs })
    } else {
        Vec::new()
    }
}

/// Of code in Python or JavaScript.
fn writes(code: &str) -> bool {
    regex!(
        r#"\bopen\([^\n]*,\s*(?:mode=)?\\?['"][wax]b?\\?['"]|\.write_(?:text|bytes)\(|writeFile"#
    )
    .is_match(code)
}

fn of_script(script: &str) -> Vec<Act> {
    let (mut code, mut end_of_document) = (String::new(), None);
    for line in script.lines() {
        if let Some(end) = end_of_document {
            end_of_document = (line.trim() != end).then_some(end);
            continue;
        }
        let opened = regex!(r#"(?:^|[^<])<<-?\s*['"]?([A-Za-z_]\w*)"#).captures(line);
        end_of_document = opened.and_then(|it| it.get(1)).map(|it| it.as_str());
        code.extend([line, "\n"]);
    }
    let code =
        regex!(r#"(?s)'[^']*'|"(?:[^"\\]|\\.)*"|\\.|(?:^|\s)#[^\n]*"#).replace_all(&code, " _ ");
    let code = regex!(r"[\d&]?>>?\s*(?:/dev/\w+|&\d)|2>>?\s*[^\s;|&]+").replace_all(&code, " ");
    let writes = writes(script);
    let commands = code.split(['\n', ';', '|', '&', '(', ')', '{', '}']);
    let mut acts = Vec::new();
    for command in commands {
        match of_command(command) {
            // What a test prints may be kept in a log.
            Some(Act::Change) if acts.last() == Some(&Act::Test) && command.contains("tee ") => {}
            Some(Act::Run) if writes => acts.push(Act::Change),
            act => acts.extend(act),
        }
    }
    acts
}

fn of_command(command: &str) -> Option<Act> {
    let is_prefix = |it: &&str| {
        is_in(PREFIXES, it)
            || it.contains('=')
            || it.starts_with(|it: char| it == '-' || it.is_ascii_digit())
    };
    let words = command.split_whitespace().skip_while(is_prefix);
    let words = Vec::from_iter(words.map(|it| it.rsplit('/').next().unwrap_or(it)));
    let (&program, rest) = words.split_first()?;
    let first =
        rest.iter().copied().find(|it| !it.starts_with('-') && *it != "run").unwrap_or_default();
    let is_test = |it: &str| {
        is_in(TESTERS, it)
            || regex!(r"^(?:run_?-?)?(?:test|check|verify).*\.\w+$|_test\.\w+$").is_match(it)
    };
    let tests = is_test(program)
        || (program.starts_with("python") || program == "node") && is_test(first)
        || is_in(BUILDERS, program)
            && (is_in("test nextest check", first) || rest.contains(&"--test"));
    let edits = is_in("sed perl", program)
        && rest.iter().any(|it| it.starts_with("-i") || is_in("-pi --in-place", it))
        || program == "git" && is_in("apply checkout restore revert merge", first);
    if tests {
        Some(Act::Test)
    } else if edits || is_in(CHANGERS, program) || command.contains('>') {
        Some(Act::Change)
    } else if is_in(IDLERS, program) || program == "git" && !is_in("diff status show", first) {
        None
    } else {
        Some(if is_in(LOOKERS, program) { Act::Look } else { Act::Run })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(name: &str, argument: &str, value: &str) -> ToolUse {
        ToolUse {
            name: name.into(),
            arguments: vec![(argument.into(), value.into())],
            result: None,
        }
    }

    #[test]
    fn only_what_follows_the_last_change_is_a_check() {
        for (script, checked) in [
            ("ls; grep 'a > b' x 2>/dev/null", Checked::Unknown),
            ("echo 42 >out.txt", Checked::No),
            ("pytest; sed -i s/a/b/ x.py; git commit -am 'run pytest'", Checked::No),
            ("cat >x.py <<'E'\nimport os\npytest\nE\necho done", Checked::No),
            ("python3 -c \"open('x', 'w').write('1')\"", Checked::No),
            ("echo 42 >out.txt && cat out.txt", Checked::Looked),
            ("cp a test_a.py; cat test_a.py", Checked::Looked),
            ("cp a b\npython3 b 2>&1 | tail", Checked::Ran),
            ("rm a; X=1 timeout 60 python -m pytest -q >log 2>&1", Checked::Tested),
            ("touch a; cargo test | tee log", Checked::Tested),
            ("touch a; bash ./run_tests.sh", Checked::Tested),
            ("touch a; npm run test", Checked::Tested),
        ] {
            assert_eq!(Checked::of(&of_script(script)), checked, "{script}");
        }
    }

    #[test]
    fn each_agents_tools_are_known() {
        for (call, act) in [
            (call("Bash", "command", "go test ./..."), Act::Test),
            (call("exec_command", "cmd", "cat a"), Act::Look),
            (call("shell", "command", r#"["bash", "-lc", "rm a"]"#), Act::Change),
            (
                call("exec", "input", r#"text(await tools.exec_command({cmd:"./a \"b\""}))"#),
                Act::Run,
            ),
            (call("exec", "input", "await tools.apply_patch(p)"), Act::Change),
            (call("run_shell_command", "command", "pytest"), Act::Test),
            (call("Edit", "file_path", "a"), Act::Change),
            (call("read_file", "file_path", "a"), Act::Look),
            (call("str_replace_editor", "command", "view"), Act::Look),
            (call("python", "code", "Path('a').write_text('1')"), Act::Change),
        ] {
            assert_eq!(of(&call), [act], "{call:?}");
        }
    }
}
