"""The public name of the CSV writer, which feature files use too."""

from texturekit._io.tables import write_csv as write_csv
