# Prints a Rust file without its top-level `#[cfg(test)]` modules.
inside { inside = $0 !~ /^}\r?$/; next }
held != "" && /^(pub(\([a-z]+\))? )?mod [A-Za-z0-9_]+( \{|;)\r?$/ { held = ""; inside = /\{/; next }
held != "" { print held; held = "" }
/^#\[cfg\(test\)\]\r?$/ { held = $0; next }
{ print }
