"""A stand-in for a model behind OpenAI's chat completions. It makes one tool call, and repeats its result."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def scripted_model(tool, arguments):
    """Yields the base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            assert tool in [each["function"]["name"] for each in asked["tools"]]
            if (last := asked["messages"][-1])["role"] == "tool":
                said = last["content"] if isinstance(last["content"], str) else last["content"][0]["text"]
                message, reason = {"content": said}, "stop"
            else:
                call = {"name": tool, "arguments": json.dumps(arguments)}
                message = {"content": None, "tool_calls": [{"id": "1", "type": "function", "function": call}]}
                reason = "tool_calls"
            choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
            reply = {"id": "1", "object": "chat.completion", "created": 0, "model": asked["model"]}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply | {"choices": [choice]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
