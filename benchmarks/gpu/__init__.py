"""Checks that need a real NVIDIA GPU, nvidia-smi and PyTorch. They change no setting of it."""
