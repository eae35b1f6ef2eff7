"""`python -m gentensor`, the same as the `gentensor` command."""

from gentensor._cli import main

raise SystemExit(main())
