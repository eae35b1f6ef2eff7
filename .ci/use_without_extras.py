"""With only the required dependencies, the README's example runs, and each extra is asked for."""

import importlib
import re
from pathlib import Path

import gentensor as gt

example = re.search(r"```python\n(.*?)```", Path("README.md").read_text(encoding="utf-8"), re.S)
exec(example[1], names := {"__name__": "__main__"})
assert names["layer"].weight.grad.shape == (2, 5)

for extra in ("cuda", "dask", "testing", "torch"):
    message = "nothing"
    try:
        gt.zeros(1, device=extra) if extra == "cuda" else importlib.import_module(
            f"gentensor.{extra}"
        )
    except (ImportError, gt.DeviceError) as error:
        message = str(error)
    assert f"`{extra}` extra" in message, message
print("The README's example works without extras.")
