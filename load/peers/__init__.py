"""The standard job in other engines: one metric, the earliest event wins, no windows and no validation.

Each reads `NAME.assignments` and `NAME.outcomes` from its group's offsets, and writes rows of
experiment, arm, assigned, successes and failures to `GROUP-counts`, about every 100 ms.
"""
