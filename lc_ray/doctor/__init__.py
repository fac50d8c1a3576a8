"""`lc-ray doctor`: checking a machine or a cluster before a job is sent to it."""
