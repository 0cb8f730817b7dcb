"""Compare a file's rows with those that an encoder or a model was fitted on."""

from collections.abc import Mapping

from hiergraph.core.tasks import CLASSIFICATION
from hiergraph.encoders.blend import BlendEncoder
from hiergraph.io.grids import select
from hiergraph.io.reading import TableFile
from hiergraph.jobs.scoring import model_inputs
from hiergraph.models.base import BlendModel
from hiergraph.serving.drift import Drift


def file_drift(
    fitted: BlendEncoder | BlendModel, source: TableFile, roles: Mapping[str, str | None]
) -> Drift:
    """``roles`` names the columns, if any, for ``y`` and the other arguments of ``drift``."""
    columns = {role: source.column(name) for role, name in roles.items() if name}
    if "exposure" in columns and fitted.task_ in CLASSIFICATION:
        raise ValueError("The target is a class, which has no exposure. Leave --exposure out.")
    with source.plain_errors():
        if isinstance(fitted, BlendModel):
            inputs = model_inputs(fitted, source)
        else:
            own = {name: source.column(name) for name in fitted.code_columns_}
            inputs = dict(zip(own, source.as_codes(own.values()).values(), strict=True))
        rows = select(source.stored, inputs).to_arrow_table()
        given = source.read(columns=columns.values()) if columns else {}
    return fitted.drift(rows, **{role: given[name] for role, name in columns.items()})
