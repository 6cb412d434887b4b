#!/usr/bin/env python3
"""Fails if a crate's code embeds a file that is not in the crate's own folder.

usage: embedded-files.py CRATE...
"""

import re
import sys
from pathlib import Path

EMBEDS = re.compile(r'(?:include(?:_str|_bytes)?!\(\s*|#\[path = )"([^"]+)"')


def main(crates: list[Path]) -> int:
    embedded = [
        (crate, code, (code.parent / name).resolve())
        for crate in crates
        for code in crate.glob("src/**/*.rs")
        for name in EMBEDS.findall(code.read_text())
    ]
    missing = [it for it in embedded if not (it[2].is_relative_to(it[0]) and it[2].is_file())]
    for _, code, file in missing:
        print(f"{code} embeds {file}, which its package does not hold", file=sys.stderr)
    print(f"{len(embedded) - len(missing)} of {len(embedded)} embedded files are packaged")
    return 0 if embedded and not missing else 1


if __name__ == "__main__":
    sys.exit(main([Path(it).resolve() for it in sys.argv[1:]]))
