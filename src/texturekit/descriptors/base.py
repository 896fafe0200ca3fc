"""The base class of every descriptor."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast, override

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from texturekit._extraction.components import (
    build_components,
    compute_feature_rows,
    describe_prepared_array,
)
from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.dask_arrays import build_lazy_map, build_lazy_rows
from texturekit._extraction.features import RowExtractor, extract_features
from texturekit._extraction.map_plan import plan_map
from texturekit._extraction.maps import compute_map
from texturekit._extraction.protocol import (
    find_channel_axis,
    list_channels,
    list_feature_names,
    list_parts,
    list_planes,
)
from texturekit._extraction.range_fitting import find_unranged_channels, fit_value_range
from texturekit._extraction.regions import PIXEL_COUNT_COLUMN, LabeledObjects
from texturekit._extraction.window_grid import Size
from texturekit._extraction.window_pooler import WindowPooler
from texturekit._extraction.windows import describe_each_window
from texturekit._image.batches import DaskBatch
from texturekit._image.color_spaces import COLOR_SPACES, Channel, ColorPlane
from texturekit._image.grey import GreyImage
from texturekit._image.layout import as_channels_last, as_channels_last_batch
from texturekit._image.loader import (
    ImageLike,
    Images,
    Item,
    LoadedImage,
    is_dask_array,
    join_item,
    load_input,
    read_channel_names,
)
from texturekit._image.rasters import open_raster
from texturekit._image.value_range import RangePolicy, check_value_range
from texturekit._runtime.memory import check_feature_count, check_memory_available
from texturekit._runtime.typing import Array, Floats, ValueRange
from texturekit._runtime.validation import check_choice, check_distinct, check_flag, check_integer
from texturekit.descriptors import subclassing
from texturekit.descriptors.estimator import AnnotatedParameters, ImageEstimator

if TYPE_CHECKING:
    import pandas as pd

_BYTES_PER_NAME = 256  # Including the strings that it is built from.

user_descriptors: dict[str, type[Descriptor]] = {}
"""The subclasses that users have defined, by lower-case name."""


class Descriptor(AnnotatedParameters, TransformerMixin, ImageEstimator):
    """A scikit-learn transformer from images to vectors of a fixed length.

    A subclass lists its parameters as annotated attributes and gives `feature_names` and
    `describe`. Input checks, masks, colour, batches and threads come from here.

    Parameters
    ----------
    channels
        Indices of channels, each described on its own. None describes the grey image.
    channel_axis
        The axis of an array that holds its channels: 0 for channels-first. By default the last.
        Image files have their own layout.
    color_space
        Describes three planes of a colour image, each on its own: "opponent" is luma,
        (R - G) / 2 and (R + G - 2B) / 2; "rgb"; or "lab". None describes the grey image.
    value_range
        The values of black and white, for descriptors that depend on the grey scale. By default
        uint8 is 0 to 255, floats in [0, 1] are 0 to 1, and `fit` learns it for other data.
    n_jobs
        The number of threads, as in scikit-learn: None is one and -1 is all cores.

    Examples
    --------
    >>> import texturekit as tk
    >>> class Spread(tk.Descriptor):
    ...     fraction: float = 0.25
    ...     needs_range = True
    ...
    ...     def feature_names(self):
    ...         return ["spread"]
    ...
    ...     def describe(self, image):
    ...         values = image.inside(image.scaled())
    ...         return np.diff(np.quantile(values, [self.fraction, 1 - self.fraction]))
    >>> Spread(fraction=0)(np.eye(4))
    array([255.])
    """

    _: dataclasses.KW_ONLY
    channels: Sequence[int] | int | None = None
    channel_axis: int | None = None
    color_space: str | None = None
    value_range: ValueRange | None = None
    n_jobs: int | None = None

    is_histogram: ClassVar[bool] = False
    """Whether the features are counts or probabilities, to be compared by chi-square."""
    has_common_scale: ClassVar[bool] = False
    """Whether the features are made for Euclidean distance, and must not be standardised."""
    needs_range: ClassVar[bool] = False
    """Whether the features depend on which values are black and white."""
    supports_volumes: ClassVar[bool] = False
    """Whether `describe` also takes volumes, whose pixels and mask are `(D, H, W)`."""
    keeps_units: ClassVar[bool] = False
    """Whether the features depend on the stored values, such as Hounsfield units, unscaled."""
    pads_small_objects: ClassVar[bool] = False
    """Whether a masked object smaller than `min_shape` is filled, mirrored and described.

    Otherwise it gets NaN. Set it if `describe` filters the plane and then pools over the mask.
    """

    _shared_color_spaces: ClassVar[tuple[str, ...] | None] = None

    @property
    def _color_space(self) -> str | None:
        """`color_space`, or None if it is a subclass's own parameter."""
        shared = self._shared_color_spaces
        return self.color_space if shared is None or self.color_space in shared else None

    @property
    def _takes_packed_colors(self) -> bool:
        """Whether it receives `ColorPlane.RGB` instead of the planes of `color_space`."""
        return False

    def _get_digest_parameters(self) -> dict[str, Any]:
        """What saved set statistics must match. It must change only if the features do."""
        return self.get_params(deep=False)

    @override
    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        subclassing.check_parameter_names(cls)
        subclassing.resolve_routes(cls, Descriptor)
        cls._shared_color_spaces = subclassing.list_shared_color_spaces(cls)
        if not cls.__module__.startswith("texturekit.") and not cls.__name__.startswith("_"):
            user_descriptors[cls.__name__.lower()] = cls

    @classmethod
    @override
    def _generate_init(cls) -> None:
        if subclassing.has_own_color_space(cls):
            subclassing.generate_init_with_own_color_space(cls)
        else:
            super()._generate_init()

    # What a subclass writes.

    def feature_names(self) -> Sequence[str]:
        """One name per feature of a grey image."""
        raise NotImplementedError(f"{type(self).__name__} must define feature_names")

    def describe(self, image: GreyImage) -> ArrayLike:
        """The features of one prepared image, or NaN if its mask leaves nothing to measure."""
        raise NotImplementedError(f"{type(self).__name__} must define describe")

    def describe_many(self, images: Sequence[GreyImage]) -> ArrayLike:
        """One row per image. Define it in place of `describe` if several at once are faster."""
        return np.array([self.describe(image) for image in images])

    def describe_windows(
        self, image: GreyImage, window: tuple[Any, ...], step: tuple[Any, ...], out: Array
    ) -> None:
        """Fill `out[i, j]` with the features of the window at `(i * step[0], j * step[1])`.

        Override it where windows can share work. `image` is one tile, not cropped to its mask.
        `out` is contiguous float32, and takes NaN where there is nothing to measure. For a volume,
        `window`, `step` and `out` have a further first axis.
        """
        describe_each_window(self, image, window, step, out)

    def create_window_pooler(self) -> WindowPooler | None:
        """The route of `map(boundary="image")`. With None, that equals the default map."""
        return None

    def check_parameters(self) -> None:
        """Raise a ValueError that names a wrong parameter. Runs before any image is touched."""

    def min_shape(self) -> tuple[int, ...]:
        """The smallest image's height and width; or three sizes, if it describes only volumes."""
        return 1, 1

    def length(self) -> int:
        """The number of features of a grey image. Override it if the names are costly."""
        return len(self.feature_names())

    def prepare(self, image: Item, mask: ImageLike | None = None) -> tuple[LoadedImage, GreyImage]:
        """Load an image and its grey plane, for a method that returns images and not features."""
        self.validate()
        component, *others = build_components(self, RangePolicy())
        if others:
            raise ValueError(
                "this method shows one plane: set channels to one index, or to None, and "
                "color_space to None"
            )
        loaded, context = load_input(_as_item(self, image, mask)), ExtractionContext(self.n_jobs)
        (plane,) = component.prepare_planes([loaded], context)
        shape = (0, 0, 0) if plane is None else plane.pixels.shape
        component.check_size(shape, f"the valid region of {loaded.name}", loaded.scan is not None)
        context.diagnostics.emit_warnings()
        return loaded, cast("GreyImage", plane)

    # What users call.

    def __call__(self, image: Item, mask: ImageLike | None = None) -> Floats:
        """Describe one image.

        Parameters
        ----------
        image
            An `(H, W)` or `(H, W, C)` array, a `Volume` or a path. Masked and NaN pixels are left
            out.
        mask
            An array or a path. Only the pixels where it is not zero are described.

        Returns
        -------
        numpy.ndarray
            `n_features` floats. They are NaN, with a warning, if too few pixels are valid.
        """
        self.validate()
        if mask is None and (features := describe_prepared_array(self, image)) is not None:
            return features
        context = ExtractionContext(self.n_jobs)
        features = compute_feature_rows(self, [load_input(_as_item(self, image, mask))], context)[0]
        context.diagnostics.emit_warnings()
        return features

    def fit(self, X: Images, y: object = None) -> Self:
        """Learn one value range for all images, where one is needed and they have none.

        It runs from the minimum to the maximum, without hot pixels and no-data markers.
        If the first image is a file that names its channels, the feature names take those names.
        """
        self.validate()
        channel_axis = find_channel_axis(self)
        items = as_channels_last_batch(X, channel_axis)
        channels = find_unranged_channels(self)
        self.value_range_ = fit_value_range(items, channels, self.n_jobs) if channels else None
        selects_channels = len(items) and channel_axis != -1
        self.channel_names_ = (selects_channels and read_channel_names(items[0])) or None
        return self

    def transform(self, X: Images) -> Floats:
        """Describe several images.

        Parameters
        ----------
        X
            An array with the images on its first axis, or a list of arrays, volumes, paths or
            `(image, mask)` pairs. Their sizes may differ.

        Returns
        -------
        numpy.ndarray
            One row per image. A Dask array of images gives a lazy Dask array.
        """
        self.validate()
        items = as_channels_last_batch(X, find_channel_axis(self))
        if isinstance(items, DaskBatch):
            return build_lazy_rows(self, items.array)
        if not len(items):
            return np.empty((0, self.n_features))
        context = ExtractionContext(self.n_jobs)
        (rows,) = extract_features([RowExtractor.from_components(self)], items, context).features
        context.diagnostics.emit_warnings()
        return rows

    def fit_transform(self, X: Images, y: object = None, **fit_params: Any) -> Floats:
        """Fit on the images, then describe them."""
        items = list(X) if isinstance(X, Iterator) else X
        return self.fit(items, y, **fit_params).transform(items)

    def regions(
        self, image: Item, labels: ImageLike, mask: ImageLike | None = None, *, count: bool = False
    ) -> "pd.DataFrame":
        """Describe each object of a label image: a table with one row per non-zero label.

        A row equals the call with `mask=labels == label`. Objects too small to measure get NaN,
        with one warning.

        Parameters
        ----------
        image, mask
            As in a single call.
        labels
            Integers in the image's shape, or the path of such an image. 0 is the background.
        count
            Whether to add a column `n_pixels` with the size of each object.

        Returns
        -------
        pandas.DataFrame
            One column per feature. The index is named `label` and increases, as in scikit-image's
            `regionprops_table`.

        Examples
        --------
        >>> import texturekit as tk
        >>> image = np.array([[10, 30, 99, 50]], np.uint8)
        >>> tk.Moments().regions(image, [[7, 7, 0, 900]])["mean"].to_dict()
        {7: 20.0, 900: 50.0}
        """
        import pandas as pd  # Slow to import.

        self.validate()
        check_flag("count", count)
        objects = LabeledObjects(_as_item(self, image, mask), labels)
        context = ExtractionContext(self.n_jobs)
        rows, index = objects.compute_rows(self, context), pd.Index(objects.labels, name="label")
        names = list_feature_names(self, objects.image.channel_names)
        table = pd.DataFrame(rows, index, names, copy=False)
        if count:
            table.insert(0, PIXEL_COUNT_COLUMN, objects.pixel_counts)
        context.diagnostics.emit_warnings()
        return table

    def map(
        self,
        image: Item,
        window: Size,
        step: Size = 1,
        mask: ImageLike | None = None,
        out: Any = None,
        *,
        padding: Literal["valid", "same"] = "valid",
        boundary: Literal["window", "image"] = "window",
    ) -> Any:
        """Describe every window of an image, as float32 of the shape `(rows, columns, features)`.

        By default a cell equals the call on its window. It is NaN if there is nothing to measure.
        The map of a `Volume` has a further first axis, and so have `window` and `step`.

        Parameters
        ----------
        image, mask
            Memory maps, Zarr arrays and large TIFF files are read tile by tile. A Dask array gives
            a lazy map.
        window, step
            In pixels: one number, or `(rows, columns)`.
        out
            An array, memory map or Zarr array to fill and return.
        padding
            With "valid", the window of cell `(i, j)` starts at `(i * step, j * step)`. With
            "same" there is a cell for every `step` pixels, with its window centred on them and
            moved back inside where it would cross an edge.
        boundary
            With "window", each window is described as an image of its own. With "image", codes
            and filters are computed once, with the whole image's thresholds, and each cell pools
            them over its window, at a cost that hardly depends on the window's size.

        Examples
        --------
        >>> import texturekit as tk
        >>> tk.LBP().map(np.zeros((64, 48), np.uint8), window=16, step=8).shape
        (7, 5, 10)
        """
        self.validate()
        with open_raster(join_item(image, mask), find_channel_axis(self)) as raster:
            plan = plan_map(self, RangePolicy(), raster, window, step, padding, boundary)
            if out is None and is_dask_array(raster.image):
                return build_lazy_map(plan)
            return compute_map(plan, out, self.n_jobs)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """One name per feature, prefixed with its plane if `channels` or `color_space` is set."""
        length = self.n_features
        check_memory_available(
            _BYTES_PER_NAME * length, f"naming {length:,} features", "use fewer features"
        )
        labels = getattr(self, "channel_names_", None) or ()
        prefixes = [_format_channel_prefix(channel, labels) for channel in list_planes(self)]
        names = self.feature_names()
        return np.array([prefix + name for prefix in prefixes for name in names], object)

    @property
    def n_features(self) -> int:
        """The length of the vector."""
        self.validate()
        return check_feature_count(self.length() * len(list_planes(self)))

    @property
    def learns(self) -> bool:
        """Whether `fit` learns more than a value range: true of a subclass with its own `fit`."""
        return type(self).fit is not Descriptor.fit

    def validate(self) -> None:
        """Check every parameter now."""
        if self.channels is not None:
            check_distinct("channels", list_channels(self))
        if self._color_space is not None:
            check_choice("color_space", self.color_space, COLOR_SPACES)
            if self.channels is not None:
                raise ValueError(
                    f"channels={self.channels!r} and color_space={self.color_space!r} both choose "
                    f"the planes that {type(self).__name__} describes: set one of them to None"
                )
        if self.channel_axis is not None:
            check_integer("channel_axis", self.channel_axis, -3, 2)
        if self.value_range is not None:
            check_value_range(self.value_range)
        if self.n_jobs is not None and check_integer("n_jobs", self.n_jobs, -4096, 4096) == 0:
            raise ValueError("n_jobs must not be 0: use 1 for one thread, or -1 for all cores")
        self.check_parameters()

    @override
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _as_item(descriptor: Descriptor, image: Item, mask: ImageLike | None) -> Item:
    item = join_item(image, mask)
    is_grey = descriptor.channels is descriptor.channel_axis is None
    if is_grey and descriptor.color_space is None and not list_parts(descriptor):
        return item  # The common case, which small images cannot afford to make slower.
    return as_channels_last(item, find_channel_axis(descriptor))


def _format_channel_prefix(channel: Channel, labels: Sequence[str]) -> str:
    if channel is None:
        return ""
    if isinstance(channel, ColorPlane):
        return f"{channel}_"
    return f"{labels[channel]}_" if -len(labels) <= channel < len(labels) else f"ch{channel}_"
