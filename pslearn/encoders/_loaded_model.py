"""A frozen model of Transformers: loaded without running its code, on a device, in a precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from pslearn._common import require
from pslearn.encoders._model_folder import ModelFolder


def chosen_device(name: str | None) -> Any:
    torch = require("torch", "transformer")
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"PyTorch cannot use device={name!r} here: {cause}") from error


def has_bfloat16(device: Any) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulating it is slower than float32."""
    torch = require("torch", "transformer")
    if device.type == "cuda":
        return bool(torch.cuda.get_device_capability(device) >= (8, 0))
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    # PyTorch's own test of oneDNN also passes any x86 CPU with AVX-512, which only emulates it.
    is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()  # from 2.5 on
    emulated = torch.backends.cpu.get_cpu_capability().startswith("AVX") and not is_native
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported()) and not emulated


def load_config(folder: ModelFolder) -> Any:
    transformers = require("transformers", "transformer")
    try:
        return transformers.AutoConfig.from_pretrained(folder.path, trust_remote_code=False)
    except (ValueError, OSError) as error:
        raise ValueError(
            f"{folder.source!r} is no model that transformers knows, and code that comes with a "
            f"model is never run. transformers says: {error}"
        ) from error


def check_depth(folder: ModelFolder, n_layers: int | None, depth: int) -> None:
    if n_layers is not None and n_layers > depth:
        raise ValueError(f"layers={n_layers}, but {folder.source!r} has only {depth} layers.")


def keep_layers(config: Any, n_layers: int) -> None:
    """Shorten the model, with the settings that it lists for each layer."""
    depth = config.num_hidden_layers
    for name, value in list(vars(config).items()):
        if isinstance(value, list | tuple) and len(value) == depth:
            setattr(config, name, value[:n_layers])
    config.num_hidden_layers = n_layers


class LoadedModel:
    """The model without its task's head, and without its decoder if it has both halves."""

    def __init__(self, folder: ModelFolder, config: Any, device: Any, precision: str) -> None:
        self.torch, self.device = require("torch", "transformer"), device
        self.module = _load_weights(folder, config).float().to(device).eval()
        self._is_halved = precision == "bfloat16"
        if self._is_halved:
            # Only the products are rounded. Sums and norms in float32 halve the error at no cost.
            for module in self.module.modules():
                if isinstance(module, self.torch.nn.Linear):
                    module.bfloat16()

    def __call__(self, **inputs: Any) -> Any:
        """The output with every layer's states, for tensors on the model's device."""
        with self.torch.inference_mode(), self._precision():
            return self.module(**inputs, output_hidden_states=True, return_dict=True)

    def _precision(self) -> AbstractContextManager[Any]:
        if self.device.type not in ("cpu", "cuda"):
            return nullcontext()
        return self.torch.autocast(self.device.type, self.torch.bfloat16, self._is_halved)


def _load_weights(folder: ModelFolder, config: Any) -> Any:
    transformers = require("transformers", "transformer")
    # T5 and its kin have a class for the encoder alone, which is all that some checkpoints hold.
    has_text_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    is_split = has_text_class and hasattr(config, "num_decoder_layers")
    loader = transformers.AutoModelForTextEncoding if is_split else transformers.AutoModel
    has_decoder = getattr(config, "is_encoder_decoder", False) and not is_split
    with _quiet(transformers.logging):
        model, report = loader.from_pretrained(
            folder.path,
            config=config,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    unused = ("pooler.", "decoder.") if has_decoder else ("pooler.",)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise ValueError(
            f"The weights of {folder.source!r} do not fit its config.json: {len(missing)} are "
            f"missing, such as {missing[0]}."
        )
    return model.get_encoder() if has_decoder else model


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
