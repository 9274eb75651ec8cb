"""``python -m gridcrf_apps`` is the ``gridcrf`` command."""

import sys

from gridcrf_apps.cli import main

sys.exit(main())
