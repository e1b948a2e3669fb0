"""An assessment as the archive and rescue files hold it. A field's name changes only with a migration."""

import json

from daqmon.domain.assessment import Assessment


def dumps(assessment: Assessment, signatures: bool) -> str:
    """An assessment as JSON. The archive leaves `signatures` out, since it keeps them in a column of their own."""
    fields = assessment.model_dump(exclude={"conditions"}, warnings=False)  # those are stored with the context
    for diagnosis in (fields, *fields["channels"].values()):
        if not signatures:
            del diagnosis["signature"]
    return json.dumps(fields, separators=(",", ":"))


from_stored = Assessment.model_validate
