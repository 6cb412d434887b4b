import json

history = json.loads(input())
commit = history["bad"]
while True:
    for parent in history["parents"][commit]:
        print("test", parent, flush=True)
        if input() == "bad":
            commit = parent
            break
    else:
        break
print("culprit", commit)
