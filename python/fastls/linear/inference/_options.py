"""The kind of standard errors that was asked for."""

from __future__ import annotations

from typing import Any, NamedTuple

from fastls._inputs import as_choice, as_count

_KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC", "Driscoll-Kraay", "CRV3")
_MOST_WAYS = 3


class CovarianceType(NamedTuple):
    """`kind` is one of `_KINDS`, or "cluster". The key columns that it needs travel with the rows."""

    kind: str
    lags: int = 0

    @classmethod
    def checked(
        cls, cov: Any, cluster: Any, lags: Any, time: Any = None, entity: Any = None
    ) -> CovarianceType:
        """Check the arguments. `cluster`, `time` and `entity` are only compared with None."""
        if cov is None and cluster is None and lags is None and time is None and entity is None:
            return CLASSICAL
        usual = "cluster" if cluster is not None else "HAC"
        kind = usual if cov is None else as_choice(cov, "cov", _KINDS)
        if cluster is not None and (kind not in ("cluster", "CRV3") or lags is not None):
            raise ValueError(
                "cluster chooses the errors by itself: leave out cov and lags, or give cov='CRV3'"
            )
        if kind == "CRV3" and cluster is None:
            raise ValueError("cov='CRV3' leaves out one cluster at a time, so it needs cluster")
        serial = kind in ("HAC", "Driscoll-Kraay")
        if not serial and (time is not None or entity is not None):
            raise ValueError("time and entity are only for cov='HAC' and cov='Driscoll-Kraay'")
        if serial != (lags is not None):
            raise ValueError(
                f"cov={kind if serial else 'HAC'!r} and lags go together: lags is the most periods apart at "
                "which the noise may be correlated"
            )
        if time is None and (kind == "Driscoll-Kraay" or entity is not None):
            raise ValueError(f"cov={kind!r} across a panel needs time, the column of each row's period")
        return cls(kind, 0 if lags is None else as_count(lags, "lags", minimum=0))

    def check_ways(self, count: int) -> None:
        if count > 1 and self.kind == "CRV3":
            raise ValueError(f"cov='CRV3' takes one key column of clusters, not {count}")
        if count > _MOST_WAYS:
            raise ValueError(f"cluster takes one to three key columns, not {count}")


CLASSICAL = CovarianceType("classical")
