"""The second stage: from facts to tallies."""
