"""Lint's verdicts against those of a real Triton."""

from urllib.error import HTTPError

import pytest

from exporter.analysis.lint import lint_config
from exporter.cli import main
from exporter.demo.process import fetch
from exporter.demo.repository import Model
from exporter.demo.triton import Triton
from exporter.sources.config_files import read_config
from tests.lint.configs import paste

pytestmark = pytest.mark.real

SOUND = Model(max_batch_size=4, warmup=((1, 1), (4, 1))).config()


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    with Triton(tmp_path_factory.mktemp("lint"), []) as server:
        yield server


def write(triton, name, content):
    triton.repository.write(Model(name))
    path = triton.repository.models / name / "config.pbtxt"
    path.write_text(content)
    return path


def load(triton, name):
    fetch(f"{triton.http_url}/v2/repository/models/{name}/load", b"{}")


REFUSED = {
    "byte_order_mark": "\ufeff" + SOUND,
    "no_break_space": SOUND.replace(": ", ":\u00a0"),
    "repeated_block": SOUND + "dynamic_batching { }",
    "misspelt": SOUND.replace("max_batch_size", "max_batchsize"),
    "other_name": SOUND + 'name: "other_name "',
    "preferred_too_large": SOUND.replace("[]", "[8]"),
    "warmup_without_data": SOUND.replace("zero_data: true", ""),
    "warmup_without_input": SOUND + 'model_warmup { name: "bare" batch_size: 1 }',
    "warmup_of_variable_size": SOUND.replace("dims: 4 zero", "dims: -1 zero"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_triton_refuses_what_lint_calls_an_error(triton, name):
    assert main(["lint", str(write(triton, name, REFUSED[name]))]) == 1
    with pytest.raises(HTTPError):
        load(triton, name)


def test_pasted_fixes_load_and_the_normalised_config_is_clean(triton, tmp_path):
    bare = Model(max_batch_size=8, queue_delay_microseconds=None).config()
    message = read_config(write(triton, "fixed", bare)).message
    findings = lint_config(message)
    assert [each.code for each in findings] == ["no_warmup", "no_batcher"]
    write(triton, "fixed", bare + "\n".join(each.fix.split("\n", 1)[1] for each in findings))
    load(triton, "fixed")
    assert [each.rows for each in triton.repository.record("fixed")] == [1, 1, 1, 8, 8, 8]

    live = tmp_path / "live.json"
    live.write_bytes(fetch(f"{triton.http_url}/v2/models/fixed/config"))
    normalised = read_config(live)
    assert list(normalised.message.dynamic_batching.preferred_batch_size) == [8]
    assert normalised.problems == ()
    assert lint_config(normalised.message, {1: 1000}) == ()


def test_sample_without_batch_size_runs_only_once_fixed(triton):
    skipped = Model(max_batch_size=1, warmup=((0, 1),)).config()
    message = read_config(write(triton, "skipped", skipped)).message
    load(triton, "skipped")
    assert triton.repository.record("skipped") == []

    (finding,) = lint_config(message)
    message.name = "restored"
    write(triton, "restored", str(paste(message, finding.fix)))
    load(triton, "restored")
    assert [each.rows for each in triton.repository.record("restored")] == [1]
