"""Bounds on what the inputs may hold. docs/limits.md says what happens at each."""

RECORD_BYTES = 1_000_000
NESTING = 256
NAME_CHARACTERS = 256
UNIT_CHARACTERS = 1_024
FUTURE_MS = 86_400_000

EXPERIMENTS = 100_000
ARMS = 1_000
METRICS = 200
GROUPS = 1_000
# Arms, metrics and groups of all experiments together.
NAMES = 2_000_000

SNAPSHOT_BYTES = 8 << 20
