import onnxruntime
import pytest

from bank.errors import InputError
from doan import export
from doan.model.config import ModelConfig
from doan.model.network import DOAN


def test_an_export_that_disagrees_with_torch_is_not_written(tmp_path, monkeypatch):
    model, original = DOAN(ModelConfig("test_vit", (32, 32)), 5, 3), onnxruntime.InferenceSession.run

    def run_with_error(session, outputs, inputs):
        vectors, visible = original(session, outputs, inputs)
        return vectors + (len(vectors) == 7) * 0.01, visible

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run_with_error)
    with pytest.raises(InputError, match="disagrees with torch on a batch of 7"):
        export.export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
