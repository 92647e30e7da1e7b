import pytest
from google.protobuf import text_format

from exporter.analysis.lint import lint_config
from exporter.doctor.bundle import own_series
from exporter.redaction import redact_config, redact_text
from exporter.triton_schema import model_config_pb2


@pytest.mark.parametrize(
    ("text", "redacted"),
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
    ],
)
def test_secrets_go(text, redacted):
    assert redact_text(text) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'input__0'. Is it in the config? See https://example.com/docs",
        "No file at /models/tokenizer/1/model.py: errno=2",
    ],
)
def test_evidence_stays(text):
    assert redact_text(text) == text


def test_only_the_exporters_own_series_stay():
    own = b"# HELP triton_up Up.\n# TYPE triton_up gauge\ntriton_up 1\nprocess_open_fds 9\n"
    assert own_series(own + b'# TYPE nv_count counter\nnv_count{_key="secret"} 1\n') == own


def test_a_config_keeps_its_settings_and_no_fix_can_quote_its_secrets():
    config = text_format.Parse(
        """
        platform: "pytorch_libtorch"
        input { name: "x" data_type: TYPE_FP32 dims: -1 }
        parameters { key: "DISABLE_OPTIMIZED_EXECUTION" value { string_value: "false" } }
        parameters { key: "hub" value { string_value: "hunter2" } }
        parameters { key: "door_pin" value { string_value: "4321" } }
        metric_tags { key: "team" value: "hunter2" }
        model_repository_agents { agents { name: "a" parameters { key: "k" value: "hunter2" } } }
        optimization { execution_accelerators { gpu_execution_accelerator {
          name: "tensorrt"
          parameters { key: "precision_mode" value: "FP16" }
          parameters { key: "path" value: "hunter2" }
        } } }
        """,
        model_config_pb2.ModelConfig(),
    )
    redact_config(config)
    findings = lint_config(config)
    shown = f"{config} {findings}"
    assert "torchscript_variable_shapes" in {finding.code for finding in findings}
    assert "FP16" in shown
    assert "hunter2" not in shown
    assert "4321" not in shown
