"""Hands a payment to Countersign, follows it to its end, and verifies the webhooks about it.

    python3 pay.py INV-1001

It needs only the standard library. An agent in any framework can take `pay_invoice` as a tool.
"""

import base64
import hashlib
import hmac
import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

TRIES = 6
WEBHOOK_TOLERANCE_SECONDS = 300


def ask(path, body=None):
    """Both requests of this script are safe to repeat, so a busy or absent server is tried again."""
    headers = {"Authorization": f"Bearer {os.environ['COUNTERSIGN_TOKEN']}", "Content-Type": "application/json"}
    request = Request(os.environ["COUNTERSIGN_URL"].rstrip("/") + path, body and json.dumps(body).encode(), headers)
    for attempt in range(TRIES):
        try:
            with urlopen(request, timeout=60) as response:
                return json.load(response)
        except HTTPError as error:
            cause = f"{error.code} {error.read().decode()}"
            if error.code < 500 and error.code != 429:
                raise RuntimeError(f"Countersign refused: {cause}") from None
        except OSError as error:
            cause = error
        time.sleep(2**attempt / 4)
    raise RuntimeError(f"Countersign did not answer ({cause}). The payment may go on: call again with the same invoice.")


def pay_invoice(invoice_id: str) -> dict:
    """Pay a supplier's invoice, once a person has approved it. Calling it again pays nothing more."""
    # The ID comes from what is paid, so an agent that crashes or repeats itself meets its first task again.
    task_id = f"pay-{invoice_id}"
    task = ask("/v1/tasks", {"tool": "pay_invoice", "args": {"invoiceId": invoice_id}, "id": task_id})
    while task["status"] in ("running", "waiting"):
        task = ask(f"/v1/tasks/{quote(task_id, safe='')}?wait=25s")
    return task


def is_authentic(secret: str, headers, body: bytes) -> bool:
    """Standard Webhooks. `body` is the bytes as they came, and not JSON that was parsed and written again."""
    timestamp = headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or abs(time.time() - int(timestamp)) > WEBHOOK_TOLERANCE_SECONDS:
        return False
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signed = f"{headers.get('webhook-id')}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(key, signed, hashlib.sha256))
    return any(hmac.compare_digest(expected, each) for each in headers.get("webhook-signature", "").encode().split())


ends = {}


def end_of(task_id: str) -> threading.Event:
    return ends.setdefault(task_id, threading.Event())


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        authentic = is_authentic(os.environ["WEBHOOK_SECRET"], self.headers, body)
        self.send_response(204 if authentic else 401)
        self.end_headers()
        if authentic:
            event = json.loads(body)
            about = event.get("request", {}).get("id", event["taskId"])
            sys.stderr.write(f"webhook: {event['type']} {about}\n")
            if event["type"] in ("task.completed", "task.failed"):
                end_of(event["taskId"]).set()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Name one invoice, such as INV-1001.")
    # A server with one thread would let an idle connection hold up every webhook.
    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("WEBHOOK_PORT", 8701))), Webhook)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        ended = pay_invoice(sys.argv[1])
    except RuntimeError as error:
        sys.exit(str(error))
    # The last webhook follows the task's end. None comes for a task that had ended before this run.
    end_of(ended["taskId"]).wait(10)
    print(json.dumps(ended, indent=2))
    sys.exit(ended["status"] != "completed")
