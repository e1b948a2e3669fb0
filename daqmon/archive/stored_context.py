"""A capture's context as the archive and rescue files hold it. A field's name changes only with a migration."""

import json

from daqmon.domain.capture import Context


def dumps(context: Context) -> str:
    return json.dumps(context.model_dump(warnings=False))  # pydantic's own JSON would turn NaN into null


from_stored = Context.model_validate
