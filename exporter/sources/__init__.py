"""All input and output. Each source has its own deadline and health."""
