"""The modules that stand in the place of PyTorch's, and how they are saved."""
