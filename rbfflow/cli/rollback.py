"""rbfflow rollback"""

from typing import Annotated

from cyclopts import Parameter

from rbfflow.cli.flags import Json
from rbfflow.cli.terminal import out, plain, print_json

Version = Annotated[
    int | None, Parameter(help="The version to make champion. By default, the champion before.")
]


def rollback(
    name: Annotated[str, Parameter(help="The registered model.")],
    /,
    *,
    to: Version = None,
    json: Json = False,
) -> None:
    from rbfflow.tracking.registry import Registry
    from rbfflow.tracking.store import Store

    result = Registry(Store.open(create=False), name).roll_back(to)
    if json:
        print_json(result.model_dump())
    else:
        out.print(plain(str(result)), soft_wrap=True)
