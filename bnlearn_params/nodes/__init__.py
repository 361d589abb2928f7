"""One file or folder for each kind of node: its factors, statistics, estimates and priors."""
