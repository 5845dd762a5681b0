"""The `list` command."""

from safetyrepro.cli.output import console


def list_installed() -> None:
    """Show the benchmarks, axes, envelopes, harnesses and shipped studies."""
    from safetyrepro.report.studies import print_catalogue

    print_catalogue(console())
