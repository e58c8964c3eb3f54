"""A company's own certificate authority."""

import datetime
import ssl
from ipaddress import ip_address


def company_tls(folder, *hosts, well_formed=False):
    """A server's context for those hosts, and its authority's file. Like many, that fails Python's strict checks."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    own, server = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now, day, pem = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1), serialization.Encoding.PEM

    def certificate(subject, key, extension):
        name, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (subject, "Company"))
        builder = x509.CertificateBuilder(issuer, name, key.public_key(), 1, now - day, now + day)
        usual = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(own.public_key()),
            x509.KeyUsage(True, False, False, False, False, key is own, False, False, False),
        ]
        for each in usual if well_formed else ():
            builder = builder.add_extension(each, critical=False)
        return (
            builder.add_extension(extension, critical=well_formed and key is own)
            .sign(own, hashes.SHA256())
            .public_bytes(pem)
        )

    names = [x509.IPAddress(ip_address(host)) if host[0].isdigit() else x509.DNSName(host) for host in hosts]
    key = server.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "authority.pem").write_bytes(certificate("Company", own, x509.BasicConstraints(True, None)))
    (folder / "server.pem").write_bytes(key + certificate("server", server, x509.SubjectAlternativeName(names)))
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(folder / "server.pem")
    return context, folder / "authority.pem"
