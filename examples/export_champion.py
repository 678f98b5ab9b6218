"""Our pipeline, with a step of your own after it: each new champion is written as ONNX.

dfpn run --data my-flights --pipeline examples/export_champion.py
dfpn pipeline schedule --data s3://fleet/flights --pipeline examples/export_champion.py ...
"""

from kfp import dsl

from dfpn import graph


@graph.component
def export(model: dsl.Input[dsl.Model], onnx: dsl.Output[dsl.Model]) -> None:
    # Kubeflow copies only this function, so it imports what it needs.
    import dfpn

    onnx.path += ".onnx"
    dfpn.export(model.metadata["location"], onnx.path)
    onnx.metadata["exported_from"] = model.metadata["registered_as"]


def pipeline(builder: graph.Builder) -> dsl.PipelineTask:
    """Retrain, and export the model if it is promoted."""
    retrained = builder.retrain()
    with dsl.If(retrained.outputs["verdict"] == "promoted"):
        builder.place(export(model=retrained.outputs["model"]))
    return retrained
