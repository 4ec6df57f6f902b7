"""The registry's client, under the name that the worker imports it by."""

from betastream.registry.client import decode_now, fetch_schemas

__all__ = ["decode_now", "fetch_schemas"]
