"""From user input to the plane that a descriptor receives.

`loader` turns a path or an array into a `LoadedImage`. `preparation` turns that into a `GreyImage`
in three steps: `channels`, `masks` and `value_range`.
"""
