"""enable(): our kernels in the place of PyTorch's own products."""
