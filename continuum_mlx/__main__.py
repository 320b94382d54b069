"""`python -m continuum_mlx` is the `continuum-mlx` command."""

from continuum_mlx.cli.main import main

raise SystemExit(main())
