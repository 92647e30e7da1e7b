"""The sidecar's memory, CPU and scrape time beside real Triton, with node-exporter for scale."""
