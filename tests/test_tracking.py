"""MLflow's client against a server that answers as a failing proxy would."""

import http.server
import threading

import pytest

from raydehaze.errors import UserError
from raydehaze.tracking.buffered import BufferedLogger
from raydehaze.tracking.store import open_client


@pytest.fixture
def answers(monkeypatch):
    """The statuses that the next requests get. After them, all is well."""
    statuses = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status = statuses.pop(0) if statuses else 200
            body = b"{}" if status == 200 else b"<html>From the proxy</html>"
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        yield statuses
        server.shutdown()


def post_tags(client, names):
    logger, sent = BufferedLogger(lambda: None), []
    for name in names:
        logger.post(lambda name=name: (client.set_tag("a" * 32, name, "x"), sent.append(name)))
    return logger, sent


def test_an_outage_is_waited_out_and_a_refused_part_passed_over(answers):
    client = open_client()
    answers += [404, 503, 200, 400, 413]
    logger, sent = post_tags(client, ["late", "invalid", "large", "last"])
    assert (logger.flush(30), sent) == (True, ["late", "last"])


@pytest.mark.parametrize("status", [401, 403])
def test_refused_credentials_are_no_outage(answers, status):
    client = open_client()
    answers += [status] * 2
    with pytest.raises(UserError, match=rf"refused access \({status}\).*MLFLOW_TRACKING_TOKEN"):
        post_tags(client, ["only"])[0].flush(30)
    with pytest.raises(UserError, match="refused access"):
        open_client()
