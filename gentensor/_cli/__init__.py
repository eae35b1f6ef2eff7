"""The `gentensor` command."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from gentensor._cli.check import check
from gentensor._cli.info import info
from gentensor.kernels.runtime import cache


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 if all is well, 1 for a violation, and 2 if nothing could be checked."""
    parser = argparse.ArgumentParser(prog="gentensor")
    commands = parser.add_subparsers(dest="command", required=True)
    checking = commands.add_parser("check", help="check an algebra, and show its table and scheme")
    checking.add_argument("algebra", help="module:Class, file.py:Class, or a built-in: 'GF(7)'")
    checking.add_argument("--device", default="cpu", help="where to check its kernels")
    commands.add_parser("info", help="list the devices, the algebras and the kernel cache")
    caching = commands.add_parser("cache", help="manage the cache of compiled kernels")
    caching.add_argument("action", choices=["clear"], help="remove them all")
    arguments = parser.parse_args(argv)
    if arguments.command == "cache":
        try:
            count = len(cache.entries())
            cache.shrink(0)
        except OSError as error:
            parser.exit(2, f"gentensor: cannot clear the cache: {error}\n")
        print(f"Removed {count} kernels from {cache.cache_directory()}")
        return 0
    if arguments.command == "info":
        print(info())
        return 0
    return check(arguments.algebra, arguments.device)
