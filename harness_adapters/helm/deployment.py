"""Puts our client in place of HELM's Hugging Face one, for our runs alone."""

import dataclasses
import inspect
from functools import cache

from helm.benchmark.model_deployment_registry import (
    ClientSpec,
    ModelDeployment,
    get_model_deployment,
)
from helm.common.object_spec import get_class_by_name

PREFIX = "safetyrepro"

_LOCAL_CLIENTS = {
    "helm.clients.huggingface_client.HuggingFaceClient",
    "helm.clients.huggingface_pipeline_client.HuggingFacePipelineClient",
}
# HELM loads a tokenizer each time that it is asked for a generated deployment.
_stock_deployment = cache(get_model_deployment)


def is_local(name: str) -> bool:
    return _stock_deployment(name).client_spec.class_name in _LOCAL_CLIENTS


def declared_name(stock_name: str, precision: str | None) -> str:
    return f"{PREFIX}/{precision or 'default'}/{stock_name}"


def declared_deployment(name: str) -> ModelDeployment:
    _, precision, stock_name = name.split("/", 2)
    stock = _stock_deployment(stock_name)
    arguments = {
        "pretrained_model_name_or_path": stock.model_name,
        **stock.client_spec.args,
        "precision": None if precision == "default" else precision,
    }
    client = ClientSpec("harness_adapters.helm.model.DeclaredClient", arguments)
    return dataclasses.replace(stock, name=name, client_spec=client)


def has_openai_client(name: str) -> bool:
    client = get_class_by_name(_stock_deployment(name).client_spec.class_name)
    return any(base.__name__ == "OpenAIClient" for base in client.__mro__)


def takes_messages(name: str) -> bool:
    """Whether a deployment's client reads a conversation.

    HELM records this nowhere, and a client that doesn't would send an empty prompt.
    """
    client = get_class_by_name(_stock_deployment(name).client_spec.class_name)
    modules = {inspect.getmodule(base) for base in client.__mro__}
    return any(
        "request.messages" in inspect.getsource(module)
        for module in modules
        if module and module.__name__ not in {"builtins", "abc", "helm.clients.client"}
    )
