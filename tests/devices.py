"""The torch devices to test on."""

import pytest
import torch

_NEEDS_A_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=_NEEDS_A_GPU)]
