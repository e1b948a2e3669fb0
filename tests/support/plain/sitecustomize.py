"""On a process's path, this hides Numba and pandas, as in an install without the `fast` and `formats` extras."""

import sys


class WithoutPandas:
    """scikit-learn loads pandas wherever it can, and takes any entry in `sys.modules` for the package."""

    @staticmethod
    def find_spec(name, *_):
        if name == "pandas":
            raise ModuleNotFoundError("No module named 'pandas'", name=name)


sys.modules["numba"] = None
sys.meta_path.insert(0, WithoutPandas)
