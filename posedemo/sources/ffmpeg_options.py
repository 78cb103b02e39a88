"""The options that a user gives FFmpeg, and the certificates that it trusts."""

from __future__ import annotations

import os

Options = dict[str, str]

# FFmpeg's wheels look where their builder's system kept them. Debian and Yocto, Fedora, SUSE, Alpine:
CERTIFICATES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def users_options() -> Options:
    """In OpenCV's spelling, KEY;VALUE|KEY;VALUE, which every guide to IP cameras gives."""
    pairs = (item.partition(";") for item in os.environ.get("OPENCV_FFMPEG_CAPTURE_OPTIONS", "").split("|"))
    return {key.strip(): value.strip() for key, _, value in pairs if key.strip()}


def tls_options() -> Options:
    trusted = os.environ.get("SSL_CERT_FILE") or next(filter(os.path.exists, CERTIFICATES), CERTIFICATES[0])
    return {"tls_verify": "1", "ca_file": trusted}
