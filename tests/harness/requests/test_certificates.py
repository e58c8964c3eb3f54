"""An endpoint whose certificate a company's own authority has signed."""

import datetime
import ssl
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def certificate(subject, key, issuer_key, extension):
    """With no key usage, which Python's strict checks would refuse."""
    name, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (subject, "Company"))
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(issuer, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    return builder.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256()).public_bytes(PEM)


@pytest.fixture
def authority(fake, tmp_path, monkeypatch):
    own, server = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    (tmp_path / "authority.pem").write_bytes(certificate("Company", own, own, x509.BasicConstraints(True, None)))
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    key = server.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "server.pem").write_bytes(key + certificate("server", server, own, address))
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "server.pem")
    fake.use_tls(context)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url.replace("http:", "https:"))
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "gone.pem"))
    return tmp_path / "authority.pem"


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
async def test_each_usual_variable_is_trusted(start, authority, monkeypatch, variable):
    monkeypatch.setenv(variable, str(authority))
    assert (await (await start()).run("Hello")).outcome == "done"


async def test_a_certificate_that_is_not_trusted_is_named_as_that(start, authority):
    ended = await (await start()).run("Hello")
    assert "certificate is not trusted" in ended.message
    assert "server is running" not in ended.message
