"""One file of jobs per topic. Every module here is found and imported by the suite."""
