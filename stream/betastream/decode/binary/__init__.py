"""Avro and Protobuf bodies in, columns out. `plan.py` says how."""
