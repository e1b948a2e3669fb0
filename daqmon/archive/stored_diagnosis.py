"""One sensor's diagnosis as the archive and rescue files hold it. A key may be added, but changes only by migration."""

from typing import Any

from daqmon_models.diagnosis import Coil, Diagnosis, Layer
from daqmon_models.measures import MEASURES, Measures


def measures_to_stored(measures: Measures) -> dict[str, float]:
    values = {measure.key: measure.of(measures) for measure in MEASURES}
    return {key: value for key, value in values.items() if value is not None}


def measures_from_stored(stored: dict[str, float]) -> Measures:
    return Measures.model_validate({measure.key: stored.get(measure.key) for measure in MEASURES})


def to_stored(diagnosis: Diagnosis) -> dict[str, Any]:
    coil = diagnosis.coil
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
        "advice": diagnosis.advice,
        "coil": coil and {"armature_ms": coil.armature_ms, "steady_a": coil.steady_a, "cutoff_ms": coil.cutoff_ms},
        "supply_percent": diagnosis.supply_percent,
        "low_supply": diagnosis.low_supply,
    }


def from_stored(stored: dict[str, Any]) -> Diagnosis:
    coil = stored.get("coil")
    return Diagnosis(
        verdict=stored["verdict"],
        fault=stored["fault"],
        reason=stored["reason"],
        resembles=stored["resembles"],
        evidence=stored["evidence"],
        measures=stored["measures"] and measures_from_stored(stored["measures"]),
        layers=tuple(
            Layer(question=layer["question"], answer=layer["answer"], distance=layer["distance"])
            for layer in stored["layers"]
        ),
        signature=stored.get("signature", ()),
        advice=stored.get("advice"),
        coil=coil and Coil(armature_ms=coil["armature_ms"], steady_a=coil["steady_a"], cutoff_ms=coil["cutoff_ms"]),
        supply_percent=stored.get("supply_percent"),
        low_supply=stored.get("low_supply", False),
    )
