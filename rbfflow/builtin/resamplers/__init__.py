"""The built-in resamplers: imbalanced-learn's, made safe for tiny and well separated classes."""

from collections.abc import Callable

from rbfflow.builtin.resamplers.cleaning import Enn, SmoteEnn, SmoteTomek, Tomek
from rbfflow.builtin.resamplers.plain import Duplicate, NoResampling, Undersample
from rbfflow.builtin.resamplers.synthetic import Adasyn, BorderlineSmote, Smote
from rbfflow.plugin import Resampler, hookimpl


@hookimpl
def rbfflow_resamplers() -> dict[str, Callable[..., Resampler]]:
    return {
        "none": NoResampling,
        "duplicate": Duplicate,
        "undersample": Undersample,
        "smote": Smote,
        "borderline_smote": BorderlineSmote,
        "adasyn": Adasyn,
        "smote_enn": SmoteEnn,
        "smote_tomek": SmoteTomek,
        "tomek": Tomek,
        "enn": Enn,
    }
