"""Evaluation is by generators, which yield the evaluations they need to a loop with a stack."""

import operator
import re
import sys
from collections import ChainMap
from dataclasses import dataclass

TOKEN = re.compile(r'\s+|;.*|([()]|"(?:[^"\\]|\\[n"\\])*"|[^\s()";]+|")')
CONSTANTS = {"true": True, "false": False, "nil": None}


class Name(str):
    pass


class Unwind(Exception):
    """Plain, it is the closing of a coroutine."""


class Throw(Unwind):
    pass


class Return(Unwind):
    pass


@dataclass(eq=False)
class Function:
    names: list
    body: list
    scope: ChainMap


@dataclass(eq=False)
class Builtin:
    kinds: tuple | None
    run: object


class Coroutine:
    def __init__(self, function):
        self.function, self.stack, self.blocks = function, [], set()
        self.status, self.depth, self.is_closing = "suspended", 0, False


def need(holds, error):
    if not holds:
        raise Throw(error)


def read(text):
    forms = [[]]
    for token in filter(None, TOKEN.findall(text)):
        need(token != '"', "syntax")
        if token == "(":
            forms.append([])
        elif token == ")":
            need(len(forms) > 1, "syntax")
            need(forms[-1] or forms[-2] in (["fn"], ["let"]), "syntax")
            forms[-2].append(forms.pop())
        elif token[0] == '"':
            forms[-1].append(re.sub(r"\\(.)", lambda it: it[1].replace("n", "\n"), token[1:-1]))
        elif re.fullmatch("-?[0-9]+", token):
            forms[-1].append(int(token))
        else:
            forms[-1].append(CONSTANTS.get(token, Name(token)))
    need(len(forms) == 1, "syntax")
    return forms[0]


def show(value):
    if isinstance(value, list):
        return f"[{' '.join(map(show, value))}]"
    if isinstance(value, int):
        return str(value).lower()
    words = {type(None): "nil", Coroutine: "<coroutine>", str: value}
    return words.get(type(value), "<fn>")


def is_true(value):
    return value is not None and value is not False


def equal(a, b):
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(equal, a, b))
    return type(a) is type(b) and a == b


def holder(scope, name):
    for bindings in scope.maps:
        if name in bindings:
            return bindings
    raise Throw("unbound")


def sequence(body, scope, tail=False):
    for form in body[:-1]:
        yield evaluate(form, scope)
    return (yield evaluate(body[-1], scope, tail)) if body else None


def evaluate(form, scope, tail=False):
    """In tail position, a call is not made but given back as a tuple."""
    if isinstance(form, Name):
        return holder(scope, form)[form]
    if not isinstance(form, list):
        return form
    match form if isinstance(form[0], Name) else None:
        case "def", name, value:
            scope[name] = yield evaluate(value, scope)
        case "set", name, value:
            value = yield evaluate(value, scope)
            holder(scope, name)[name] = value
        case "if", condition, then, *otherwise:
            branch = [then] if is_true((yield evaluate(condition, scope))) else otherwise
            return (yield sequence(branch, scope, tail))
        case "do", *body:
            return (yield sequence(body, scope, tail))
        case "let", pairs, *body:
            definitions = [[Name("def"), *pair] for pair in pairs]
            return (yield sequence(definitions + body, scope.new_child(), tail))
        case "fn", names, *body:
            return Function(names, body, scope)
        case "while", condition, *body:
            while is_true((yield evaluate(condition, scope))):
                yield sequence(body, scope.new_child())
        case ("and" | "or") as word, *parts:
            for part in parts[:-1]:
                if is_true(value := (yield evaluate(part, scope))) == (word == "or"):
                    return value
            return (yield sequence(parts[-1:] or [word == "and" or None], scope, tail))
        case "try", attempt, name, *body:
            try:
                return (yield evaluate(attempt, scope))
            except Throw as thrown:
                scope = scope.new_child({name: thrown.args[0]})
            return (yield sequence(body, scope))
        case "finally", attempt, *body:
            try:
                value = yield evaluate(attempt, scope)
            except Unwind:
                yield sequence(body, scope)
                raise
            yield sequence(body, scope)
            return value
        case "block", label, *body:
            block, blocks = object(), running[-1].blocks
            blocks.add(block)
            try:
                return (yield sequence(body, scope.new_child({("label", label): block})))
            except Return as leaving:
                if leaving.args[0] is not block:
                    raise
                return leaving.args[1]
            finally:
                blocks.remove(block)
        case "return", label, value:
            block, value = scope.get(("label", label)), (yield evaluate(value, scope))
            need(block in running[-1].blocks, "escape")
            raise Return(block, value)
        case _:
            parts = []
            for part in form:
                parts.append((yield evaluate(part, scope)))
            return tuple(parts) if tail else (yield call(tuple(parts)))


