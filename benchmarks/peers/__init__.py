"""netselectd and the tools that people use instead, through the same faults in the same run."""
