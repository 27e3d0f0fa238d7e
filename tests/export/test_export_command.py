"""`sepcore export`."""

from pathlib import Path

import numpy as np
import pytest
from edge_cases import run_onnx

import sepcore


class TestExport:
    def test_onnx_runs_the_network_that_was_asked_for(self, run, model):
        import onnxruntime

        assert run("export", "m.json", "-o", "m.onnx", "--dtype", "float64", "--epsilon", "0.01").status == 0
        session = onnxruntime.InferenceSession("m.onnx", providers=["CPUExecutionProvider"])
        rows = np.array([[10.01, 0], [3, 4]])
        (outputs,) = session.run(None, {session.get_inputs()[0].name: rows})
        np.testing.assert_allclose(outputs, sepcore.build_network(model, 0.01)(rows), atol=1e-9)

    def test_a_c_header_with_a_name(self, run, model):
        assert run("export", "m.json", "-o", "m.h", "--name", "gate").status == 0
        assert "gate_predict" in Path("m.h").read_text()

    def test_a_grid_points_to_the_decision(self, run, model):
        grid = sepcore.Partition(np.eye(2), [[0, 1, 2]] * 2, [[0, 1], [2, 0]], 0.1)
        sepcore.save(sepcore.build_network(grid), "grid.json")
        assert "--decision" in run("export", "grid.json", "-o", "m.onnx").err
        assert run("export", "m.json", "-o", "m.onnx").err == "wrote m.onnx\n"
        assert run("export", "grid.json", "-o", "m.onnx", "--decision").err == "wrote m.onnx\n"
        assert run_onnx("m.onnx", np.float32([[1, 0.99], [0.99, 1]])).tolist() == [2, 1]

    @pytest.mark.parametrize(
        ("option", "element"), [("--decision", "double"), ("--dtype=uint16", "uint16_t")]
    )
    def test_a_header_of_the_partition_alone(self, run, model, option, element):
        assert run("export", "m.json", "-o", "m.h", option).err == "wrote m.h\n"
        header = Path("m.h").read_text()
        assert f"model_predict(const {element} *x)" in header and "evaluate" not in header

    def test_options_that_do_not_go_together(self, run, model):
        run("export", "m.json", "-o", "m.onnx", "--dtype", "int16").fails_with("C header", status=2)
        run("export", "m.json", "-o", "m.h", "--decision", "--epsilon", "0.1").fails_with("network", status=2)

    def test_rounding_that_could_do_harm_is_avoided_or_else_reported(self, run):
        sepcore.save(sepcore.Partition([1.0], [-np.inf, 1.7e9 + 0.5, np.inf], [0, 1], 0.5), "m.json")
        assert run("export", "m.json", "-o", "m.onnx").err == "wrote m.onnx\n"
        assert run_onnx("m.onnx", np.array([[1.7e9], [1.7e9 + 1]])).tolist() == [0, 1]
        run("export", "m.json", "-o", "m.onnx", "--max-abs", "1e17").fails_with("even in float64")
        outcome = run("export", "m.json", "-o", "m.onnx", "--dtype", "float32")
        assert outcome.status == 0 and outcome.err.startswith("sepcore: warning: ")

    def test_the_file_holds_what_was_saved_unless_the_network_is_asked_for(self, run):
        grid = sepcore.Partition(np.eye(2), [np.arange(9)] * 2, np.arange(64).reshape(8, 8), 0.4)
        mixture = sepcore.Mixture([[0, 0], [5, 5]], 9.0, [0, 1])
        X = np.random.default_rng(0).uniform(0, 8, (2000, 2)).astype(np.float32)
        for model, options, wanted in [
            (grid, [], grid.predict(X)),
            (grid, ["--network"], sepcore.build_network(grid)(X)),
            (mixture, [], mixture.predict_proba(X)),
        ]:
            sepcore.save(model, "m.json")
            assert run("export", "m.json", "-o", "m.onnx", *options).status == 0
            np.testing.assert_allclose(run_onnx("m.onnx", X), wanted, atol=2e-3)
