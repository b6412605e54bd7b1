"""The HTTP client against TLS servers with private authorities."""

import ssl

import pytest
from http_helper import Front
from servers.certificates import issue

import headrace as hr
from headrace.config.plugins import make_output
from headrace.connections.network import Client, authorization


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """For each side, the certificate of its issuer, and its own with its key."""
    return {side: issue(tmp_path_factory.mktemp(side)) for side in ("server", "client")}


def secure(keys, *, client_too=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys["server"][1])
    if client_too:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(keys["client"][0])
    return Front(lambda request: (404, {"error": "no such index"}), context)


def connect(url, **settings):
    output = make_output({"type": "opensearch", "url": url} | settings)
    output.open(hr.Context("job", None, dry_run=True))
    output.close()


def test_a_certificate_is_verified(keys):
    with secure(keys) as front:
        with pytest.raises(hr.Unavailable, match="not trusted; set ca"):
            connect(front.url)
        with pytest.raises(hr.Unavailable, match="another name"):
            connect(f"https://localhost:{front.port}", ca=keys["server"][0])
        with pytest.raises(hr.Unavailable, match="ca: cannot use"):
            connect(front.url, ca=__file__)
        assert not front.requests
        connect(front.url, ca=keys["server"][0], user="ann", password="hunter2")
    assert front.requests[0].headers["authorization"] == "Basic YW5uOmh1bnRlcjI="


def test_a_server_without_tls_is_named():
    with Front(None) as front, pytest.raises(hr.Unavailable, match="try http://"):
        connect(f"https://127.0.0.1:{front.port}")


def test_a_client_certificate_and_a_token_go_only_to_their_own_server(keys):
    settings = {"ca": keys["server"][0], "cert": keys["client"][1]}
    with (
        secure(keys, client_too=True) as own,
        secure(keys, client_too=True) as demanding,
        secure(keys) as other,
    ):
        client = Client(own.url, credentials=authorization(token="a-token"), **settings)
        for front in own, other:
            client.request("GET", front.url)
        with pytest.raises(hr.HeadraceError):
            client.request("GET", demanding.url)
        client.close()
    assert own.requests[0].headers["authorization"] == "Bearer a-token"
    assert "authorization" not in other.requests[0].headers
    assert not demanding.requests
