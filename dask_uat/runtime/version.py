"""The release number, which the client and every worker must share."""

__version__ = "0.4.0"
