"""The third stage: from tallies to snapshots. All of Faust is here."""