def call(value):
    coroutine = running[-1]
    while isinstance(value, tuple):
        function, *arguments = value
        need(isinstance(function, Function | Builtin), "type")
        if isinstance(function, Builtin):
            if function.kinds:
                need(len(arguments) == len(function.kinds), "arity")
                pairs = zip(arguments, function.kinds, strict=True)
                need(all(not kinds or type(it) in kinds for it, kinds in pairs), "type")
            if function.run:
                return function.run(*arguments)
            need(len(running) > 1 and not coroutine.is_closing, "coroutine")
            return (yield arguments)
        need(len(arguments) == len(function.names), "arity")
        need(coroutine.depth < 10_000, "depth")
        scope = function.scope.new_child(dict(zip(function.names, arguments, strict=True)))
        coroutine.depth += 1
        try:
            value = yield sequence(function.body, scope, True)
        finally:
            coroutine.depth -= 1
    return value


def drive(coroutine, value=None, error=None):
    stack, coroutine.status = coroutine.stack, "running"
    running.append(coroutine)
    while stack:
        try:
            step = stack[-1].throw(error) if error else stack[-1].send(value)
        except StopIteration as end:
            value, error = end.value, None
            stack.pop()
        except Unwind as unwind:
            error = unwind.with_traceback(None)
            stack.pop()
        else:
            value = error = None
            if isinstance(step, list):
                [value] = step
                break
            stack.append(step)
    running.pop().status = "suspended" if stack else "done"
    if isinstance(error, Throw):
        raise error
    return value


def resume(coroutine, value):
    need(coroutine.status == "suspended", "coroutine")
    if coroutine.stack:
        return drive(coroutine, value)
    coroutine.stack.append(call((coroutine.function, value)))
    return drive(coroutine)


def close(coroutine):
    need(coroutine.status != "running", "coroutine")
    coroutine.is_closing = True
    drive(coroutine, error=Unwind())


def get(items, index):
    need(0 <= index < len(items), "index")
    return items[index]


def arithmetic(operation):
    def run(a, b):
        need(b or operation not in (operator.floordiv, operator.mod), "zero")
        return (operation(a, b) + 2**63) % 2**64 - 2**63

    return Builtin((INTEGER, INTEGER), run)


ANY, INTEGER, ITEMS, COROUTINE = (), (int,), (list, str), (Coroutine,)
BUILTINS = {
    "+": arithmetic(operator.add),
    "-": arithmetic(operator.sub),
    "*": arithmetic(operator.mul),
    "/": arithmetic(operator.floordiv),
    "%": arithmetic(operator.mod),
    "<": Builtin((INTEGER, INTEGER), operator.lt),
    "=": Builtin((ANY, ANY), equal),
    "not": Builtin((ANY,), lambda it: not is_true(it)),
    "list": Builtin(None, lambda *items: list(items)),
    "len": Builtin((ITEMS,), len),
    "get": Builtin((ITEMS, INTEGER), get),
    "push": Builtin(((list,), ANY), list.append),
    "str": Builtin(None, lambda *items: "".join(map(show, items))),
    "print": Builtin(None, lambda *items: print(*map(show, items))),
    "throw": Builtin((ANY,), lambda it: need(False, it)),
    "coroutine": Builtin(((Function, Builtin),), Coroutine),
    "resume": Builtin((COROUTINE, ANY), resume),
    "yield": Builtin((ANY,), None),
    "status": Builtin((COROUTINE,), lambda it: it.status),
    "close": Builtin((COROUTINE,), close),
}
running, main = [], Coroutine(None)
try:
    main.stack.append(sequence(read(sys.stdin.read()), ChainMap(BUILTINS)))
    drive(main)
except Throw as thrown:
    print("error:", show(thrown.args[0]))
