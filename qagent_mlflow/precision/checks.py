"""Checks a precision against its checkpoint before any long work."""

from qagent_mlflow.config.options import QuantizeOptions
from qagent_mlflow.errors import InputError, require_extra
from qagent_mlflow.manifest import LOW_FLOAT_METHODS
from qagent_mlflow.precision.blocks import check_blocks
from qagent_mlflow.precision.calibration.choice import choose_calibration, quantizing_device
from qagent_mlflow.precision.calibration.samples import FEWEST_TOKENS, token_rows
from qagent_mlflow.precision.checkpoint import Checkpoint, inspect_checkpoint
from qagent_mlflow.precision.families import check_family
from qagent_mlflow.precision.group_size import choose_group_size
from qagent_mlflow.precision.labels import check_label_fits
from qagent_mlflow.precision.spec import Precision
from qagent_mlflow.precision.tokenizer import load_tokenizer

# The built-in set has more tokens than this for any tokenizer, which saves importing one to count them.
BUILT_IN_TOKENS_AT_LEAST = 3000

_NOT_GENERATING = ("ForMaskedLM", "Classification", "ForQuestionAnswering")


def check_precision(
    model: str | None,
    precision: Precision,
    options: QuantizeOptions,
    *,
    revision: str | None = None,
    gpu: bool,
) -> Checkpoint:
    """Return the checkpoint that the precision starts from. `revision` is the model's, not a label's."""
    if precision.method in LOW_FLOAT_METHODS and not gpu:
        raise InputError(
            f"{precision.label} needs a GPU and vLLM, and there is no GPU here. Try gptq8 or rtn8."
        )
    checkpoint = starting_checkpoint(model, precision, revision)
    if checkpoint.quantization and checkpoint.quantization.floating and not gpu:
        raise InputError(
            f"{checkpoint.name} is {checkpoint.quantization}, which needs a GPU and vLLM, and there is no "
            "GPU here. Serve it elsewhere, and give label=URL."
        )
    if precision.needs_quantizing:
        check_build(checkpoint, precision, options)
    return checkpoint


def starting_checkpoint(model: str | None, precision: Precision, revision: str | None) -> Checkpoint:
    if precision.source:
        checkpoint = inspect_checkpoint(precision.source)
    elif model and model.strip():
        checkpoint = inspect_checkpoint(model, revision)
    else:
        raise InputError(
            f"The precision {precision.label} needs a model. "
            f"Give --model, or write {precision.label}=CHECKPOINT."
        )
    _check_generates_text(checkpoint)
    check_label_fits(checkpoint, precision)
    return checkpoint


def check_build_options(source: Checkpoint, precision: Precision, options: QuantizeOptions) -> None:
    """Refuse what no machine could build. This needs no GPU, download or optional package."""
    choose_group_size(source, precision.group_size or options.group_size)
    check_family(source, precision.method)
    if options.eight_bit_blocks and precision.method == "awq":
        raise InputError("vLLM cannot load AWQ with some blocks at 8 bits. Use gptq4 with eight_bit_blocks.")
    check_blocks(options.eight_bit_blocks, source)
    wanted = options.calibration_tokens
    if precision.method != "rtn" and wanted and wanted < FEWEST_TOKENS:
        raise InputError(
            f"calibration_tokens is {wanted}, which is too few to calibrate on. Raise it to {FEWEST_TOKENS} "
            "or more."
        )


def check_build(source: Checkpoint, precision: Precision, options: QuantizeOptions) -> None:
    check_build_options(source, precision, options)
    require_extra("quantize", "gptqmodel", "torch", "transformers")
    if precision.method == "rtn":
        return
    wanted = options.calibration_tokens or 0
    if options.calibration or wanted > BUILT_IN_TOKENS_AT_LEAST or quantizing_device() == "cuda":
        chosen = choose_calibration(source, options)
        token_rows(chosen.samples, load_tokenizer(source), chosen.tokens, source.context_length)


def _check_generates_text(checkpoint: Checkpoint) -> None:
    names = [str(name) for name in checkpoint.config.get("architectures") or ()]
    if checkpoint.config.get("is_encoder_decoder") or (
        names and all(name.endswith(_NOT_GENERATING) for name in names)
    ):
        raise InputError(
            f"{checkpoint.name} is not a causal language model ({', '.join(names) or 'encoder-decoder'}). "
            "Give a chat model."
        )
