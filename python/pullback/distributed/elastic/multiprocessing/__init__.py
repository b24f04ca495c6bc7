"""The errors of torchrun, and `errors.record`, which scripts for torchrun put on their main function."""
