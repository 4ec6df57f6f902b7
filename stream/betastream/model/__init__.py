"""What passes between the stages, and how it is stored: facts, tallies, reports and history."""
