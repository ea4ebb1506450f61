"""The models of fastls."""

from typing import Any

from fastls.tune.models import _sklearn
from fastls.tune.models._family import Dimensions, Family
from fastls.tune.space._dimensions import Choice, Float, Int


class Ratings(Family):
    name, title, package, classes = "ratings", "MatrixFactorization", "fastls", ("MatrixFactorization",)

    def dimensions(self) -> Dimensions:
        return {"n_factors": Int(4, 256, log=True), "alpha": Float(0.01, 0.3, log=True)}

    def space(self, model: Any) -> Dimensions:
        space = self.dimensions()
        return {"n_factors": space["n_factors"]} if model.solver == "gibbs" else space


class Ranking(Family):
    name, title, package, classes = "ranking", "Recommender", "fastls", ("Recommender",)

    def dimensions(self) -> Dimensions:
        return {
            "method": Choice(["ease", "als"]),
            "alpha": Float(1, 1e4, log=True),
            "weighting": Choice(["binary", "log"]),
            "n_factors": Int(8, 256, log=True, when={"method": "als"}),
            "confidence": Float(1, 100, log=True, when={"method": "als"}),
        }

    def space(self, model: Any) -> Dimensions:
        space = self.dimensions()
        if model.method == "ease":
            return {name: space[name] for name in ("alpha", "weighting")}
        return space | {"method": Choice(["als"])} if model.method == "als" else space


class LogisticRegression(_sklearn.LogisticRegression):
    name, package = "fastls_logistic_regression", "fastls"


class GeneralisedLinear(_sklearn.GeneralisedLinear):
    name, package = "fastls_glm", "fastls"
