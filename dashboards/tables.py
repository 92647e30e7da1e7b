"""Tables of instant queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from dashboards.panels import STATE_MAPPING, described, pod_link, query, thresholds

# The labels that are shown, in this order, where a result has them.
HEADINGS = {
    "pod_name": "Pod",
    "node": "Node",
    "namespace": "Namespace",
    "service": "Service",
    "state": "State",
    "cause": "Cause",
    "code": "Finding",
    "severity": "Severity",
    "model": "Model",
    "version": "Version",
    "phase": "Phase",
    "previous_triton_version": "From Triton",
    "triton_version": "Triton",
    "gpu_uuid": "GPU",
    "name": "Name",
    "driver_version": "Driver",
    "vbios_version": "VBIOS",
    "instance": "Address",
}
_COLOURED_TEXT = DynamicConfigValue("custom.cellOptions", {"type": "color-text"})


@dataclass(frozen=True)
class Column:
    heading: str  # "" hides the value, where only the labels matter
    expression: str
    unit: str = "none"
    colours: Mapping[float, str] = field(default_factory=dict)


def _base(title: str, description: str, empty: str, expressions: Sequence[str]) -> table.Panel:
    panel = described(table.Panel(), title, description, empty)
    for index, expression in enumerate(expressions):
        panel.with_target(query(expression, index).format(PromQueryFormat.TABLE).instant())
    # Or else the no-data text would fill each empty cell.
    return panel.override_by_regexp("/.*/", [DynamicConfigValue("noValue", "-")]).height(9)


def listing(
    title: str, description: str, *columns: Column, empty: str, width: int = 12
) -> table.Panel:
    """A row for each set of labels, with the largest of the first column on top."""
    panel = _base(title, description, empty, [column.expression for column in columns])
    values = [f"Value #{letter}" for letter in ascii_uppercase[: len(columns)]]
    if len(columns) == 1:
        values = ["Value"]
    headings = HEADINGS | {v: c.heading for v, c in zip(values, columns, strict=True) if c.heading}
    transformations: dict[str, object] = {
        "merge": {},
        "sortBy": {"sort": [{"field": values[0], "desc": True}]},
        "filterFieldsByName": {"include": {"names": list(headings)}},
        "organize": {
            "indexByName": {name: index for index, name in enumerate(headings)},
            "renameByName": headings,
        },
    }
    for name, options in transformations.items():
        panel.with_transformation(DataTransformerConfig(name, options=options))
    for column in columns:
        if column.heading:
            steps = DynamicConfigValue("thresholds", thresholds("text", column.colours).build())
            unit = DynamicConfigValue("unit", column.unit)
            panel.override_by_name(column.heading, [unit, steps, _COLOURED_TEXT])
    return panel.span(width)


def pod_listing(
    title: str, description: str, *columns: Column, empty: str, width: int = 12
) -> table.Panel:
    """A listing whose pods are links. Its queries must give pod_name and instance."""
    link = pod_link("__data.fields.Pod", "__data.fields.Address").build()
    states = DynamicConfigValue("mappings", [STATE_MAPPING])
    return (
        listing(title, description, *columns, empty=empty, width=width)
        .override_by_name("Pod", [DynamicConfigValue("links", [link])])
        .override_by_name("State", [states, _COLOURED_TEXT])
    )


def matrix(
    title: str, description: str, expression: str, row: str, column: str, *, unit: str, empty: str
) -> table.Panel:
    """One label's values down the side, and another's across the top."""
    options = {"rowField": row, "columnField": column, "valueField": "Value", "emptyValue": "null"}
    return (
        _base(title, description, empty, [expression])
        .with_transformation(DataTransformerConfig("groupingToMatrix", options=options))
        .override_by_field_type("number", [DynamicConfigValue("unit", unit)])
        .span(12)
    )
