"""`triton-exporter doctor`: a sidecar's snapshot as a report, as JSON and as an archive."""
