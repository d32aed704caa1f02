"""Saved ONNX and LiteRT models."""
