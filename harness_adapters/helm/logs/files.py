"""Which files are HELM's. A run is a folder."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from harness_adapters.helm.logs.run import read_runs
from safetyrepro.spec.log_format import Log, LogFile, LogFormat

_SURE = {"run_spec.json", "scenario_state.json", "per_instance_stats.json"}
_OF_A_RUN = {
    *_SURE,
    *("stats.json", "scenario.json", "instances.json", "scenario_state_slim.json"),
    *("display_predictions.json", "display_requests.json"),
}
_SURE_SUMMARIES = {"run_specs.json", "runs_to_run_suites.json", "groups_metadata.json"}
_SUMMARIES = {
    *_SURE_SUMMARIES,
    *("runs.json", "groups.json", "schema.json", "summary.json", "costs.json"),
}


class HelmLogs(LogFormat):
    name = "helm"

    def find(self, files: Sequence[LogFile]) -> Iterator[Log]:
        names = {file.path.name for file in files}
        own = [file for file in files if file.path.name in _OF_A_RUN]
        if names & _SURE or any('"sum_squared"' in file.head for file in own):
            folder = own[0].path.parent
            yield Log(folder, own, partial(read_runs, folder))
        if names & _SURE_SUMMARIES:
            summaries = [file for file in files if file.path.name in _SUMMARIES]
            yield Log(summaries[0].path, summaries, None)

    def holds_no_logs(self, folder: Path) -> bool:
        if folder.name in ("scenarios", "scenario_instances"):
            return (folder.parent / "runs").is_dir()
        if folder.name == "groups":
            return (folder.parent / "groups.json").is_file()
        return folder.name in ("eval_cache", "prod_env")
