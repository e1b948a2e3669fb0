"""One sensor's diagnosis as the archive and rescue files hold it. A key may be added, but changes only by migration."""

from typing import Any

from daqmon_models.diagnosis import Diagnosis, Layer
from daqmon_models.measures import MEASURES, Measures


def measures_to_stored(measures: Measures) -> dict[str, float]:
    values = {measure.key: measure.of(measures) for measure in MEASURES}
    return {key: value for key, value in values.items() if value is not None}


def to_stored(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "verdict": diagnosis.verdict,
        "fault": diagnosis.fault,
        "reason": diagnosis.reason,
        "resembles": diagnosis.resembles,
        "evidence": diagnosis.evidence,
        "measures": diagnosis.measures and measures_to_stored(diagnosis.measures),
        "layers": [
            {"question": layer.question, "answer": layer.answer, "distance": layer.distance}
            for layer in diagnosis.layers
        ],
        "signature": diagnosis.signature,
    }


def from_stored(stored: dict[str, Any]) -> Diagnosis:
    return Diagnosis(
        verdict=stored["verdict"],
        fault=stored["fault"],
        reason=stored["reason"],
        resembles=stored["resembles"],
        evidence=stored["evidence"],
        measures=stored["measures"] and Measures.model_validate(stored["measures"]),
        layers=tuple(
            Layer(question=layer["question"], answer=layer["answer"], distance=layer["distance"])
            for layer in stored["layers"]
        ),
        signature=stored.get("signature", ()),
    )
