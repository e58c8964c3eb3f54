"""Search by meaning, with a small embedding model that runs here. It needs the `semantic` extra, and it blocks."""

import functools
import importlib.util
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.features.recall.index import CANDIDATES
from harness.paths import cache_dir, private_dir

MODEL = "Xenova/all-MiniLM-L6-v2"
WEIGHTS, TOKENIZER = "onnx/model_quantized.onnx", "tokenizer.json"
MODEL_TOKENS = 256  # what it was trained on
LEAST_LIKENESS = 0.25  # unrelated passages score below this
PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")


def is_installed() -> bool:
    return all(map(importlib.util.find_spec, PACKAGES))


def model_folder() -> Path:
    return cache_dir() / "models" / "all-MiniLM-L6-v2"


def is_ready() -> bool:
    return all((model_folder() / name).is_file() for name in (WEIGHTS, TOKENIZER)) and is_installed()


def download() -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:
        for name in (TOKENIZER, WEIGHTS):
            hf_hub_download(MODEL, name, local_dir=private_dir(model_folder()), token=False)
    except Exception as error:  # the client's errors have no common base
        raise UserError(f"Cannot download {MODEL}: {error}") from error


def embed(texts: Sequence[str]) -> list[bytes]:
    """One at a time: a batch is no quicker on a CPU, and its padding would shift the quantised results."""
    import numpy as np

    tokenizer, model = _load(model_folder())
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = model.run(None, inputs)[0][0].mean(axis=0)
        vectors.append((mean / np.linalg.norm(mean)).astype(np.float32).tobytes())
    return vectors


def unembedded(db: sqlite3.Connection, sources: Sequence[str], most: int) -> list[tuple[int, str]]:
    sql = "SELECT id, text FROM passages WHERE source = ? AND id NOT IN (SELECT id FROM vectors) LIMIT ?"
    found: list[tuple[int, str]] = []
    for source in sources:
        found += db.execute(sql, (source, most - len(found)))
    return found


def keep_vectors(db: sqlite3.Connection, passages: Sequence[tuple[int, str]], vectors: Sequence[bytes]) -> None:
    """A passage may have gone while its vector was being worked out."""
    sql = "INSERT OR IGNORE INTO vectors SELECT id, ? FROM passages WHERE id = ? AND text = ?"
    with db:
        db.executemany(sql, ((vector, *passage) for passage, vector in zip(passages, vectors, strict=True)))


def nearest(db: sqlite3.Connection, wanted: bytes) -> list[int]:
    if not (rows := db.execute("SELECT id, vector FROM vectors").fetchall()):
        return []
    return [rows[at][0] for at, likeness in ranked([row[1] for row in rows], wanted) if likeness >= LEAST_LIKENESS]


def ranked(vectors: Sequence[bytes], wanted: bytes) -> list[tuple[int, float]]:
    """The index and the likeness of the nearest vectors, best first."""
    import numpy as np

    likeness = np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1) @ np.frombuffer(
        wanted, np.float32
    )
    return [(int(at), float(likeness[at])) for at in np.argsort(-likeness)[:CANDIDATES]]


@functools.cache
def _load(folder: Path) -> tuple[Any, Any]:
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the other cores are for the user's builds
    options.log_severity_level = 4  # it would write over the screen
    onnxruntime.disable_telemetry_events()
    try:
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        model = onnxruntime.InferenceSession(str(folder / WEIGHTS), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # both libraries raise bare exceptions
        raise UserError(f"The embedding model is damaged. Delete {folder}, and run /semantic again.") from error
    tokenizer.truncation, tokenizer.padding = Truncation(MODEL_TOKENS), None
    return tokenizer.compile(), model
