import pytest

from exporter.doctor.scrub import scrub, scrub_metrics


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("at s3://id:p@ss@host/key", "at s3://<redacted>@host/key"),
        (
            "403 for url: /m.bin?X-Amz-Signature=ab12&x=1 then",
            "403 for url: /m.bin?<redacted> then",
        ),
        ("Authorization: Bearer abcdefgh.12345678", "Authorization: Bearer <redacted>"),
        ("AWS_SECRET_ACCESS_KEY=abc/def failed", "AWS_SECRET_ACCESS_KEY=<redacted> failed"),
        ("{'password': 'two words', 'n': 1}", "{'password': <redacted>, 'n': 1}"),
        ("Invalid user token hf_abcdefghijklmnopqrstuv", "Invalid user token hf_<redacted>"),
        (
            'key: "a" value { string_value: "x\\"y" }',
            'key: "a" value { string_value: "<redacted>" }',
        ),
    ],
)
def test_secrets_go(text, scrubbed):
    assert scrub(text) == scrubbed


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'input__0'. Is it in the config? See https://example.com/docs",
        "No file at /models/tokenizer/1/model.py: errno=2",
        'parameters { key: "DISABLE_OPTIMIZED_EXECUTION" value { string_value: "true" } }',
    ],
)
def test_evidence_stays(text):
    assert scrub(text) == text


def test_only_the_exporters_own_series_stay():
    own = b"# HELP triton_up Up.\n# TYPE triton_up gauge\ntriton_up 1\nprocess_open_fds 9\n"
    assert scrub_metrics(own + b'# TYPE nv_count counter\nnv_count{_key="secret"} 1\n') == own
