import pytest
import torch

import gentensor as gt


@pytest.fixture(autouse=True)
def _afresh():
    """Each test has the same random numbers, and none of another's compiled graphs."""
    gt.random.seed(0)
    torch.manual_seed(0)
    yield
    torch.compiler.reset()
