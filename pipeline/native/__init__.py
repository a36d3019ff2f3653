"""All that leans on numba's internals or emits LLVM. No other part imports either."""
