"""Reads HELM's run folders, without HELM."""

from harness_adapters.helm.logs.files import HelmLogs

FORMATS = (HelmLogs(),)
