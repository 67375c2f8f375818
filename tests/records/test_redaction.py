"""No secret reaches a record, or any report of it."""

import pytest

from accel_harness.config.declaration import Config
from accel_harness.records.redaction import Redactor, is_secret_name

TOKEN = "hf_" + "QwErTy0123456789" * 4


@pytest.fixture
def redactor(tmp_path):
    return Redactor(Config(tmp_path))


@pytest.mark.parametrize(
    "name",
    [
        "HF_TOKEN",
        "PGPASSWORD",
        "AWS_SECRET_ACCESS_KEY",
        "--api-key",
        "GH_PAT",
        "OPENAI_API_KEY_2",
        "HF_TOKENS",
        "NGROK_AUTHTOKEN",
        "DB_PASS",
        "MYSQL_PWD",
        "--accessToken",
    ],
)
def test_secret_names(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    ["TOKENIZERS_PARALLELISM", "HF_TOKEN_PATH", "SSH_AUTH_SOCK", "MY_CACHE_KEY", "PATH", "PWD", "OLDPWD"],
)
def test_harmless_names(name):
    assert not is_secret_name(name)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"token = '{TOKEN}'", "token = '***'"),
        (f"assert '{TOKEN[:12]}...{TOKEN[-13:]}' == 'a...b'", "assert '***...***' == 'a...b'"),
        (
            "https://me:p@ss@example.com/a?b=c&access_token=d#e@f",
            "https://***@example.com/a?b=c&access_token=***#e@f",
        ),
        ("'line one of it\\nline two of it', line two of it", "'***', ***"),
        ("the password in-a-url, and true", "the password ***, and true"),
    ],
)
def test_texts(redactor, text, masked):
    redactor.learn_variables(
        {
            "HF_TOKEN": TOKEN,
            "DEPLOY_KEY": "line one of it\nline two of it",
            "USE_AUTH": "true",
            "DB": "db://u:in-a-url@h",
        }
    )
    assert redactor.mask(text) == masked


@pytest.mark.parametrize(
    ("words", "masked"),
    [
        (
            "--token a -o api_key=b -oapi_key=c --hf-token=d",
            "--token *** -o api_key=*** -oapi_key=*** --hf-token=***",
        ),
        ("--override-ini=password=a", "--override-ini=password=***"),
        ("--use-auth tests --max-token 5 --auth -x", "--use-auth tests --max-token 5 --auth -x"),
    ],
)
def test_options(redactor, words, masked):
    assert redactor.mask_options(words.split(), ["tests"]) == masked.split()


def test_every_artifact(faked):
    secrets = {"HF_TOKEN": TOKEN, "BUCKET": "declared-value", "DOTENV_SECRET": "set-by-a-conftest"}
    faked.declare('backends = "cpu"\nci.env = { BUCKET = "${{ secrets.BUCKET }}", MIRROR = "x" }')
    faked.write(
        "conftest.py",
        """
        import os
        os.environ["DOTENV_SECRET"] = "-".join(["set", "by", "a", "conftest"])
        def pytest_addoption(parser):
            parser.addini("api_key", "")
            parser.addoption("--password")
        """,
    )
    faked.tests("""
        import os
        @pytest.fixture
        def token(): return os.environ["HF_TOKEN"]
        @pytest.mark.parametrize("bucket", [os.environ["BUCKET"]])
        def test_fails(token, bucket, pytestconfig):
            print(os.environ["DOTENV_SECRET"], os.environ["MIRROR"], pytestconfig.getini("api_key"))
            print(pytestconfig.option.password)
            assert token == bucket
        def test_skips(token): pytest.skip(f"{token} has expired")
    """)
    env = {"HF_TOKEN": TOKEN, "BUCKET": secrets["BUCKET"], "MIRROR": "https://me:in-the-url@example.com"}
    faked.pytest("--harness-out=out", "-o", "api_key=in-an-ini", "--password", "in-an-option", env=env)
    formats = ("--html=out/page", "--junit=out/junit", "--markdown=out/markdown")
    report = faked.harness("report", "out", "--json", *formats)
    assert report.json["counts"]["failed"] == report.json["counts"]["skipped"] == 1
    texts = [report.text, *(path.read_text() for path in faked.path.glob("out/*"))]
    assert len(texts) == 5
    for secret in (*secrets.values(), TOKEN[:10], TOKEN[-10:], "in-the-url", "in-an-ini", "in-an-option"):
        assert not any(secret in text for text in texts), secret
