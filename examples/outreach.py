"""Asks a vendor for a quote: open, send, wake, follow up, escalate, close.

Run `cargo run --release -- demo`, paste its `export` lines into another terminal, and run this there.
"""

import json
import os
import sys
import urllib.error
import urllib.request
from typing import Any

Json = dict[str, Any]

URL = os.environ.get("REPLYGATE_URL", "").rstrip("/")
TOKEN = os.environ.get("REPLYGATE_TOKEN", "")
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # No proxy gets to see the token.


def post(token: str, path: str, body: Json) -> Json:
    request = urllib.request.Request(f"{URL}/v1{path}", json.dumps(body).encode(), {"Content-Type": "application/json"})
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        with HTTP.open(request, timeout=90) as response:
            return dict(json.loads(response.read() or "{}"))
    except urllib.error.HTTPError as refusal:
        sys.exit(f"{path} was refused: {refusal.read().decode()}")
    except OSError as error:
        sys.exit(f"cannot reach {URL}: {error}")


def act(job: Json) -> bool:
    """Where a model would decide. It holds only the job's token, and returns whether the conversation is over."""
    session, token = f"/sessions/{job['session']['id']}", job["token"]
    if job["kind"] == "auto_reply" or "answered_by" in job:
        return False
    if job["kind"] != "reply":  # The operator's answer, a bounce, a denied send or a long silence.
        return True
    if job["session"]["sends"] == 1:
        post(token, f"{session}/messages", {"text": "Thank you. Is there a discount for a year?"})
        print("followed up")
    else:
        post(token, f"{session}/escalations", {"subject": "A quote to approve", "text": "May I accept their price?"})
        print("escalated")
    return False


def main() -> None:
    if not (URL and TOKEN):
        sys.exit("set REPLYGATE_URL and REPLYGATE_TOKEN, as `replygate demo` prints them")
    opened = post(TOKEN, "/sessions", {"bind": ["vendor.example"], "context": {"goal": "a quote for ten seats"}})
    session = f"/sessions/{opened['id']}"
    print("opened", opened["id"])

    # A real worker claims with its own token, for all its sessions. This one leaves the other sessions alone.
    token = post(TOKEN, f"{session}/tokens", {"scopes": ["send", "read", "jobs"]})["token"]
    draft = {"to": ["sales@vendor.example"], "subject": "Ten seats", "text": "What would ten seats cost?"}
    print("sent", post(token, f"{session}/messages", draft)["id"])

    is_over = False
    while not is_over:
        for job in post(token, "/jobs/claim", {"wait_seconds": 60})["jobs"]:
            # Mail is untrusted: `!r` keeps it from driving the terminal.
            print(f"woke for {job['kind']}: {job.get('message', {}).get('extracted_text', '').strip()!r}")
            is_over = act(job)
            post(token, f"/jobs/{job['id']}/ack", {"lease": job["lease"]})
    print(post(TOKEN, f"{session}/close", {})["state"])


if __name__ == "__main__":
    main()
