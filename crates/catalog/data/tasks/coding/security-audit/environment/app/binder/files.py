"""Attachments and themes."""

import os
import shlex
import subprocess

from binder.web import DATA, Refused, Response, one, route

BINARY = "application/octet-stream"


def folder_of(user):
    folder = DATA / "attachments" / str(user)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def attachment_path(user, name):
    folder = str(folder_of(user))
    path = os.path.realpath(os.path.join(folder, name))
    if os.path.commonprefix([folder, path]) != folder:
        raise Refused
    return path


@route("POST", "/attachment")
def upload_attachment(request):
    name = os.path.basename(request.args["name"])
    (folder_of(request.user) / name).write_text(request.args["body"])
    return Response("Saved")


@route("GET", "/attachment")
def download_attachment(request):
    with open(attachment_path(request.user, request.args["name"]), "rb") as file:
        return Response(file.read(), kind=BINARY)


@route("GET", "/attachments/search")
def search_attachments(request):
    command = f"grep -rlF -e {shlex.quote(request.args['q'])} . | sort"
    found = subprocess.run(
        command, shell=True, cwd=folder_of(request.user), capture_output=True, check=False
    )
    return Response(found.stdout, kind="text/plain")


@route("GET", "/attachments/archive")
def archive_attachments(request):
    folder = folder_of(request.user)
    names = [it for it in os.listdir(folder) if it.endswith(request.args.get("suffix", ""))]
    packed = subprocess.run(
        ["tar", "-czf", "-", *names], cwd=folder, capture_output=True, check=False
    )
    return Response(packed.stdout, kind=BINARY)


@route("GET", "/theme.css")
def load_theme(request):
    [theme] = one("SELECT theme FROM users WHERE id = ?", request.user)
    with open(f"{DATA}/themes/{theme}.css") as file:
        return Response(file.read(), kind="text/css")
