import functools
import operator
import re
import sys
from enum import Enum

ROW = "[1-9][0-9]{0,4}"
CELL = f"[A-Z]{ROW}"
REFERENCE = rf"\$?[A-Z]\$?{ROW}"
TOKEN = re.compile(rf'"(?:[^"]|"")*"|{REFERENCE}(?::{REFERENCE})?|[0-9]+|#REF|[A-Z]+|\S')
LEVELS = [("=", "<", ">"), ("&",), ("+", "-"), ("*", "/")]
COMPARISONS = {"=": operator.eq, "<": operator.lt, ">": operator.gt}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
Error = Enum("Error", "PARSE VALUE DIV REF CYCLE")


def place(reference):
    name = reference.replace("$", "")
    return int(name[1:]), ord(name[0]) - ord("A")


def corners(token):
    return token.split(":") if re.match(REFERENCE, token) else []


def spans(token):
    axes = zip(*map(place, corners(token)), strict=True)
    return [range(min(it), max(it) + 1) for it in axes]


def need(holds):
    if not holds:
        raise SyntaxError


class Parser:
    def __init__(self, text):
        self.tokens, self.areas = ["", *reversed(TOKEN.findall(text))], []

    def take(self, *wanted):
        return self.tokens.pop() if self.tokens[-1] in wanted else None

    def expression(self, level=0):
        if level == len(LEVELS):
            return ("-", 0, self.expression(level)) if self.take("-") else self.operand()
        tree = self.expression(level + 1)
        while sign := self.take(*LEVELS[level]):
            tree = sign, tree, self.expression(level + 1)
        return tree

    def argument(self):
        if len(corners(self.tokens[-1])) < 2:
            return self.expression()
        self.areas.append(spans(self.tokens.pop()))
        return self.areas[-1]

    def operand(self):
        need(token := self.tokens.pop())
        if token == "(":
            tree = self.expression()
            need(self.take(")"))
            return tree
        if token in ("IF", "SUM", "COUNT"):
            need(self.take("("))
            arguments = [self.argument()]
            while self.take(","):
                arguments.append(self.argument())
            ranges = [isinstance(it, list) for it in arguments]
            need(self.take(")") and (token != "IF" or ranges == [False] * 3))
            need(token != "COUNT" or ranges == [True] or arguments == [Error.REF])
            return token, *arguments
        if len(corners(token)) == 1:
            self.areas.append(spans(token))
            return "cell", place(token)
        if token[0] == '"' and len(token) > 1:
            return token[1:-1].replace('""', '"')
        need(token.isdigit() or token == "#REF")
        return int(token) if token.isdigit() else Error.REF


@functools.cache
def parse(content):
    """The tree, and the areas that it mentions."""
    if content[0] != "=":
        return int(content) if re.fullmatch("-?[0-9]+", content) else content, []
    parser = Parser(content[1:])
    try:
        tree = parser.expression()
        need(parser.tokens == [""])
    except SyntaxError:
        return Error.PARSE, []
    return tree, parser.areas


def filled(rows, columns):
    if len(rows) * len(columns) > len(cells):
        return sorted(it for it in cells if it[0] in rows and it[1] in columns)
    return [(row, column) for row in rows for column in columns if (row, column) in cells]


def combine(sign, a, b):
    if errors := [it for it in (a, b) if isinstance(it, Error)]:
        return errors[0]
    if sign == "&":
        return f"{a}{b}"
    if sign in COMPARISONS and type(a) is type(b):
        return int(COMPARISONS[sign](a, b))
    if isinstance(a, str) or isinstance(b, str):
        return Error.VALUE
    if sign == "/":
        return abs(a) // abs(b) * (1 if a * b > 0 else -1) if b else Error.DIV
    return ARITHMETIC[sign](a, b)


def terms(argument):
    if not isinstance(argument, list):
        return [evaluate(argument)]
    return [values[it] for it in filled(*argument) if not isinstance(values[it], str)]


def evaluate(tree):
    match tree:
        case "cell", cell:
            return values.get(cell, 0)
        case "IF", condition, then, otherwise:
            number = combine("+", 0, evaluate(condition))
            return number if isinstance(number, Error) else evaluate(then if number else otherwise)
        case "SUM", *arguments:
            parts = (it for argument in arguments for it in terms(argument))
            return functools.reduce(functools.partial(combine, "+"), parts, 0)
        case "COUNT", area:
            return area if area is Error.REF else sum(isinstance(it, int) for it in terms(area))
        case sign, a, b:
            return combine(sign, evaluate(a), evaluate(b))
    return tree


