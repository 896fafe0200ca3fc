"""SFTA against statistical moments, clean and at 40 dB, after Tiwari et al. (2025).

python sfta_under_noise.py kylberg-rotated PATH
python sfta_under_noise.py brodatz PATH --classes 28
"""

import argparse

import numpy as np

import texturekit as tk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset", choices=["kylberg-rotated", "kylberg", "kylberg-6class", "brodatz"])
parser.add_argument("path", help="the dataset's directory or archive")
parser.add_argument("--classes", type=int, help="keep a seeded draw of this many classes")
parser.add_argument("--repeats", type=int, default=5, help="how many splits to draw")
parser.add_argument("--out", help="a directory for the CSV files and the report")
arguments = parser.parse_args()

# The paper scales Kylberg's patches to 256 x 256. Brodatz comes as tiles of 128 x 128.
size = None if arguments.dataset == "brodatz" else 256
data = tk.datasets.load(arguments.dataset, arguments.path, size=size)
if arguments.classes:
    selected = np.random.default_rng(0).choice(data.classes, arguments.classes, replace=False)
    data = data.subset(classes=selected)

results = tk.evaluate(
    data,
    [tk.SFTA(), tk.Moments()],
    classifiers=["mlp-tiwari", "mlp"],
    cv="50/20/30",
    repeats=arguments.repeats,
    degradations="noise:psnr=40",
    degrade="all",
    n_jobs=-1,
    progress=True,
)

scores = results.summary.set_index(["descriptor", "classifier", "degradation"]).sort_index()
columns = ["accuracy", "accuracy_std", "one_vs_rest_accuracy", "precision", "f_score"]
print(data, (100 * scores[columns]).round(2).to_string(), *results.cautions, sep="\n")
if arguments.out:
    results.save(arguments.out)
