"""A private certificate authority, for servers that speak TLS."""

import trustme


def issue(folder):
    """Write `ca.pem`, and `server.pem` with a key and a certificate for 127.0.0.1 alone."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "server.pem"
    )
    return folder / "ca.pem", folder / "server.pem"
