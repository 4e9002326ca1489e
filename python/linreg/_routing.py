"""scikit-learn's metadata routing, for the estimators that cross-validate."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object, process_routing

from ._base import LinearEstimator


def routing_is_on() -> bool:
    return bool(get_config()["enable_metadata_routing"])


class CrossValidated(LinearEstimator):
    cv: Any

    # Under metadata routing it is the splitter that asks for the groups.
    __metadata_request__fit = {"groups": False}

    def get_metadata_routing(self) -> Any:
        """As in scikit-learn: the estimator takes `sample_weight`, and the splitter what it requests."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _for_splitter(self, weights: Any, groups: Any, params: dict[str, Any]) -> dict[str, Any]:
        """The splitter gets the groups whether it asks or not."""
        found = {} if groups is None else {"groups": groups}
        if not routing_is_on():
            if params:
                raise ValueError(
                    f"Passing extra keyword arguments to {type(self).__name__}.fit is only supported if "
                    f"enable_metadata_routing=True, which sklearn.set_config sets. It was given {sorted(params)}"
                )
            return found
        if weights is not None and get_routing_for_object(self.cv).consumes("split", ["sample_weight"]):
            params = {**params, "sample_weight": weights}
        return {**found, **process_routing(self, "fit", **params)["splitter"]["split"]}
