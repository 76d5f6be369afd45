"""Run a frozen transformer over word pieces: windows for long texts, and batches by length."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn.encoders._loaded_model import LoadedModel, check_depth, keep_layers, load_config
from pslearn.encoders._model_folder import ModelFolder
from pslearn.encoders._windows import Window, windows
from pslearn.encoders._word_pieces import PieceCutter

LONGEST_WINDOW = 512  # attention costs the square of a window, and a word gains little from more
RESERVED_POSITIONS = 2  # RoBERTa and its kin count two positions that no piece can have
PIECES_PER_BATCH = {"cpu": 1024}  # where a CPU's caches serve best
PIECES_PER_ACCELERATED_BATCH = 16384


class TextNetwork:
    """The first ``n_layers`` layers of a language model."""

    def __init__(
        self, folder: ModelFolder, n_layers: int | None, device: Any, precision: str
    ) -> None:
        config = load_config(folder)
        self._cutter = PieceCutter(folder, "transformer")
        self._before, self._after = self._cutter.frame()
        depth = config.num_hidden_layers
        check_depth(folder, n_layers, depth)
        # The last quarter serves the task that the model was pretrained on more than it does ours.
        keep_layers(config, n_layers or depth - depth // 4)
        self._model = LoadedModel(folder, config, device, precision)
        positions = getattr(config, "max_position_embeddings", None) or -1
        longest = positions - RESERVED_POSITIONS if positions > 0 else LONGEST_WINDOW
        self._size = min(longest, LONGEST_WINDOW) - len(self._before) - len(self._after)
        self._padding = getattr(config, "pad_token_id", None) or 0
        try:
            self.width: int = self._run([self._cutter.cut(["a", "a"]).ids.tolist()]).shape[2]
        except (RuntimeError, ValueError, TypeError, AttributeError, IndexError) as error:
            raise ValueError(
                f"{folder.source!r} gives no vector for each piece of a text ({error}). Give a "
                "model such as 'google-bert/bert-base-cased'."
            ) from error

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
                unfinished.setdefault(i, []).append(vectors[window.inner])
                if window.last == len(pieces[i].ids):
                    yield i, pieces[i].by_word(np.concatenate(unfinished.pop(i)))

    def _batches(self, jobs: list[tuple[int, Window]]) -> Iterator[list[tuple[int, Window]]]:
        budget = PIECES_PER_BATCH.get(self._model.device.type, PIECES_PER_ACCELERATED_BATCH)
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
        torch, device = self._model.torch, self._model.device
        states = self._model(
            input_ids=torch.from_numpy(ids).to(device),
            attention_mask=torch.from_numpy(mask).to(device),
        ).hidden_states
        # Some models project their last states to another width, and some pad the text further.
        states = [state for state in states if state.shape[2] == states[0].shape[2]]
        # Layers differ in what they keep of a word: a mean of the upper ones beats any one.
        depth = len(states) - 1
        upper = [state[:, : ids.shape[1]].float() for state in states[depth - depth // 3 :]]
        return torch.stack(upper).mean(0)[:, len(self._before) :].cpu().numpy()
