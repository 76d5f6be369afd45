"""Run a frozen transformer over word pieces: windows for long texts, and batches by length."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn._common import require
from pslearn.encoders._model_folder import ModelFolder
from pslearn.encoders._word_pieces import PieceCutter

LONGEST_WINDOW = 512  # attention costs the square of a window, and a word gains little from more
RESERVED_POSITIONS = 2  # RoBERTa and its kin count two positions that no piece can have
MARGIN_SHARE = 1 / 8  # of a window, at each inner edge, is context only
PIECES_PER_BATCH = {"cpu": 1024}  # where a CPU's caches serve best
PIECES_PER_ACCELERATED_BATCH = 16384


class Window(NamedTuple):
    """The model reads the pieces ``start:stop``, for the vectors of ``first:last``."""

    start: int
    first: int
    last: int
    stop: int


def windows(n_pieces: int, size: int) -> list[Window]:
    """Overlapping windows that give every piece its vector once, with context on both sides."""
    margin = int(size * MARGIN_SHARE)
    found, first = [], 0
    while first < n_pieces:
        start = max(min(first - margin, n_pieces - size), 0)
        stop = min(start + size, n_pieces)
        last = stop if stop == n_pieces else stop - margin
        found.append(Window(start, first, last, stop))
        first = last
    return found


class Network:
    """The first ``n_layers`` layers of a model, on a device."""

    def __init__(self, folder: ModelFolder, n_layers: int | None, device: str | None) -> None:
        self._torch = require("torch", "transformer")
        self._cutter = PieceCutter(folder, "transformer")
        self._before, self._after = self._cutter.frame()
        self._device = _chosen_device(self._torch, device)
        self._model = _load_layers(folder, n_layers).to(self._device).eval()
        config = self._model.config
        self.width: int = config.hidden_size
        positions = getattr(config, "max_position_embeddings", None) or -1
        longest = positions - RESERVED_POSITIONS if positions > 0 else LONGEST_WINDOW
        self._size = min(longest, LONGEST_WINDOW) - len(self._before) - len(self._after)
        self._padding = getattr(config, "pad_token_id", None) or 0

    def encode(self, sentences: list[list[str]]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Each sentence's number and its words' vectors, in no fixed order."""
        pieces = [self._cutter.cut(words) for words in sentences]
        plans = [windows(len(cut.ids), self._size) for cut in pieces]
        for i, plan in enumerate(plans):
            if not plan:
                yield i, np.zeros((pieces[i].n_words, self.width), np.float32)
        # The sort is stable, and a text's windows are of one length, so they stay in order.
        jobs = [(i, window) for i, plan in enumerate(plans) for window in plan]
        jobs.sort(key=lambda job: job[1].start - job[1].stop)
        unfinished: dict[int, list[NDArray]] = {}
        for batch in self._batches(jobs):
            states = self._run([pieces[i].ids[w.start : w.stop].tolist() for i, w in batch])
            for (i, window), vectors in zip(batch, states, strict=True):
                kept = vectors[window.first - window.start : window.last - window.start]
                unfinished.setdefault(i, []).append(kept)
                if window.last == len(pieces[i].ids):
                    yield i, pieces[i].by_word(np.concatenate(unfinished.pop(i)))

    def _batches(self, jobs: list[tuple[int, Window]]) -> Iterator[list[tuple[int, Window]]]:
        budget = PIECES_PER_BATCH.get(self._device.type, PIECES_PER_ACCELERATED_BATCH)
        done = 0
        while done < len(jobs):
            longest = jobs[done][1]
            length = len(self._before) + longest.stop - longest.start + len(self._after)
            count = max(budget // length, 1)
            yield jobs[done : done + count]
            done += count

    def _run(self, texts: list[list[int]]) -> NDArray[np.float32]:
        """The vector of each piece of each text. The first text is the longest."""
        framed = [self._before + text + self._after for text in texts]
        ids = np.full((len(framed), len(framed[0])), self._padding, np.int64)
        mask = np.zeros_like(ids)
        for row, text in enumerate(framed):
            ids[row, : len(text)], mask[row, : len(text)] = text, 1
        with self._torch.inference_mode():
            output = self._model(
                input_ids=self._torch.from_numpy(ids).to(self._device),
                attention_mask=self._torch.from_numpy(mask).to(self._device),
                output_hidden_states=True,
            )
            # Layers differ in what they keep of a word: a mean of the upper ones beats any one.
            depth = len(output.hidden_states) - 1
            upper = self._torch.stack(output.hidden_states[depth - depth // 3 :]).mean(0)
            return upper[:, len(self._before) :].cpu().numpy()


def _chosen_device(torch: Any, name: str | None) -> Any:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"PyTorch cannot use device={name!r} here: {cause}") from error


def _load_layers(folder: ModelFolder, n_layers: int | None) -> Any:
    transformers = require("transformers", "transformer")
    try:
        config = transformers.AutoConfig.from_pretrained(folder.path, trust_remote_code=False)
    except (ValueError, OSError) as error:
        raise ValueError(
            f"{folder.source!r} is no model that transformers knows, and code that comes with a "
            f"model is never run. transformers says: {error}"
        ) from error
    depth = config.num_hidden_layers
    if n_layers is not None and n_layers > depth:
        raise ValueError(f"layers={n_layers}, but {folder.source!r} has only {depth} layers.")
    # The last quarter of a model serves the task that it was pretrained on more than it does ours.
    config.num_hidden_layers = n_layers or depth - depth // 4
    with _quiet(transformers.logging):
        model, report = transformers.AutoModel.from_pretrained(
            folder.path,
            config=config,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    unused = ("pooler.", "decoder.") if config.is_encoder_decoder else ("pooler.",)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise ValueError(
            f"The weights of {folder.source!r} do not fit its config.json: {len(missing)} are "
            f"missing, such as {missing[0]}."
        )
    return (model.get_encoder() if config.is_encoder_decoder else model).float()


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Leaving layers out is meant, so transformers need not list them."""
    verbosity, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bar:
            logging.enable_progress_bar()
