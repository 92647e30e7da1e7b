{{ include "triton-exporter.objects" $ }}