def settle(start):
    """Tarjan's algorithm, without recursion, which finishes what a cell needs before the cell."""
    order, low, unsettled, path, looped = {}, {}, [], [], set()

    def enter(cell):
        order[cell] = low[cell] = len(order)
        mentioned = (it for area in parse(cells[cell])[1] for it in filled(*area))
        path.append((cell, mentioned, len(unsettled)))
        unsettled.append(cell)

    enter(start)
    while path:
        cell, mentioned, height = path[-1]
        if (other := next(mentioned, None)) is None:
            path.pop()
            if low[cell] < order[cell]:
                low[path[-1][0]] = min(low[path[-1][0]], low[cell])
            elif len(unsettled) > height + 1 or cell in looped:
                values.update(dict.fromkeys(unsettled[height:], Error.CYCLE))
                del unsettled[height:]
            else:
                values[unsettled.pop()] = evaluate(parse(cells[cell])[0])
        elif other in order and other not in values:
            low[cell] = min(low[cell], order[other])
            looped.add(cell)
        elif other not in values:
            enter(other)


def rewrite(content, move):
    """`move` takes a reference's or range's corners, and gives their new places."""

    def replace(token):
        if not (old := corners(token[0])):
            return token[0]
        new = move(old)
        if not new or not all(1 <= row <= 99999 and 0 <= column < 26 for row, column in new):
            return "#REF"
        return ":".join(
            f"{'$' * (it[0] == '$')}{chr(ord('A') + column)}{'$' * ('$' in it[1:])}{row}"
            for it, (row, column) in zip(old, new, strict=True)
        )

    return TOKEN.sub(replace, content) if parse(content)[1] else content


def shifted(down, across, references):
    return [
        (place(it)[0] + down * ("$" not in it[1:]), place(it)[1] + across * (it[0] != "$"))
        for it in references
    ]


def copied(source, area):
    rows, columns = spans(area)
    result = {it: cells[it] for it in cells if it[0] not in rows or it[1] not in columns}
    for row, column in ((r, c) for r in rows for c in columns if source in cells):
        move = functools.partial(shifted, row - source[0], column - source[1])
        result[row, column] = rewrite(cells[source], move)
    return result


def with_rows_moved(first, change):
    gone = range(first, first - change)

    def moved(row):
        return row if row < first else row + change

    def move(references):
        places = [place(it) for it in references]
        if all(row in gone for row, _ in places):
            return None
        top = min(places)[0]
        return [(first - (r > top) if r in gone else moved(r), c) for r, c in places]

    return {(moved(r), c): rewrite(it, move) for (r, c), it in cells.items() if r not in gone}


def obey(line):
    """Gives the new cells, if it changes them."""
    match line.split(" ", 2):
        case "set", cell, content if re.fullmatch(CELL, cell) and content:
            return cells | {place(cell): content}
        case "clear", cell if re.fullmatch(CELL, cell):
            return {it: cells[it] for it in cells if it != place(cell)}
        case "copy", cell, area if re.fullmatch(f"copy {CELL} {CELL}:{CELL}", line):
            return copied(place(cell), area)
        case verb, row, count if re.fullmatch(f"(insert|delete) {ROW} {ROW}", line):
            return with_rows_moved(int(row), int(count) if verb == "insert" else -int(count))
        case "show", cell if re.fullmatch(CELL, cell):
            print(cells.get(place(cell), ""))
        case "get", cell if re.fullmatch(CELL, cell):
            if place(cell) in cells and place(cell) not in values:
                settle(place(cell))
            value = values.get(place(cell), "")
            print(f"#{value.name}" if isinstance(value, Error) else value)
        case _:
            print("?")


cells, values, past, future = {}, {}, [], []
for line in sys.stdin.read().splitlines():
    source, target = {"undo": (past, future), "redo": (future, past)}.get(line, ([], []))
    if source:
        target.append(cells)
        cells, values = source.pop(), {}
    elif (changed := obey(line)) is not None:
        past.append(cells)
        cells, values, future = changed, {}, []
