"""One ONNX file, which carries its description as metadata. Loading it needs no TensorFlow.

A file has one graph. Several functions lie in it side by side, and those that are not wanted get no rows.
"""

from __future__ import annotations

import copy
import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl.errors import RunError
from marl.exports.description import (
    Damaged,
    Description,
    ExportedModel,
    layout_of,
    parse,
    signatures,
)
from marl.extras import require
from marl.files import write_json
from marl_envs.spec import Arrays, allocate

if TYPE_CHECKING:
    from marl.networks.agent import AgentNetwork

IN_FOLDER = "policy.onnx"
_OPSET = 17
_METADATA = "marl-run"


def check_installed() -> None:
    require("onnx", "ONNX export", "tf2onnx", "onnx", "onnxruntime")


def write(network: AgentNetwork, description: Description, path: Path) -> None:
    """Write `path`, and a copy of the description beside it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import tensorflow as tf
    import tf2onnx

    functions = network.functions().values()
    held = signatures(description)
    entries = {key: entry for own in held.values() for key, entry in own["inputs"].items()}
    inputs = [tf.TensorSpec(entry["shape"], entry["dtype"], key) for key, entry in entries.items()]

    @tf.function(autograph=False)
    def function(*tensors: Any) -> dict[str, Any]:
        given = dict(zip(entries, tensors, strict=True))
        return {key: x for f in functions for key, x in f.call({key: given[key] for key in f.inputs}).items()}

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # what it cannot convert shows on loading
    try:
        model, _ = tf2onnx.convert.from_function(function, inputs, opset=_OPSET)
    except Exception as error:
        raise RunError(
            f"The network cannot be converted to ONNX ({error}). Use --format savedmodel."
        ) from None
    _fix_ops(model.graph)
    owners = {key: name for name, own in held.items() for key in (*own["inputs"], *own["outputs"])}
    for tensor in (*model.graph.input, *model.graph.output):
        for rows in tensor.type.tensor_type.shape.dim[:1]:
            rows.dim_param = "rows" if len(held) == 1 else f"{owners[tensor.name]}_rows"
    model.metadata_props.add(key=_METADATA, value=json.dumps(description))
    path.write_bytes(model.SerializeToString())
    write_json(path.with_suffix(".json"), description)


def load(path: Path) -> ExportedModel:
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = runtime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors have no common base
        raise Damaged(path, error) from None
    description = parse(session.get_modelmeta().custom_metadata_map.get(_METADATA, ""), path)
    held = signatures(description)
    empty = {k: array for own in held.values() for k, array in allocate(layout_of(own["inputs"]), 0).items()}

    def run(name: str, inputs: Arrays) -> Arrays:
        wanted = list(held[name]["outputs"])
        return dict(zip(wanted, session.run(wanted, empty | inputs), strict=True))

    return ExportedModel(description, run)


def _fix_ops(graph: Any, prefix: str = "fixed") -> None:
    """Rewrite two ops that tf2onnx gets wrong, in a graph and in its loops."""
    from onnx.helper import make_node

    nodes: list[Any] = []

    def add(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(make_node(op, inputs, [f"{prefix}_{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def number(value: int, like: str) -> str:
        return add("CastLike", add("Constant", value_int=value), like)

    for node in copy.deepcopy(list(graph.node)):
        for inner in (attribute for attribute in node.attribute if attribute.HasField("g")):
            _fix_ops(inner.g, f"{prefix}_{len(nodes)}_{inner.name}")
        x = next(iter(node.input), "")
        if node.op_type == "OneHot":  # ONNX counts -1 from the end, where TensorFlow gives all zeros
            node.input[0] = add("Where", add("Less", x, number(0, x)), number(2**30, x), x)
        elif node.op_type == "Erfc":  # which ONNX lacks, and GELU needs
            node = make_node("Sub", [number(1, x), add("Erf", x)], node.output)
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)


def _runtime() -> Any:
    require("onnx", "An ONNX policy", "onnxruntime")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports usage otherwise, from the moment of its import
    import onnxruntime

    return onnxruntime
