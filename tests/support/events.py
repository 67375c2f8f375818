"""Payloads of GitHub's events, with the keys that the harness and its workflow read."""

REPO = {"full_name": "own/repo", "default_branch": "main"}
SCHEDULE = {"schedule": "17 3 * * *", "workflow": "harness.yml", "repository": REPO}
MANUAL = {"workflow": "harness.yml", "ref": "refs/heads/main", "inputs": None, "repository": REPO}


def push(branch="main", default_branch="main"):
    return {"ref": f"refs/heads/{branch}", "repository": REPO | {"default_branch": default_branch}}


def pull_request(
    *labels, source="own/repo", head="a" * 40, base="b" * 40, action="synchronize", state="open"
):
    """In a `labeled` event, the last label is the one that was added."""
    owner = source.partition("/")[0]
    added = {"label": {"name": labels[-1]}} if action == "labeled" else {}
    return added | {
        "action": action,
        "repository": REPO,
        "pull_request": {
            "number": 7,
            "state": state,
            "head": {"sha": head, "ref": "fix", "label": f"{owner}:fix", "repo": {"full_name": source}},
            "base": {"sha": base, "repo": REPO},
            "labels": [{"name": label} for label in labels],
        },
    }


def merge_group(head="a" * 40, base="b" * 40):
    group = {"head_sha": head, "base_sha": base, "base_ref": "refs/heads/main"}
    group["head_ref"] = f"refs/heads/gh-readonly-queue/main/pr-7-{base}"
    return {"action": "checks_requested", "merge_group": group, "repository": REPO}
