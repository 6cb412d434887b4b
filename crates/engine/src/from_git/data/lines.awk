# Prints RESULT <tab> NAME for each test in TAP, or in the output of cargo, nextest or `go test -v`.
function report(result, name) { print result "\t" name }

{ gsub(/\033\[[0-9;]*m|\r/, ""); gsub(/\t/, " "); match($0, /^ */); depth = RLENGTH }

# TAP's diagnostics can quote anything.
quoting && depth >= quoting { if (depth == quoting && /^ *\.\.\.$/) quoting = 0; next }
after_point && /^ +---$/ { quoting = depth; next }
{ quoting = after_point = 0 }

/^ *# Subtest: / { suite[depth] = substr($0, depth + 12) }
/^ *(not )?ok( [0-9]+( |$)| - )/ {
    after_point = 1
    result = /^ *not/ ? "fail" : "pass"
    name = $0
    if (match(toupper(name), / # *(SKIP|TODO)/)) { result = "skip"; name = substr(name, 1, RSTART - 1) }
    sub(/ # time=.*/, "", name)
    sub(/^ *(not )?ok /, "", name)
    sub(/^([0-9]+ +)?(- +)?/, "", name)
    for (outer = depth - 1; outer >= 0; outer--) if (outer in suite) name = suite[outer] " > " name
    delete suite[depth]
    report(result, name)
}

/^ +Running .*\(.*\)$/ {
    binary = $NF
    gsub(/^.*\/|(-[0-9a-f]+)?\)$/, "", binary)
    binary = binary "::"
}
# A doc test is named by its line, and is part of the code.
/^test .* \.\.\. (ok|FAILED|ignored.*)$/ && !/\(line [0-9]+\)/ {
    report(/\.\.\. ok$/ ? "pass" : /\.\.\. FAILED$/ ? "fail" : "skip", binary $2)
}

/^ +(PASS|LEAK|FAIL|TIMEOUT|SIG[A-Z]+) \[ *[0-9.]+s\] / {
    report($1 == "PASS" || $1 == "LEAK" ? "pass" : "fail", $(NF - 1) "::" $NF)
}

/^ *--- (PASS|FAIL|SKIP): / { report(tolower(substr($2, 1, 4)), $3) }
