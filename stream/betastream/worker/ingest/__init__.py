"""The first stage: from the inputs to blocks of facts."""
