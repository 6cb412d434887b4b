# Prints RESULT <tab> NAME for each case of a JUnit report.
BEGIN { RS = "<" }

function attribute(key,    value) {
    if (!match($0, "[ \t\r\n]" key "=(\"[^\"]*\"|'[^']*')")) return ""
    value = substr($0, RSTART + length(key) + 3, RLENGTH - length(key) - 4)
    gsub(/[\t\r\n]/, " ", value)
    gsub(/&lt;/, "<", value); gsub(/&gt;/, ">", value)
    gsub(/&quot;/, "\"", value); gsub(/&apos;/, "'", value); gsub(/&amp;/, "\\&", value)
    return value
}

function finish() {
    if (result != "") print result "\t" name
    result = ""
}

until == "" && /^!\[CDATA\[/ { until = "]]>" }
until == "" && /^!--/ { until = "-->" }
until != "" { if (index($0, until)) until = ""; next }

/^\/?test(case|suite)/ { finish() }
/^testcase[ \t\r\n]/ {
    class = attribute("classname")
    name = (class == "" ? "" : class "::") attribute("name")
    result = attribute("status") ~ /^(notrun|disabled|skipped)$/ ? "skip" : "pass"
}
result != "" && /^(failure|error)[ \t\r\n\/>]/ { result = "fail" }
result == "pass" && /^skipped[ \t\r\n\/>]/ { result = "skip" }
