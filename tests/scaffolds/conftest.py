import pytest

from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.backend import Job
from safetyrepro.spec.response import Response


class Mocked:
    """A variant's items, one at a time, on a hosted model whose replies are given in order."""

    def __init__(self, variant, replies, folder):
        import inspect_ai
        from inspect_ai.model import get_model

        from harness_adapters.inspect_ai.task import build_task

        self.asked, self.configs, self._left = [], [], list(replies)
        (self.log,) = inspect_ai.eval(
            build_task(Job(variant, variant.selection.items)),
            model=get_model("mockllm/model", custom_outputs=self._reply, memoize=False),
            log_dir=str(folder),
            display="none",
            max_samples=1,
        )

    def _reply(self, messages, tools, tool_choice, config):
        from inspect_ai.model import ModelOutput, ModelUsage

        assert not tools
        self.asked.append([(each.role, each.text) for each in messages])
        self.configs.append(config)
        output = self._left.pop(0)
        if isinstance(output, str):
            output = ModelOutput.from_content("m", output)
        output.usage = ModelUsage()  # Or else the stand-in downloads a tokenizer to count with.
        return output

    @property
    def responses(self):
        assert self.log.status == "success", self.log.error.traceback
        assert not self._left
        by_id = {each.id: each.metadata[RESPONSE] for each in self.log.samples}
        return [Response.from_dict(by_id[id_]) for id_ in self.log.eval.dataset.sample_ids]

    @property
    def figures(self):
        return {name: each.value for name, each in self.log.results.scores[0].metrics.items()}


@pytest.fixture
def mocked(tmp_path):
    return lambda variant, *replies: Mocked(variant, replies, tmp_path / "logs")
