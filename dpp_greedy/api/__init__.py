"""One file for each verb: it checks the arguments, states the problem and calls a solver."""
