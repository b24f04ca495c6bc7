"""The errors of `onnx.export`."""

__all__ = ["OnnxExporterError", "UnsupportedOperatorError"]


class OnnxExporterError(RuntimeError):
    """A model cannot be exported to ONNX."""


class UnsupportedOperatorError(OnnxExporterError):
    """The model has an op that cannot be written in ONNX's operators. The message names it and its module."""
