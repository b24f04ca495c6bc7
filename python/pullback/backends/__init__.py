"""Settings of the libraries that PyTorch computes with. They are kept, and change nothing."""
