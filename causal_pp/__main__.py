"""`python -m causal_pp` is the `causal-pp` command."""

import sys

from causal_pp.cli.main import main

sys.exit(main())
