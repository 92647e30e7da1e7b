"""Every metric that the exporter serves. The exposition and the reference both come from here."""

from exporter.web.catalogue import daemon, gpu, instances, models, score, startup

SECTIONS = tuple(module.SECTION for module in (daemon, score, models, instances, gpu, startup))
METRICS = tuple(metric for section in SECTIONS for metric in section.metrics)
