"""The version of the package, which the build backend also reads."""

__version__ = "0.2.0"
