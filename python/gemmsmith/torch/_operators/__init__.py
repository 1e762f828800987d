"""What layers compute, from the launches up to the operators that autograd and compilers see."""
