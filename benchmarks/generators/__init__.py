"""Generators of synthetic breaker operations, for scoring the product. None is fitted to a real breaker.

Each of `drawn`, `spring`, `hydraulic`, `magnetic`, `pneumatic` and `motor` offers the same names:

- `RATE_HZ` and `TIME_S`: the samples, from 50 ms before the command until 150 ms after it.
- `build(design, unit=0, kind="opening")`: a healthy breaker. Units of one design are sisters.
- `Conditions`, and `any_day(rng, weak_battery)`, which draws those of an operation in service.
- `operate(breaker, conditions, rng)`: vibration in g and coil current in A, as float32.
- `FAULTS`: functions `fault(breaker, severity)`, by name. Severity 1 is a clear, early defect, and 2 a serious one.

The generators import nothing from the product, and the product must take no constant from them.
"""
