"""The public API. Adding or removing a name requires a change here."""

import importlib
import inspect

import pytest

PUBLIC = {
    "texturekit": """
        CLBP Concat DWT Dataset Deep Descriptor FirstOrder FisherVector GLCM GLDZM GLRLM GLSZM Gabor
        GreyImage ImageReadError LBP LBPTOP LPQ LTP Laws LazyImage MRELBP MRLM Moments NGLDM NGTDM
        NearestNeighbours Radiomics Results SFTA STSIM Signature TextureWarning UnknownRangeError
        Volume WindowPooler datasets descriptors evaluate evaluation list_descriptors
        make_classifier make_descriptor quality read_image read_volume report synthesis testing
        use_cluster
    """,
    "texturekit.datasets": """
        CATALOGUE Dataset Split cache_folder cut_tiles load load_folder resize rotate
    """,
    "texturekit.evaluation": """
        ConvNetClassifier Degradation GaussianBlur GaussianNoise JPEGCompression NearestNeighbours
        NetworkClassifier Rescaling Results Rotation SaltAndPepper TransferClassifier
        WhaleClassifier evaluate make_classifier make_folds score_retrieval whale_search
    """,
    "texturekit.quality": """
        Metric SetDistance SetStatistics brisque correlation describe_set entropy fid fid_matrix
        frechet_distance gradient kernel_distance kid kid_matrix list_metrics measure metric mse
        niqe piqe psnr score ssim stsim stsim_matrix
    """,
    "texturekit.report": """
        contact_sheet plot_accuracy_against_time plot_codes plot_confusion plot_distances
        plot_energy_maps plot_histogram plot_layers plot_quality plot_ranking plot_robustness
        review_sheet write_csv
    """,
    "texturekit.synthesis": """
        Duplicates PRESETS RECIPES Recipe Textures augment completeness list_layers maximize
        near_duplicates
    """,
    "texturekit.testing": """
        check_descriptor
    """,
}


@pytest.mark.parametrize("package", PUBLIC)
def test_exports_match_pinned_names(package):
    assert sorted(importlib.import_module(package).__all__) == PUBLIC[package].split()


@pytest.mark.parametrize("package", PUBLIC)
def test_every_lazy_name_imports_and_has_a_docstring(package):
    module = importlib.import_module(package)
    assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []


@pytest.mark.parametrize("package", PUBLIC)
def test_public_signatures_can_be_inspected(package):
    module = importlib.import_module(package)
    members = [getattr(module, name) for name in module.__all__]
    methods = [value for cls in filter(inspect.isclass, members) for value in vars(cls).values()]
    functions = list(filter(inspect.isfunction, members + methods))
    assert functions
    for function in functions:
        inspect.signature(function)  # An unquoted name from `if TYPE_CHECKING` raises NameError.
