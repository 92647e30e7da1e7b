"""Takes likely secrets out of what the sidecar only passes on, before a bundle leaves the site."""

import re
from dataclasses import replace

from exporter.analysis.snapshot import Snapshot
from exporter.redaction import REDACTED

# Each keeps its first group and loses the rest. The bounds keep a long text from taking long.
_SECRETS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://)[^/\s]{1,1024}(?=@)",  # a URL's user and password
        r"(\?)[\w.%-]{1,64}=\S+",  # a URL's query, where signatures go
        r"\b(bearer |basic )[\w.~+/=-]{12,}",
        r"((?:token|secret|passw(?:or)?d|pwd|credentials?|[_-]key|apikey)[\"']? ?[:=] ?)"
        r"(?:\"[^\"]+\"|'[^']+'|\S+)",
        r"\b(hf_|sk-|nvapi-|ghp_|AKIA|ASIA|AIza|eyJ)[\w.-]{16,}",  # issuers' own prefixes
        r'(string_value: ")(?!(?:true|false)")(?:[^"\\]|\\.)+',  # a parameter in a fix's snippet
    )
)
_OWN_SERIES = (b"triton_", b"process_")


def scrub_snapshot(snapshot: Snapshot) -> Snapshot:
    """A load's error comes from the model's own code, and a finding may quote it or the config."""
    startup, verdict = snapshot.startup, snapshot.verdict
    findings, startup_findings, verdict_findings = (
        tuple(replace(each, message=scrub(each.message), fix=scrub(each.fix)) for each in group)
        for group in (snapshot.findings, startup.findings, verdict.findings)
    )
    loads = tuple(replace(load, failure=scrub(load.failure)) for load in startup.loads)
    return replace(
        snapshot,
        findings=findings,
        startup=replace(startup, loads=loads, findings=startup_findings),
        verdict=replace(verdict, findings=verdict_findings),
    )


def scrub_metrics(page: bytes) -> bytes:
    """Drops what --passthrough adds: Triton copies a config's `metric_tags` into its labels."""
    return b"".join(
        line
        for line in page.splitlines(keepends=True)
        if line.removeprefix(b"# HELP ").removeprefix(b"# TYPE ").startswith(_OWN_SERIES)
    )


def scrub(text: str) -> str:
    for pattern in _SECRETS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text
