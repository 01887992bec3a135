"""The owner's webhook."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.harness.signer_tap import WatchedStack
from tests.harness.stack import wait_for
from tests.harness.trading import (
    ended,
    no_mining,
    start_swap,
    swap,
)


def test_the_webhook_hears_of_a_stuck_operation_once_even_if_it_is_down_at_first(devnet):
    events = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(503 if len(events) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        router = {"webhook_url": f"http://127.0.0.1:{server.server_port}/sEcReT", "stuck_after_seconds": 0.5}
        with WatchedStack(
            devnet, settings={"router": router}, limits={"approval_above_usd": 1000}
        ) as watched:
            with no_mining(devnet):
                _, key, _ = start_swap(watched)
                wait_for(lambda: len(events) == 2)
                waiting = swap(watched, "2000")
                wait_for(lambda: len(events) == 3)
                devnet.mine()
            stuck = ended(watched, key).operation_id
            assert "sEcReT" not in watched.log("router")
        server.shutdown()
    assert [(event["event"], event["operation_id"]) for event in events[1:]] == [
        ("operation_stuck", stuck),
        ("approval_waiting", waiting.operation_id),
    ]
    assert events[2]["approval_id"] == waiting.approval_id
