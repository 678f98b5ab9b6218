"""A detector traced as an ONNX graph, and the check that it gives what PyTorch gives."""

import logging
import warnings

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from dfpn_core.boxes import iou
from dfpn_core.data.images import PADDING_GREY
from dfpn_core.data.scenes import example_scene
from dfpn_core.errors import UserError
from dfpn_core.inference.folding import fold_batch_norm
from dfpn_core.inference.network import Size
from dfpn_core.inference.onnx_network import OnnxNetwork
from dfpn_core.inference.onnx_operators import OPSET, TRANSLATIONS, suppression
from dfpn_core.inference.torch_network import detections_of
from dfpn_core.models.build import load_detector
from dfpn_core.models.contract import Candidates
from dfpn_core.models.folder import ModelFolder
from dfpn_core.torch_internals import sizes_of_one_are_traced, skip_second_trace

_TRACED_SIZE = 250, 330
# One is larger and one smaller than that, so that a size which the trace has fixed shows.
_CHECKED_SIZES = (701, 403), (150, 217)
_CHECKED_BOXES, _LEAST_IOU, _SCORE_SLACK, _LEAST_SHARE = 20, 0.98, 2e-3, 0.9


class Graph(nn.Module):
    """(1, H, W, 3) RGB `uint8` of any size -> candidates, or with `min_score` detections."""

    def __init__(self, model: ModelFolder) -> None:
        super().__init__()
        self._model, self.settings = model, model.card.recipe.detection
        self.detector = fold_batch_norm(load_detector(model))
        self.eval()

    def candidates(self, image: Tensor) -> Candidates:
        height, width = ((side + 31) // 32 * 32 - side for side in image.shape[1:3])
        canvas = functional.pad(
            image.permute(0, 3, 1, 2).float(), (0, width, 0, height), value=PADDING_GREY
        )
        # The graph is the same, but symbolic strides of another layout take longer to trace.
        return self.detector.detect(canvas.contiguous())[0]

    def forward(self, image: Tensor, min_score: Tensor | None = None) -> tuple[Tensor, ...]:
        boxes, scores = self.candidates(image)
        if min_score is None:
            return boxes, scores
        limits = torch.tensor([2**31]), torch.tensor([self.settings.nms_iou]), min_score
        kept = suppression(boxes[None], scores.t()[None], *limits)
        labels, rows = kept[:, 1], kept[:, 2]
        count = torch.sym_min(rows.shape[0], self.settings.max_detections or 2**31)
        best_scores, best = scores[rows, labels].topk(count)
        return boxes[rows[best]], best_scores, labels[best]

    def traced(self, nms: bool, size: Size | None) -> onnx.ModelProto:
        shape = size[::-1] if size else _TRACED_SIZE
        inputs = {"image": torch.zeros(1, *shape, 3, dtype=torch.uint8)}
        inputs |= {"min_score": torch.tensor([self._model.card.min_score])} if nms else {}
        sides = None if size else {1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}
        for name in "torch.onnx", "onnxscript", "onnx_ir":
            logging.getLogger(name).setLevel(logging.ERROR)
        # The coarsest map may be one cell wide.
        with warnings.catch_warnings(action="ignore"), sizes_of_one_are_traced(), torch.no_grad():
            trace = torch.export.export(
                self,
                tuple(inputs.values()),
                dynamic_shapes=[sides, None][: len(inputs)],
                prefer_deferred_runtime_asserts_over_guards=True,
            )
            if self._model.card.recipe.model.exports_as_traced:
                skip_second_trace(trace)
            program = torch.onnx.export(
                trace,
                input_names=list(inputs),
                output_names=["boxes", "scores", "labels"][: 2 + nms],
                custom_translation_table=TRANSLATIONS,
                opset_version=OPSET,
                verbose=False,
            )
        assert program
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # They name this machine's files.
        return program.model_proto

    def require_agreement(self, network: OnnxNetwork) -> None:
        for size in [network.largest] if network.largest else _CHECKED_SIZES:
            pixels = np.array(example_scene().resize(size))
            with torch.no_grad():
                candidates = self.candidates(torch.from_numpy(pixels)[None])
            # Low enough that even a model for other images finds something.
            scores = candidates.scores.flatten()
            lowest = float(scores.topk(min(10 * _CHECKED_BOXES, len(scores))).values[-1])
            settings = self.settings.model_copy(update={"min_score": lowest / 2})
            (expected,) = detections_of([candidates], self._model.card.classes, settings)
            best, (found,) = expected[:_CHECKED_BOXES], network(pixels[None], settings)
            # Of candidates whose scores tie, as a barely trained model's do, rounding picks one.
            ties = np.isclose(best.scores[:, None], scores.numpy(), atol=0)
            # Such a model also gives boxes so thin that they overlap nothing.
            is_thin = (best.boxes[:, 2:] - best.boxes[:, :2]).min(axis=1) < 1
            best = best[(ties.sum(axis=1) == 1) & ~is_thin]
            overlaps = iou(
                torch.from_numpy(best.boxes[:, None]), torch.from_numpy(found.boxes)
            ).numpy()
            is_same = (overlaps > _LEAST_IOU) & (best.labels[:, None] == found.labels)
            agreeing = (is_same & (abs(best.scores[:, None] - found.scores) < _SCORE_SLACK)).any(
                axis=1
            )
            if agreeing.sum() < _LEAST_SHARE * len(agreeing):
                raise UserError(
                    f"The ONNX graph of {self._model.path} gives {agreeing.sum()} of PyTorch's "
                    f"best {len(agreeing)} boxes, so it was not written. Use the pinned packages."
                )
