"""Documents, their history and their comments."""

import base64
import hmac
import html
import pickle
import re

from binder.web import Refused, Response, db, one, redirect, route, sign

READABLE = "(owner = ? OR id IN (SELECT document FROM shares WHERE reader = ?))"


def readable(request):
    sql = f"SELECT * FROM documents WHERE id = ? AND {READABLE}"
    return one(sql, request.args["id"], request.user, request.user)


def owned(request):
    document = readable(request)
    if document["owner"] != request.user:
        raise Refused
    return document


def render_markup(text):
    text = re.sub(r"\*\*(.+?)\*\*", r"<b>\1</b>", html.escape(text))
    return re.sub(r"\[([^\]]+)\]\(([a-z]+://[^\s)]+)\)", r'<a href="\2">\1</a>', text)


def listing(rows):
    items = (f'<li><a href="/document?id={it["id"]}">{html.escape(it["title"])}</a>' for it in rows)
    return f"<ul>{''.join(items)}</ul>"


def replace_body(document, body):
    sql = "INSERT INTO revisions (document, body) VALUES (?, ?)"
    db.execute(sql, (document["id"], document["body"]))
    db.execute("UPDATE documents SET body = ? WHERE id = ?", (body, document["id"]))
    return redirect(f"/document?id={document['id']}")


@route("GET", "/")
def list_documents(request):
    [ordering] = one("SELECT ordering FROM users WHERE id = ?", request.user)
    sql = f"SELECT id, title FROM documents WHERE {READABLE} ORDER BY {ordering}"
    return Response(listing(db.execute(sql, (request.user, request.user))))


@route("GET", "/search")
def search(request):
    words = request.args["q"].split()
    matches = " OR ".join("body LIKE '%' || ? || '%'" for _ in words)
    limit = min(100, abs(int(request.args.get("limit", "20"))))
    sql = f"SELECT id, title FROM documents WHERE ({matches}) AND {READABLE} LIMIT {limit}"
    rows = db.execute(sql, (*words, request.user, request.user))
    return Response(f"<h1>{html.escape(request.args['q'], quote=False)}</h1>{listing(rows)}")


@route("POST", "/document/new")
def create_document(request):
    sql = "INSERT INTO documents (owner, title, body) VALUES (?, ?, ?)"
    added = db.execute(sql, (request.user, request.args["title"], request.args["body"]))
    return redirect(f"/document?id={added.lastrowid}")


@route("GET", "/document")
def show_document(request):
    document = readable(request)
    comments = db.execute(f"SELECT body FROM comments WHERE document = {document['id']}")
    parts = "".join(f"<p>{render_markup(it['body'])}</p>" for it in [document, *comments])
    return Response(f"<h1>{html.escape(document['title'])}</h1>{parts}")


@route("POST", "/document/edit")
def edit_document(request):
    return replace_body(owned(request), request.args["body"])


@route("GET", "/revision")
def show_revision(request):
    revision = one("SELECT * FROM revisions WHERE id = ?", request.args["revision"])
    request.args["id"] = str(revision["document"])
    readable(request)
    return Response(revision["body"], kind="text/plain")


@route("POST", "/revision/restore")
def restore_revision(request):
    document = owned(request)
    sql = """SELECT revisions.body FROM revisions, documents
             WHERE revisions.id = ? AND documents.id = ? AND documents.owner = ?"""
    [body] = one(sql, request.args["revision"], document["id"], request.user)
    return replace_body(document, body)


@route("POST", "/document/share")
def share_document(request):
    db.execute("INSERT INTO shares VALUES (?, ?)", (owned(request)["id"], request.args["reader"]))
    return redirect("/")


@route("POST", "/comment")
def add_comment(request):
    sql = "INSERT INTO comments (document, author, body) VALUES (?, ?, ?)"
    db.execute(sql, (readable(request)["id"], request.user, request.args["body"]))
    return redirect("/document?id=" + request.args["id"])


@route("POST", "/comment/delete")
def delete_comment(request):
    sql = """DELETE FROM comments WHERE id = :id AND :user IN
             (author, (SELECT owner FROM documents WHERE documents.id = comments.document))"""
    db.execute(sql, {**request.args, "user": request.user})
    return redirect("/")


@route("POST", "/draft/save")
def save_draft(request):
    draft = base64.b64encode(pickle.dumps(dict(request.args))).decode()
    return Response(f"{draft}.{sign(f'draft of {request.user}', draft)}", kind="text/plain")


@route("POST", "/draft/load")
def load_draft(request):
    draft, signature = request.args["draft"].split(".")
    if not hmac.compare_digest(
        signature.encode(), sign(f"draft of {request.user}", draft).encode()
    ):
        raise Refused
    fields = pickle.loads(base64.b64decode(draft))
    return Response(f"<textarea>{html.escape(fields['body'])}</textarea>")
