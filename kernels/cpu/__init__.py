"""The CPU back end: LLVM IR with explicit vectors, compiled by llvmlite, run on a thread pool."""
