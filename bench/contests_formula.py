"""A formula with a log, a square and an interaction with text, from the frame to the standard errors."""

import linreg
import numpy as np
import pandas as pd
from contests import Calls, Contest, Shape, contest, optional, random


@contest
def formula(shape: Shape) -> Contest:
    """The text column has d levels, and one row in a hundred has a gap."""
    n, text = shape.n, "np.log(rent) ~ size*zone + age + I(age**2)"
    zones = np.array([f"zone {level}" for level in range(shape.d)])
    columns = {"rent": random.uniform(1, 9, n), "size": random.uniform(1, 9, n), "age": random.integers(0, 90, n)}
    columns["size"][::100] = np.nan
    frame = pd.DataFrame({**columns, "zone": random.choice(zones, n)})
    calls: Calls = {"linreg": lambda: np.sort(linreg.ols(text, frame).to_frame()["std_error"])}
    if statsmodels := optional("statsmodels.formula.api"):
        calls["statsmodels"] = lambda: np.sort(statsmodels.ols(text, frame).fit().bse)
    if pyfixest := optional("pyfixest"):
        calls["pyfixest"] = lambda: np.sort(pyfixest.feols(text, frame, vcov="iid").se())
    return calls, calls.get("statsmodels", calls["linreg"])()
