"""The rules for each field of an event, applied to whole columns."""
