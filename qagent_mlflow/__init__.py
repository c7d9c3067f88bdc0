"""qagent: is the quantized model still the same agent?

__init__.pyi lists the Python API. Each name is imported on first use, because MLflow and lm-eval take seconds
to import, and reading episodes needs neither.
"""

import lazy_loader

from qagent_mlflow.io.garbage import rare_collections

_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = rare_collections()(_import_name)
