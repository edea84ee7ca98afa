"""The `uncertain-dynamics` command, one module per subcommand."""
