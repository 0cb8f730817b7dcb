"""One CatBoost fit, in an environment of its own: CatBoost has no build for Python 3.15.

`run` starts this file under the interpreter that CATBOOST_PYTHON names, which needs catboost,
pandas and pyarrow.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

LOSSES = {"binary": "Logloss", "multiclass": "MultiClass", "count": "Poisson"}
OUTPUTS = {"regression": "RawFormulaVal", "count": "Exponent"}
# The CPU seconds of all fits and predictions so far, without the start of each process.
spent = 0.0


def cpu_seconds() -> float:
    """Those of this process and of CatBoost's fits."""
    return time.process_time() + spent


def run(task: str, train: pd.DataFrame, y, test: pd.DataFrame, **settings) -> np.ndarray:
    """Predictions for ``test``. Text columns are CatBoost's categories."""
    global spent
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        train.assign(_y=y).to_parquet(folder / "train.parquet")
        test.to_parquet(folder / "test.parquet")
        command = [os.environ["CATBOOST_PYTHON"], __file__, scratch, task, json.dumps(settings)]
        spent += float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return np.load(folder / "predicted.npy")


def main(folder: Path, task: str, settings: dict) -> None:
    from catboost import CatBoost

    train, test = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    y = train.pop("_y")
    text = [name for name in train if not pd.api.types.is_numeric_dtype(train[name])]
    train, test = (rows.fillna(dict.fromkeys(text, "")) for rows in (train, test))
    settings |= {"loss_function": LOSSES.get(task, "RMSE"), "thread_count": 1, "verbose": 0}
    start = time.process_time()
    model = CatBoost(settings | {"allow_writing_files": False}).fit(train, y, cat_features=text)
    predicted = model.predict(test, prediction_type=OUTPUTS.get(task, "Probability"))
    print(time.process_time() - start)
    np.save(folder / "predicted.npy", predicted[:, 1] if task == "binary" else predicted)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3]))
