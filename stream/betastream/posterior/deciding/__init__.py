"""What follows from the comparisons: the verdict, each arm's status, and the weights."""
