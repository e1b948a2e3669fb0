"""Why a message was not delivered, and the cure. Only fixed words and codes are given, since errors quote URLs."""

import os
import re
import smtplib
import socket
import ssl

# OpenSSL's codes for a certificate that is signed by itself, or by an authority that is not known.
_UNKNOWN_AUTHORITY = (2, 18, 19, 20, 21)
_WRONG_NAME = (62, 64)
_LOGIN_REJECTED = "the server rejected the login; check the user and the password, and write @ as %40 and / as %2F"
_HTTP_STATUS = re.compile(r"error=(\d{3})\b")  # as Apprise's warnings give it


def explanation(error: BaseException | None, warnings: str) -> str | None:
    """The cause and cure of a failure, from the error that Apprise caught or else from its warnings."""
    while error:
        if known := _explained(error):
            return known
        error = error.__cause__ or error.__context__  # libraries wrap the error that says most
    status = _HTTP_STATUS.search(warnings)
    if status and status[1].startswith("3"):
        return "the server redirects, perhaps to a login page; give the final address, with the login that it needs"
    if status and status[1] in ("401", "403"):
        return _LOGIN_REJECTED
    return None


def _explained(error: BaseException) -> str | None:
    match error:
        case ssl.SSLCertVerificationError() if error.verify_code in _UNKNOWN_AUTHORITY:
            return (
                "the server's certificate is from an authority that is not trusted; for a private CA,"
                " set SSL_CERT_FILE and REQUESTS_CA_BUNDLE to a file that holds its certificate"
            )
        case ssl.SSLCertVerificationError() if error.verify_code in _WRONG_NAME:
            return "the server's certificate is for another name; use the name that is in the certificate"
        case ssl.SSLCertVerificationError():
            return f"the server's certificate is not valid: {error.verify_message}; renew it, or set this host's clock"
        case ssl.SSLError():
            return "TLS could not be started; check the port, and whether the server uses TLS on it"
        case smtplib.SMTPAuthenticationError():
            return _LOGIN_REJECTED
        case smtplib.SMTPNotSupportedError():
            return "the mail server offers no TLS, or no login without it; choose between mailto:// and mailtos://"
        case smtplib.SMTPRecipientsRefused():
            return "the mail server refused the recipient; check the address, and whether it relays for this host"
        case smtplib.SMTPSenderRefused():
            return f"the mail server refused the sender, with code {error.smtp_code}; check from= and the login"
        case smtplib.SMTPResponseException():
            return f"the mail server answered with code {error.smtp_code}; its log says why"
        case socket.gaierror():
            return "the server's name was not found; check it, and this host's DNS"
        case TimeoutError():
            return "the server did not answer in time; check the link, and any firewall"
        case ConnectionRefusedError():
            return "the connection was refused; check the port, and that the server is running"
        case OSError(errno=int(code)):
            return f"the link failed: {os.strerror(code)}"
    return None
