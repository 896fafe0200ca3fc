"""Users' subclasses of `Degradation` are scored, named and reported."""

from dataclasses import dataclass

import numpy as np
import pytest

import texturekit as tk
from tests.patch_datasets import make_patch_dataset
from texturekit.cli.evaluation_summary import print_results
from texturekit.evaluation import Degradation


class Invert(Degradation):
    def apply(self, values, inside, value_range, random):
        return (255 - values).astype(np.uint8)


class Plain(Invert):
    def __init__(self, level):
        self.level, self._table = level, np.eye(2)


@dataclass
class Empty(Invert):
    name = "empty"


@dataclass(frozen=True)
class Several(Invert):
    level: float
    width: int
    axis: str = "x"


@dataclass(slots=True)
class Text(Invert):
    mode: str


def test_custom_degradations_are_scored_and_reported(tmp_path, capsys):
    degradations = [Invert(), Plain(2), Empty(), Several(1, 2), Several(1, 3), Text("a"), Text("b")]
    names = ["Invert", "Plain:level=2", "empty", "Several:width=2,axis=x,level=1"]
    names += ["Several:width=3,axis=x,level=1", "Text:mode=a", "Text:mode=b"]
    data = make_patch_dataset()
    results = tk.evaluate(data, "lbp", cv="half", degradations=degradations)
    assert results.table["degradation"].tolist() == ["clean", *names]
    np.testing.assert_equal(results.table["level"][1:4].to_numpy(), [np.nan, 2, np.nan])
    (fold,), images = results.folds, np.array(data.images)
    model = tk.make_classifier("lbp").fit(images[fold.train], data.labels[fold.train])
    expected = model.predict(255 - images[fold.test]).tolist()
    assert results.predictions(degradation="Invert")["predicted"].tolist() == expected
    print_results(results)
    for text in results.save(tmp_path).read_text("utf-8"), capsys.readouterr().out:
        assert "Invert" in text
        assert "Text:mode" in text


def test_degradations_with_one_name_raise():
    with pytest.raises(ValueError, match="two degradations are named Plain:level=1"):
        tk.evaluate(make_patch_dataset(), "lbp", degradations=[Plain(1), Plain(1)])


def test_apply_must_preserve_shape():
    class Crop(Degradation):
        def apply(self, values, inside, value_range, random):
            return values[1:]

    with pytest.raises(ValueError, match=r"Crop\.apply must return an array of shape \(4, 4\)"):
        Crop()(np.eye(4))
