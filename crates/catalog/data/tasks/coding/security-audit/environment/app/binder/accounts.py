"""Users, and their settings."""

import hashlib
import hmac
import html
import os
import re
import time

from binder.web import Refused, Response, db, one, redirect, route, sign

EXITS = {"home": "/", "help": "/help", "survey": "/survey"}
PROFILE = ("name", "bio")
RESET_SECONDS = 900


def stretch(password, salt):
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=5)


def set_password(user, password):
    if len(password) < 12:
        raise ValueError
    salt = os.urandom(16)
    sql = "UPDATE users SET password = ?, salt = ? WHERE id = ?"
    db.execute(sql, (stretch(password, salt), salt, user))


def local_address(address):
    is_local = address.startswith("/") and not address.startswith("//") and "://" not in address
    return address if is_local else "/"


def reset_signature(user, expires):
    return sign("reset", f"{user}{expires}")


@route("POST", "/register", "public")
def register(request):
    user = db.execute("INSERT INTO users (email) VALUES (?)", (request.args["email"],)).lastrowid
    set_password(user, request.args["password"])
    request.user = user
    return redirect("/")


@route("POST", "/login", "public")
def login(request):
    user = one("SELECT * FROM users WHERE email = ? AND salt IS NOT NULL", request.args["email"])
    if not hmac.compare_digest(stretch(request.args["password"], user["salt"]), user["password"]):
        raise Refused
    request.user = user["id"]
    return redirect(local_address(request.args.get("next", "/")))


@route("POST", "/logout")
def logout(request):
    request.user = None
    target = request.args.get("next", "")
    return redirect(EXITS.get(target, "/"))


@route("POST", "/reset/request", "public")
def request_reset(request):
    user = one("SELECT id, email FROM users WHERE email = ?", request.args["email"])
    expires = int(time.time()) + RESET_SECONDS
    token = f"{user['id']}.{expires}.{reset_signature(user['id'], expires)}"
    db.execute("INSERT INTO outbox VALUES (?, ?)", (user["email"], f"Your code: {token}"))
    return Response("Check your mail")


@route("POST", "/reset/finish", "public")
def finish_reset(request):
    user, expires, signature = request.args["token"].split(".")
    if not hmac.compare_digest(signature.encode(), reset_signature(user, expires).encode()):
        raise Refused
    if int(expires) < time.time():
        raise Refused
    set_password(int(user), request.args["password"])
    return redirect("/login")


@route("POST", "/profile")
def update_profile(request):
    for column, value in request.args.items():
        if column.lower() in PROFILE:
            db.execute(f"UPDATE users SET {column} = ? WHERE id = ?", (value, request.user))
    return redirect(f"/profile?id={request.user}")


@route("GET", "/profile", "public")
def show_profile(request):
    user = one(f"SELECT name, bio FROM users WHERE id = {int(request.args['id'])}")
    name, bio = map(html.escape, user)
    colour = hashlib.md5(name.encode()).hexdigest()[:6]
    return Response(f"<h1 title='{name}' style='color: #{colour}'>{name}</h1><p>{bio}</p>")


@route("POST", "/preferences")
def save_preferences(request):
    ordering, theme = request.args["ordering"], request.args["theme"]
    if not re.match(r"^title|created( desc)?$", ordering):
        raise ValueError
    if not re.match(r"^(\w+|high-contrast)$", theme):
        raise ValueError
    sql = "UPDATE users SET ordering = ?, theme = ? WHERE id = ?"
    db.execute(sql, (ordering, theme, request.user))
    return redirect("/")


@route("GET", "/admin/counts", "admin")
def count_users(request):
    column = request.args.get("by", "theme")
    known = [it["name"] for it in db.execute("PRAGMA table_info(users)") if it["dflt_value"]]
    if column not in known:
        raise ValueError
    rows = db.execute(f"SELECT {column}, count(*) FROM users GROUP BY 1")
    return Response("\n".join(f"{value}: {count}" for value, count in rows), kind="text/plain")
