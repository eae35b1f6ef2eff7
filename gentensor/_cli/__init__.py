"""The `gentensor` command."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from gentensor._cli.check import check
from gentensor._cli.info import info


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 if all is well, 1 for a violation, and 2 if nothing could be checked."""
    parser = argparse.ArgumentParser(prog="gentensor")
    commands = parser.add_subparsers(dest="command", required=True)
    checking = commands.add_parser("check", help="check an algebra, and show its table and scheme")
    checking.add_argument("algebra", help="module:Class, file.py:Class, or a built-in: 'GF(7)'")
    checking.add_argument("--device", default="cpu", help="where to check its kernels")
    commands.add_parser("info", help="list the devices, the algebras and the kernel cache")
    arguments = parser.parse_args(argv)
    if arguments.command == "info":
        print(info())
        return 0
    return check(arguments.algebra, arguments.device)
