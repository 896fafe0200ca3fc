"""Every texturekit class that a pipeline saved by version 0.1.0 can name is still importable."""

import importlib

import pytest

# From pickles of fitted `make_classifier` pipelines, for every descriptor and classifier.
PICKLED_CLASSES = [
    "descriptors.concat:Concat",
    "descriptors.deep.descriptor:Deep",
    "descriptors.distances:Metric",
    "descriptors.dwt.descriptor:DWT",
    "descriptors.gabor.descriptor:Gabor",
    "descriptors.glcm.descriptor:GLCM",
    "descriptors.laws.descriptor:Laws",
    "descriptors.moments:Moments",
    "descriptors.mrlm:MRLM",
    "descriptors.patterns.clbp:CLBP",
    "descriptors.patterns.lbp:LBP",
    "descriptors.patterns.ltp:LTP",
    "descriptors.patterns.mrelbp:MRELBP",
    "descriptors.search:Search",
    "descriptors.sfta.descriptor:SFTA",
    "descriptors.signature.descriptor:Signature",
    "descriptors.stsim.descriptor:STSIM",
    "evaluation.adapters:FunctionDescriptor",
    "evaluation.adapters:ImageReader",
    "evaluation.models:EarlyStoppingMLP",
    "evaluation.models:Linear",
    "evaluation.models:QuietLogisticRegression",
    "evaluation.models:QuietMLP",
    "evaluation.models:QuietSVC",
    "evaluation.neighbours:NearestNeighbours",
    "evaluation.networks.classifiers:ConvNetClassifier",
    "evaluation.networks.classifiers:TransferClassifier",
    "evaluation.networks.classifiers:WhaleClassifier",
    "evaluation.whitening:WithinClassWhitening",
]


@pytest.mark.parametrize("path", PICKLED_CLASSES)
def test_pickled_class_keeps_its_module_and_name(path):
    module_name, class_name = f"texturekit.{path}".split(":")
    cls = getattr(importlib.import_module(module_name), class_name)
    assert (cls.__module__, cls.__qualname__) == (module_name, class_name)
