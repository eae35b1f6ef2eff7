import pytest

from gentensor.kernels.cuda import methods
from gentensor.kernels.runtime import device as devices


class Choice:
    """Its `pick` takes the place of the cost model, and `taken` has the names of what it picked."""

    def __init__(self):
        self.pick, self.taken = None, []

    def prefer(self, *starts):
        """The first method whose name has the first of these beginnings that any has."""
        self.pick = lambda found: next(x for s in starts for x in found if x.name.startswith(s))


@pytest.fixture
def choice(monkeypatch):
    choice, cheapest = Choice(), methods.cheapest

    def chosen(*arguments):
        found = list(methods.methods(*arguments))
        method = choice.pick(found) if choice.pick else cheapest(*arguments)
        choice.taken.append(method.name)
        return method

    devices.plan.cache_clear()
    monkeypatch.setattr(methods, "cheapest", chosen)
    yield choice
    devices.plan.cache_clear()
