"""An endpoint whose certificate a company's own authority has signed."""

import pytest


@pytest.fixture
def authority(fake, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url.replace("http:", "https:"))
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "gone.pem"))
    return fake.use_tls(tmp_path)


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
async def test_each_usual_variable_is_trusted(start, authority, monkeypatch, variable):
    monkeypatch.setenv(variable, str(authority))
    assert (await (await start()).run("Hello")).outcome == "done"


async def test_a_certificate_that_is_not_trusted_is_named_as_that(start, authority):
    ended = await (await start()).run("Hello")
    assert "certificate is not trusted" in ended.message
    assert "server is running" not in ended.message
