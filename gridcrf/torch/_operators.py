"""Functions that `torch.compile` calls as they are, and does not trace."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., Any]


def one_node(empty_result: Function) -> Callable[[Function], Function]:
    """Make a function one node of a compiled graph. Its first argument must be a tensor.

    `empty_result` takes the same arguments, and gives the result's shapes without its values.
    """

    def decorate(function: Function) -> Function:
        operator = torch.library.custom_op(
            f"gridcrf::{function.__name__.lstrip('_')}", function, mutates_args=()
        )
        operator.register_fake(empty_result)

        def call(first: Tensor, *others: object) -> Any:
            # A direct call is faster, and spares the seconds that loading the compiler takes.
            has_values = not (torch.compiler.is_compiling() or first.is_meta)
            return (function if has_values else operator)(first, *others)

        return call

    return decorate
